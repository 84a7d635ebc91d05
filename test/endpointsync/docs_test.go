package endpointsync_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const manual = "reference/endpoint-sync.md"

func TestTheManualsRoleIsTheOneThatIsTested(t *testing.T) {
	t.Parallel()
	if diff := cmp.Diff(mayReplicate(t).Rules, parseRole(t, lab.ReadPage(t, manual).Example("rules:")).Rules); diff != "" {
		t.Error(diff)
	}
}

func TestTheManualListsEveryFlag(t *testing.T) {
	t.Parallel()
	help, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{"--help"}})
	lab.Check(t, err)
	lab.ReadPage(t, manual).Names(lab.Listed(`(?m)^  (--[a-z-]+)`, help)...)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.90, "+http80))
	f.configure(t, same("s"))
	p := f.start(t)
	p.awaitMetric(t, 1, "mappings", "state=ready")
	metrics, err := lab.Get(t.Context(), "http://"+p.addr+"/metrics")
	lab.Check(t, err)
	lab.ReadPage(t, manual).Names(lab.Listed(`(?m)^(endpoint_sync_\w+)`, metrics)...)
}
