package endpointsync_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestOnlyAGoodConfigPrunes(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("a", "clusterIP: 10.96.0.45, "+http80), service("b", "clusterIP: 10.96.0.46, "+http80),
		service("c", "clusterIP: 10.96.0.47, "+http80))
	f.configure(t, same("a"), same("b"), same("c"))
	p := f.start(t)
	p.awaitMetric(t, 3, "mappings", "state=ready")
	before := f.writesTo(t, "a")

	const list = "networking:\n  replicateServices:\n    fromHost:\n"
	for _, bad := range []struct{ content, message string }{
		{"", "to remove every replica, write"},
		{list + "    - {from: x/a, to: x/a}\n    - {from: x/b, to: x/a}\n", "line 5: x/a is already the target"},
		{list + "    - from: x/a\n      to: x/a\n      type: NodePort\n", "line 6: type wants one of"},
		{list + "    - {from: x/a, to: x/a}\n" + strings.Repeat("#", 4<<20), "line 5: the file passes its limit"},
	} {
		replaceFile(t, f.config, bad.content)
		p.awaitLog(t, bad.message)
		p.awaitMetric(t, 0, "file_valid", "file=config")
		output, err := lab.RunCommand(t.Context(),
			lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: f.flags("--listen", "127.0.0.1:0")})
		if err == nil {
			t.Error("it started with a bad config")
		}
		contains(t, output, f.config, bad.message)
	}
	lab.Check(t, os.Remove(f.config))
	p.awaitLog(t, "no such file")
	if after := f.writesTo(t, "a"); !slices.Equal(before, after) {
		t.Errorf("the writes grew from %v to %v", before, after)
	}

	t.Log("the last good config still repairs")
	f.deleteService(t, f.inside.Cluster, "b")
	f.expect(t, "b", headlessAt("10.96.0.46"))

	t.Log("a mapping is removed while it runs")
	f.configure(t, same("a"), same("c"))
	f.expect(t, "b", absent)
	p.awaitMetric(t, 1, "file_valid", "file=config")
	p.awaitMetric(t, 2, "mappings")

	t.Log("and one while it does not")
	lab.Check(t, p.Stop())
	f.configure(t, same("a"))
	p = f.start(t)
	f.expect(t, "c", absent)
	f.expectNow(t, "a", headlessAt("10.96.0.45"))

	t.Log("an empty list removes all")
	replaceFile(t, f.config, "networking: {replicateServices: {fromHost: [], toHost: [{from: a/b, to: c}]}}")
	f.expect(t, "a", absent)
	p.awaitLog(t, "toHost stays vCluster's job")
}

func TestASourceThatMayNotBeReadIsNotTakenForDeleted(t *testing.T) {
	f := newParallelFixture(t, mayLead(t), mayWatch(t, "closed"))
	f.apply(t, f.host, service("open", "clusterIP: 10.96.0.50, "+http80),
		strings.Replace(service("s", "clusterIP: 10.96.0.51, "+http80), "$NS", "closed", 1))
	f.configure(t, "from: closed/s, to: $NS/s, type: ClusterIP")
	p := f.start(t)
	want := shape{service: "ClusterIP 10.96.0.51 http:80", endpoints: "10.96.0.51:80"}
	f.expect(t, "s", want)
	lab.Check(t, p.Stop())

	lab.Check(t, f.account.Revoke(t.Context(), mayWatch(t, "closed")))
	f.configure(t, "from: closed/s, to: $NS/s, type: ClusterIP", same("open"))
	f.neverEmpty(t, "s", func() {
		p = f.start(t)
		f.expect(t, "open", headlessAt("10.96.0.50"))
		held := want
		held.degraded = "SourceUnreadable"
		f.expect(t, "s", held)
		const missing = "permission to list and watch services in the host namespace closed"
		f.expectEvent(t, "s", "SourceUnreadable", missing)
		p.awaitLog(t, missing)
		p.awaitMetric(t, 1, "mappings", "state=blocked")

		lab.Check(t, f.account.Grant(t.Context(), mayWatch(t, "closed")))
		f.expect(t, "s", want)
	})
}

func TestAMappingThatCannotBeWrittenHoldsUpNoOther(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.55, "+http80))
	f.apply(t, f.inside.Cluster, `{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: $NS, name: none}, `+
		`spec: {hard: {services: "0"}}}`)
	lab.Eventually(t, func() error { return quotaCounted(t, f.inside.Cluster, f.namespace, "none") })
	f.configure(t, same("s"), "from: $NS/s, to: $NS-free/s")
	p := f.start(t)
	p.awaitMetric(t, 1, "mappings", "state=ready")
	p.awaitMetric(t, 1, "mappings", "state=blocked")
	p.awaitLog(t, "exceeded quota")
	f.kubectl(t, f.inside.Cluster, "delete", "resourcequota", "none")
	f.expect(t, "s", headlessAt("10.96.0.55"))
}
