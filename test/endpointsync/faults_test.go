package endpointsync_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func (f *fixture) writeKubeconfig(t *testing.T, authority []byte, token string) {
	t.Helper()
	replaceFile(t, f.kubeconfig, kubeconfigFor(t, "https://localhost:8443", authority, token))
}

// gate stands before an API server. Each time it is opened, it lets one write through.
type gate struct {
	mu   sync.Mutex
	open bool
}

func (g *gate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = true
}

func (g *gate) passed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.open
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet
}

func (g *gate) handle(proxy http.Handler, w http.ResponseWriter, r *http.Request) {
	if isWrite(r) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !g.open {
			http.Error(w, "the gate is shut", http.StatusServiceUnavailable)
			return
		}
		g.open = false
	}
	proxy.ServeHTTP(w, r)
}

// stumble starts one process after another, and kills each after its first write, until done is nil.
func (f *fixture) stumble(t *testing.T, g *gate, done func() error, flags ...string) {
	t.Helper()
	kills := 0
	for ; done() != nil; kills++ {
		if kills == 20 {
			t.Fatal(done())
		}
		g.reopen()
		p := f.start(t, flags...)
		lab.Eventually(t, func() error {
			if g.passed() {
				return nil
			}
			return done()
		})
		p.Kill()
	}
	t.Logf("%d kills on the way", kills)
}

func TestLongAKillAfterAnyWriteLosesNothing(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "type: LoadBalancer, clusterIP: 10.96.0.70, ports: [{name: https, port: 443}]"),
		service("db", "clusterIP: None, "+http80), slice("db-1", "db", "10.244.6.1"), slice("db-2", "db", "10.244.6.2"))
	lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "s", "192.0.2.70"))
	f.plantBuiltIn(t, "s")
	g := &gate{}
	f.proxyInside(t, g.handle)
	stumble := func(name string, want shape, flags ...string) {
		t.Helper()
		f.stumble(t, g, func() error { return f.has(t.Context(), name, want) }, flags...)
	}
	backends := shape{service: "ClusterIP None http:80", endpoints: "10.244.6.1:8080 10.244.6.2:8080"}
	f.neverEmpty(t, "s", func() {
		f.configure(t, same("s"))
		stumble("s", shape{service: "ClusterIP None https:443", endpoints: "10.96.0.70:443"})
		f.configure(t, "from: $NS/db, to: $NS/s")
		stumble("s", backends)
	})
	f.expectGaps(t, "s", []string{"Service"}, func() {
		f.configure(t, same("s", "type: LoadBalancer"))
		stumble("s", shape{service: "LoadBalancer 10.96.0.70 https:443 lb=192.0.2.70", endpoints: "10.96.0.70:443"})
		stumble("s", shape{service: "ClusterIP None https:443", endpoints: "10.96.0.70:443", theirs: true}, "--release")
	})
	f.configure(t, same("db"))
	stumble("db", backends)
	f.configure(t)
	stumble("db", absent)
}

func (p process) probe(t *testing.T, path string) error {
	_, err := lab.Get(t.Context(), "http://"+p.addr+path)
	return err
}

func (p process) expectProbes(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error { return errors.Join(p.probe(t, "/healthz"), p.probe(t, "/readyz")) })
}

func (p process) expectNotReady(t *testing.T) {
	t.Helper()
	lab.Check(t, p.probe(t, "/healthz"))
	if p.probe(t, "/readyz") == nil {
		t.Error("it is ready before it has listed both clusters")
	}
}

func (f *fixture) expectNoDeletes(t *testing.T, name string) {
	t.Helper()
	if writes := f.writesTo(t, name); slices.ContainsFunc(writes, func(write string) bool { return strings.HasPrefix(write, "delete") }) {
		t.Errorf("something of %s was deleted: %v", name, writes)
	}
}

func TestLongAnOutageOfEitherAPIServerLosesNothing(t *testing.T) {
	f := newOutageFixture(t)
	f.apply(t, f.host, service("kept", "clusterIP: 10.96.0.75, "+http80), service("gone", "clusterIP: 10.96.0.76, "+http80))
	f.configure(t, same("kept"), same("gone"), same("new"))
	p := f.start(t)
	p.awaitMetric(t, 2, "mappings", "state=ready")
	settled := f.writesTo(t, "kept")

	t.Log("the vCluster is down while sources change")
	f.inside.Kill()
	p.awaitMetric(t, 0, "api_up", "cluster=virtual")
	p.awaitLog(t, "the virtual API server is unreachable")
	p.expectProbes(t)
	f.deleteService(t, f.host, "gone")
	f.apply(t, f.host, service("new", "clusterIP: 10.96.0.77, "+http80))
	lab.Check(t, f.inside.Restart(t.Context()))
	f.expect(t, "gone", shape{service: "ClusterIP None http:80", degraded: "SourceMissing"})
	f.expect(t, "new", headlessAt("10.96.0.77"))
	p.awaitMetric(t, 1, "api_up", "cluster=virtual")

	t.Log("the host is down: repairs go on from what is known")
	f.host.Kill()
	p.awaitMetric(t, 0, "api_up", "cluster=host")
	f.deleteService(t, f.inside.Cluster, "new")
	f.expect(t, "new", headlessAt("10.96.0.77"))

	t.Log("and a process that starts then knows nothing, and waits")
	p.Kill()
	p = f.start(t)
	p.awaitLog(t, "the vCluster is listed")
	p.awaitMetric(t, 0, "api_up", "cluster=host")
	p.awaitMetric(t, 3, "mappings", "state=pending")
	p.expectNotReady(t)
	lab.Check(t, f.host.Restart(t.Context()))
	f.apply(t, f.host, service("gone", "clusterIP: 10.96.0.78, "+http80))
	f.expect(t, "gone", headlessAt("10.96.0.78"))
	p.awaitMetric(t, 3, "mappings", "state=ready")
	p.expectProbes(t)
	if writes := f.writesTo(t, "kept"); !slices.Equal(writes, settled) {
		t.Errorf("the writes to a replica that did not change grew from %v to %v", settled, writes)
	}
}

