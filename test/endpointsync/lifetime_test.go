package endpointsync_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The vCluster's own Service is deleted, so this test has a lab of its own.
func TestLongOurHostServicesNeedNothingOfOursAndGoWithTheVCluster(t *testing.T) {
	t.Parallel()
	f := fixtureIn(t, lab.New(t, lab.Options{VClusters: []string{lab.ScenarioVCluster}}), chartGrant(t, hostNamespace, toHostValues))
	f.apply(t, f.inside.Cluster, selecting("s", "web"), pod("web-0", "web", "10.244.22.1"))
	f.apply(t, f.host, selecting("db", "db", "clusterIP: 10.96.0.112"), pod("db-0", "db", "10.244.22.2"))
	f.toHost = []string{published("s", "s")}
	f.configure(t, same("db", "routable: true"))
	p := f.start(t, "--to-host")
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector", endpoints: "10.244.22.1:8080"})
	f.expectOnHost(t, twinOf("db"), headlessAt("10.96.0.112"))

	t.Log("a pause stops the control plane and then deletes the tenant's pods")
	lab.Check(t, p.Stop())
	f.inside.PauseSyncer()
	f.onHost(t, "delete", "pod", "web-0-x-$NS-x-vcluster")
	f.expectOnHost(t, "$NS-s", shape{service: "ClusterIP v4 http:80 selector"})
	f.expectOnHost(t, twinOf("db"), headlessAt("10.96.0.112"))

	t.Log("the vCluster's own Service is deleted, and its twins outlast that")
	p = f.start(t, "--to-host")
	p.awaitMetric(t, 2, "mappings", "state=ready")
	f.editOnHost(t, twinOf("s"), `{"metadata": {"ownerReferences": null}}`)
	f.onHost(t, "delete", "service", "vcluster")
	for _, name := range []string{"$NS-s", twinOf("db")} {
		f.expectEventIn(t, f.host, hostNamespace, f.expand(name), "OwnerMissing", "vcluster/vcluster")
		f.expectOnHost(t, name, absent)
	}
}

func TestLongATenantWhoKeepsClaimingAReplicaCostsTheHostFewWrites(t *testing.T) {
	f := newHostFixture(t, routableValues)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.113, "+http80))
	f.configure(t, same("s", "routable: true"))
	f.start(t).awaitMetric(t, 1, "mappings", "state=ready")
	before := len(f.hostWrites(t.Context(), t))

	pace := time.Tick(250 * time.Millisecond)
	for i := range 40 {
		<-pace
		owner := []string{"tenant", "vclusterdns"}[i%2]
		f.editService(t, "s", fmt.Sprintf(`{"metadata": {"labels": {"vcluster.loft.sh/controlled-by": %q}}}`, owner))
	}
	f.expectOnHost(t, twinOf("s"), headlessAt("10.96.0.113"))
	if writes := len(f.hostWrites(t.Context(), t)) - before; writes >= 20 {
		t.Errorf("40 edits cost %d writes on the host", writes)
	}
}
