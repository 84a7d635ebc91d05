package faults

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// These are the tests that depend on how packets are read and written. To run every test with
// udpbatch, set LAB_UDPBATCH=true.
func TestWithUDPBatch(t *testing.T) {
	t.Setenv(lab.UDPBatchSwitch, "true")
	lab.Check(t, start(t, newAccount(t), corefile(inside)).WaitLog(t.Context(), "Serving UDP in batches"))
	t.Run("bad requests", TestBadRequestsGetACleanRefusal)
	t.Run("reloads", TestFiftyReloads)
	t.Run("lameduck", TestSIGTERMWithLameduck)
}