func TestLongRotatedCredentialsAreUsed(t *testing.T) {
	f := newFixture(t)
	grant := mayReplicate(t)
	useAccount := func(name string) *lab.Account {
		account, err := f.inside.NewAccount(t.Context(), "default", name, grant)
		lab.Check(t, err)
		token, err := os.ReadFile(account.TokenFile)
		lab.Check(t, err)
		f.writeKubeconfig(t, f.inside.CA, string(token))
		return account
	}
	onPort := func(port int) {
		t.Helper()
		f.apply(t, f.host, service("s", fmt.Sprintf("clusterIP: 10.96.0.80, ports: [{name: http, port: %d}]", port)))
		f.expect(t, "s", shape{service: fmt.Sprint("ClusterIP None http:", port), endpoints: fmt.Sprint("10.96.0.80:", port)})
	}
	first := useAccount("first")
	f.configure(t, same("s"))
	p := f.start(t)
	onPort(80)

	f.neverEmpty(t, "s", func() {
		t.Log("a broken kubeconfig keeps the last good one")
		replaceFile(t, f.kubeconfig, "")
		p.awaitMetric(t, 0, "file_valid", "file=kubeconfig")
		onPort(81)

		t.Log("credentials that are refused show in the metric")
		f.writeKubeconfig(t, f.inside.CA, "expired")
		p.awaitMetric(t, 0, "api_up", "cluster=virtual")
		p.awaitLog(t, "refuses the credentials")

		lab.Check(t, first.Revoke(t.Context(), grant))
		useAccount("second")
		onPort(82)
	})
	p.awaitMetric(t, 1, "api_up", "cluster=virtual")
	f.expectNoDeletes(t, "s")
}

func TestLongOnlyTheLeaderWrites(t *testing.T) {
	f := newParallelFixture(t, mayLead(t))
	f.apply(t, f.host, service("a", "clusterIP: 10.96.0.85, "+http80))
	f.configure(t, same("a"), same("b"), same("c"))
	first := f.start(t, "--leader-elect")
	f.expect(t, "a", headlessAt("10.96.0.85"))
	second := f.start(t, "--leader-elect")
	second.awaitMetric(t, 0, "leader")
	second.expectProbes(t)
	f.apply(t, f.host, service("b", "clusterIP: 10.96.0.86, "+http80))
	f.expect(t, "b", headlessAt("10.96.0.86"))
	settled := f.writesTo(t, "a")

	t.Log("the leader is stopped, and hands the Lease back")
	holder := func() string {
		return f.kubectl(t, f.host, "get", "-n", hostNamespace, "lease", "vcluster-endpoint-sync", "-o", "jsonpath={.spec.holderIdentity}")
	}
	old := holder()
	lab.Check(t, first.Stop())
	lab.Check(t, first.Wait(t.Context()))
	if holder() == old {
		t.Error("the Lease is still held by", old)
	}
	second.awaitMetric(t, 2, "mappings", "state=ready")
	lab.Check(t, errors.Join(second.metric(t.Context(), 1, "leader"), second.metric(t.Context(), 0, "writes_total")))

	t.Log("the leader cannot renew the Lease: it stops, and later leads again")
	lab.Check(t, f.account.Revoke(t.Context(), mayLead(t)))
	second.awaitMetric(t, 0, "leader")
	second.expectProbes(t)
	lab.Check(t, f.account.Grant(t.Context(), mayLead(t)))
	second.awaitMetric(t, 1, "leader")

	t.Log("the leader is killed")
	third := f.start(t, "--leader-elect")
	second.Kill()
	f.apply(t, f.host, service("c", "clusterIP: 10.96.0.87, "+http80))
	f.expect(t, "c", headlessAt("10.96.0.87"))
	if writes := f.writesTo(t, "a"); !slices.Equal(writes, settled) {
		t.Errorf("the writes to a replica that did not change grew from %v to %v", settled, writes)
	}

	t.Log("a release waits for the Lease")
	release := f.start(t, "--leader-elect", "--release")
	release.awaitLog(t, "Attempting to acquire")
	f.expectNow(t, "a", headlessAt("10.96.0.85"))
	lab.Check(t, third.Stop())
	lab.Check(t, release.Wait(t.Context()))
	f.expect(t, "a", shape{service: "ClusterIP None http:80", endpoints: "10.96.0.85:80", theirs: true})
}
