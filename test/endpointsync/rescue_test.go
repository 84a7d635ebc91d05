package endpointsync_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestLongRescueStandsInWhileTheVClustersEndpointsAreMissing(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.apply(t, f.inside.Cluster,
		selecting("lost", "lost"), pod("lost-0", "lost", "10.244.5.1"),
		selecting("left", "left"), pod("left-0", "left", "10.244.5.2"),
		selecting("healthy", "healthy"), pod("healthy-0", "healthy", "10.244.5.3"),
		selecting("gone", "gone"), pod("gone-0", "gone", "10.244.5.4"),
		selecting("empty", "empty"))
	lab.Check(t, f.lab.Settle(ctx))
	// The twins now keep their pods, whatever happens inside.
	f.inside.PauseSyncer()
	t.Cleanup(f.inside.ResumeSyncer)
	f.configure(t)
	p := f.start(t, "--rescue-endpoints")

	expectSlices := func(name, want string) {
		t.Helper()
		lab.Eventually(t, func() error {
			list, err := f.slicesOf(ctx, name)
			if err == nil && listSlices(list.Items) != want {
				return fmt.Errorf("%s has the endpoints %q, want %q", name, listSlices(list.Items), want)
			}
			return err
		})
	}
	lostAt := time.Now()
	f.kubectl(t, f.inside.Cluster, "label", "pod", "lost-0", "left-0", "gone-0", "app-")
	expectSlices("lost", "10.244.5.1:8080")
	if waited := time.Since(lostAt); waited < 10*time.Second {
		t.Errorf("rescued after only %s", waited)
	}
	f.expectEvent(t, "lost", "EndpointsRescued", "")
	p.awaitMetric(t, 3, "rescued_services")
	contains(t, f.kubectl(t, f.inside.Cluster, "get", "endpointslices", "--show-labels", "-l", "kubernetes.io/service-name=lost"),
		"lost.vclusterdns-rescue-ipv4-", "endpointslice.kubernetes.io/managed-by=vclusterdns-rescue",
		"vcluster.loft.sh/controlled-by=vclusterdns")

	t.Log("a restart keeps the rescue")
	lab.Check(t, p.Stop())
	before := len(f.writesTo(t, "lost"))
	p = f.start(t, "--rescue-endpoints")
	p.awaitMetric(t, 3, "rescued_services")

	t.Log("it ends when the twin has none either")
	hostPod := f.inside.ID.ObjectName(kubename.Ref{Namespace: f.namespace, Name: "left-0"})
	lab.Check(t, f.host.SetPodReady(ctx, hostNamespace, hostPod, false))
	expectSlices("left", "")
	if writes := f.writesTo(t, "lost")[before:]; len(writes) > 0 {
		t.Errorf("the restart wrote: %v", writes)
	}

	t.Log("when the Service is deleted")
	f.deleteService(t, f.inside.Cluster, "gone")
	expectSlices("gone", "")

	t.Log("and when the vCluster's own return")
	gaps := f.watchForGaps(t, "lost")
	f.kubectl(t, f.inside.Cluster, "label", "pod", "lost-0", "app=lost")
	expectSlices("lost", "lost-0=10.244.5.1:8080")
	if found := strings.Join(gaps(), " "); strings.Contains(found, "slices") {
		t.Errorf("the Service was empty in between: %s", found)
	}
	f.expectEvent(t, "lost", "RescueEnded", "")
	p.awaitMetric(t, 0, "rescued_services")
	if writes := append(f.writesTo(t, "healthy"), f.writesTo(t, "empty")...); len(writes) > 0 {
		t.Errorf("a Service that needs no rescue, or can have none, was written: %v", writes)
	}
}
