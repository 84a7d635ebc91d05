package lab

import (
	"os"
	"strings"
)

// UDPBatchSwitch names the variable that, set to "true", adds udpbatch to the servers of [StartCoreDNS].
const UDPBatchSwitch = "LAB_UDPBATCH"

// batchIfAsked adds a block with udpbatch, which then serves every block on the server's port. It
// comes last, so that lines keep their numbers.
func (s *DNSServer) batchIfAsked(corefile string) string {
	asked := s.options.UDPBatch || os.Getenv(UDPBatchSwitch) == "true"
	if !asked || strings.Contains(corefile, "udpbatch") {
		return corefile
	}
	return corefile + "\nudpbatch.invalid {\nbind 127.0.0.1\nudpbatch\n}\n"
}
