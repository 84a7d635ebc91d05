package dns_test

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// These are the tests that depend on how packets are read and written. To run every test with
// udpbatch, set LAB_UDPBATCH=true.
func TestWithUDPBatch(t *testing.T) {
	t.Setenv(lab.UDPBatchSwitch, "true")
	lab.Check(t, one.start(t, readyMade(t, "inside")).WaitLog(t.Context(), "Serving UDP in batches"))
	t.Run("truncation", TestALargeAnswerIsTruncatedOverUDPAndWholeOverTCP)
	t.Run("a query that enters the server again", TestAnOutsideTargetEntersTheServerFromTheTop)
	t.Run("a query that waits for itself", TestALoopThroughTheHostsDNSEnds)
}
