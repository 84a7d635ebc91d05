package dns_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestInsideLearnsItsVClusterFromTheCertificate(t *testing.T) {
	t.Parallel()
	corefile := serverWith(ours("inside"))
	first, second := one.start(t, corefile), two.start(t, corefile)
	rows := []string{
		"translated.b~ A => NOERROR svc-a.a~ 10.96.235.165",
		"svc-a-x-a-x-vcluster.vcluster~ A => NOERROR 10.96.235.165",
	}
	check(t, first, rows...)
	check(t, second, "search-x-shop-x-two.team-b~ A => NOERROR 10.96.3.1", "search-x-shop-x-vcluster.vcluster~ A => NXDOMAIN -")

	lab.Check(t, first.Reload(t.Context(), serverWith(ours("inside", "ttl 7"))))
	check(t, first, rows...)
	metrics, err := first.Metrics(t.Context())
	lab.Check(t, err)
	known, _ := metrics.Value("coredns_vclusterdns_vcluster_known", "vcluster="+lab.ScenarioVCluster)
	if known != 1 || strings.Count(first.Log(), "is the vCluster "+lab.ScenarioVCluster+", by its certificate") != 1 {
		t.Errorf("vcluster_known is %g, and the log is\n%s", known, first.Log())
	}
}
