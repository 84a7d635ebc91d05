package lab

import (
	"runtime"
	"strings"
)

// withUDPBatch gives a server that has our plugin udpbatch too, as every drop-in has it. One block serves
// every other on the server's port. It comes last, so that lines keep their numbers.
func (s *DNSServer) withUDPBatch(corefile string) string {
	hasPlugin := strings.Contains(corefile, "vclusterdns ") && !strings.Contains(corefile, "udpbatch")
	if !hasPlugin || s.options.NoUDPBatch || runtime.GOOS != "linux" {
		return corefile
	}
	return corefile + "\nudpbatch.invalid {\nbind 127.0.0.1\nudpbatch\n}\n"
}
