package faults

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// This API server is a host's, so its certificate names no vCluster.
func TestAnUnknownVClusterHoldsUpNothing(t *testing.T) {
	t.Parallel()
	s := start(t, newAccount(t), corefile("inside"))
	all := servers{s}
	all.seeChange()
	all.waitForMetric("vcluster_known", 0)
	s.reload(corefile("inside", "ttl 7"))
	all.wantLogged("has no name of the form *.NAME.HOST_NS.nodes.vcluster.com in its certificate, so translated names do not answer", 1)

	translated := a(quiet.ref("web").Name + "-x-quiet-x-vcluster.vcluster.svc.cluster.local.")
	all.hold(translated, noName)
	all.allow(translated, "NOERROR 10.96.1.1")
	s.reload(corefile(inside, patient))
	lab.Check(t, s.WaitReady(t.Context()))
	all.catchUp()
	all.waitForMetric("vcluster_known", 1)
}
