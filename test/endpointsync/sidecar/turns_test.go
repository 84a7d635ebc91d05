package sidecar_test

import (
	"errors"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestLongTheReplicatorsNeverTakeTurnsAsASourceComesAndGoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// --mappings gives the second replica another source than vCluster's list does.
	list := []mapping{{"billing", "billing"}, {"theirs", "replaced"}}
	flags := []string{"--mappings", "fromHost: [{from: $NS/ours, to: $NS/replaced}]"}
	ours := f.source(t, "ours", "type: ClusterIP")
	f.configure(t, vclusterYAML(list...))
	stopReplicator := f.startReplicator(t, list...)
	pod := f.pod(t, "0", "a")
	s := f.start(t, pod, flags...)
	expectEvent(t, f.v.Cluster, f.namespace, "replaced", "SourceMissing", "remove that entry")

	makeSources := func() (billing string) {
		billing = f.source(t, "billing", "type: LoadBalancer")
		f.source(t, "theirs", "type: ClusterIP")
		f.expect(t, "billing", "vclusterdns "+billing)
		f.expect(t, "replaced", "vclusterdns "+ours)
		return billing
	}
	t.Log("the sources are made")
	makeSources()
	f.expectQuiet(t)

	t.Log("they are deleted")
	f.deleteService(t, f.host, "billing")
	f.deleteService(t, f.host, "theirs")
	f.expect(t, "billing", "absent")
	f.expect(t, "replaced", "absent")
	f.expectQuiet(t)

	t.Log("they are made again, and then the tenant deletes a replica")
	billing := makeSources()
	f.deleteService(t, f.v.Cluster, "billing")
	f.expect(t, "billing", "vclusterdns "+billing)
	f.expectQuiet(t)

	t.Log("each restarts, and then both do in a new pod, as after a pause")
	before := len(f.writes(t))
	stopReplicator()
	stopReplicator = f.startReplicator(t, list...)
	s.Kill()
	s = f.start(t, pod, flags...)
	s.awaitMetric(t, 2, "mappings", "state=ready")
	lab.Check(t, s.Stop())
	stopReplicator()
	f.deletePod(t, pod)
	f.startReplicator(t, list...)
	f.start(t, f.pod(t, "1", "a"), flags...).awaitMetric(t, 2, "mappings", "state=ready")
	f.expectQuiet(t)
	if after := f.writes(t); len(after) != before {
		t.Errorf("%d writes, among: %+v", len(after)-before, after)
	}
}

// The chart writes the Secret first. With a Deployment, the old pod then runs beside the new one, with no Lease.
func TestLongTheReplicatorsNeverTakeTurnsInARollout(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := f.source(t, "first", "type: LoadBalancer"), f.source(t, "second", "type: LoadBalancer")
	oldList := []mapping{{"first", "changed"}, {"second", "removed"}}
	newList := []mapping{{"second", "changed"}, {"first", "added"}}
	f.configure(t, vclusterYAML(oldList...))
	stopOldReplicator := f.startReplicator(t, oldList...)
	oldPod := f.pod(t, "0", "old")
	oldSidecar := f.start(t, oldPod)
	f.expect(t, "changed", "vclusterdns "+first)
	f.expect(t, "removed", "vclusterdns "+second)

	f.configure(t, vclusterYAML(newList...))
	f.startReplicator(t, newList...)
	newSidecar := f.start(t, f.pod(t, "1", "new"))
	lab.Check(t, newSidecar.WaitLog(t.Context(), "waiting for the older control-plane pod "+oldPod))
	f.expect(t, "added", "vcluster")
	f.expectQuiet(t)
	f.expect(t, "changed", "vclusterdns "+first)
	f.expect(t, "removed", "vclusterdns "+second)

	t.Log("the new syncer deletes a replica whose new source is missing, and the old sidecar lets it")
	stopOldReplicator()
	f.deleteService(t, f.host, "second")
	f.expect(t, "changed", "absent")
	f.expectQuiet(t)
	second = f.source(t, "second", "type: LoadBalancer")
	f.expect(t, "changed", "vclusterdns "+first)
	f.expect(t, "removed", "vclusterdns "+second)
	changed, err := f.v.Client.CoreV1().Services(f.namespace).Get(t.Context(), "changed", metav1.GetOptions{})
	lab.Check(t, err)

	t.Log("the old pod goes")
	lab.Check(t, oldSidecar.Stop())
	f.deletePod(t, oldPod)
	f.expect(t, "changed", "vclusterdns "+second)
	f.expect(t, "added", "vclusterdns "+first)
	f.expect(t, "removed", "absent")
	f.expectQuiet(t)
	now, err := f.v.Client.CoreV1().Services(f.namespace).Get(t.Context(), "changed", metav1.GetOptions{})
	lab.Check(t, err)
	if now.UID != changed.UID {
		t.Error("the changed mapping's replica was made anew")
	}
}

func TestLongOfSeveralReplicasOneWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	lab.Check(t, f.account.Grant(t.Context(), lab.Grant{
		Namespace: f.v.ID.Namespace, Rules: append(slices.Clone(syncersRole), withReplicas),
	}))
	f.configure(t, vclusterYAML(mapping{"first", "first"}, mapping{"second", "second"})+
		"controlPlane: {statefulSet: {highAvailability: {replicas: 2}}}")
	own, err := f.v.SecondServer(t.Context())
	lab.Check(t, err)
	t.Cleanup(own.Kill)
	leader := f.start(t, f.pod(t, "0", "a"), "--virtual-server", own.URL)
	leader.awaitMetric(t, 1, "leader")
	standby := f.start(t, f.pod(t, "1", "a"))
	standby.awaitState(t, "Serving")
	f.expect(t, "first", "vclusterdns "+f.source(t, "first", "type: LoadBalancer"))
	lab.Check(t, standby.metric(t.Context(), 0, "writes_total"))

	t.Log("the leader's own API server dies, and the other takes over")
	own.Kill()
	f.expect(t, "second", "vclusterdns "+f.source(t, "second", "type: LoadBalancer"))
	lab.Check(t, errors.Join(leader.metric(t.Context(), 0, "leader"), standby.metric(t.Context(), 1, "leader")))
}
