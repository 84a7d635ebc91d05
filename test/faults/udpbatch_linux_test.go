package faults

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// These are the tests that depend on how packets are read and written. launch adds udpbatch to the
// servers of this test's subtests. To run every test with it, set LAB_UDPBATCH=true.
func TestWithUDPBatch(t *testing.T) {
	t.Parallel()
	t.Run("it is in use", func(t *testing.T) {
		lab.Check(t, start(t, newAccount(t), corefile(inside)).WaitLog(t.Context(), "Serving UDP in batches"))
	})
	t.Run("bad requests", TestBadRequestsGetACleanRefusal)
	t.Run("reloads", TestFiftyReloads)
	t.Run("lameduck", TestSIGTERMWithLameduck)
}
