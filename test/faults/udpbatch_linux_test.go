package faults

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheOtherTestsHaveUDPBatch(t *testing.T) {
	t.Parallel()
	lab.Check(t, start(t, newAccount(t), corefile(inside)).WaitLog(t.Context(), "Serving UDP in batches"))
}

// These are the tests that depend on how packets are read and written. launch goes by this test's name.
func TestWithoutUDPBatch(t *testing.T) {
	t.Parallel()
	t.Run("bad requests", TestBadRequestsGetACleanRefusal)
	t.Run("reloads", TestFiftyReloads)
	t.Run("lameduck", TestSIGTERMWithLameduck)
}
