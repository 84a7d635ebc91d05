package lab

import (
	"os"
	"strings"
)

// UDPBatchSwitch names the variable that, set to "true", adds udpbatch to the servers of [StartCoreDNS].
const UDPBatchSwitch = "LAB_UDPBATCH"

// batchIfAsked adds udpbatch to the first server block, and so to every block on that listener.
func batchIfAsked(corefile string) string {
	if os.Getenv(UDPBatchSwitch) != "true" || strings.Contains(corefile, "udpbatch") {
		return corefile
	}
	const opened = " bind 127.0.0.1\n" // confine ends a block's first line with this
	return strings.Replace(corefile, opened, opened+"udpbatch\n", 1)
}
