// Package endpointsync_test runs the built endpoint-sync between real API servers, under the
// permissions that the chart grants.
//
// A process removes every Service of ours that is not in its config. So a test either has the lab
// to itself (newFixture), or reaches it through proxies that hide the other tests' objects
// (newParallelFixture). Go runs the first kind before the second.
package endpointsync_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const hostNamespace = "vcluster"

var (
	sharedLab = lab.Shared{Options: lab.Options{VClusters: []string{lab.ScenarioVCluster}, Audit: true}}
	// outageLab is for the tests that kill an API server. They take turns.
	outageLab  = lab.Shared{Options: sharedLab.Options}
	outageTurn sync.Mutex

	fixtures atomic.Int64
)

func TestMain(m *testing.M) {
	m.Run()
	sharedLab.Close()
	outageLab.Close()
}

// fixture is one test's share of the lab: a namespace of the same name on both sides, an account
// that may watch it on the host, and the files. "$NS" in a text stands for the namespace.
type fixture struct {
	lab            *lab.Lab
	host           *lab.Cluster
	inside         *lab.VCluster
	namespace      string
	account        *lab.Account
	config         string
	kubeconfig     string
	server         string
	hostKubeconfig string
	// parallel is set if other tests use the lab meanwhile.
	parallel bool
	// toHost is the config's second list, if it is not nil.
	toHost []string
	// writesOnHost is set for a test whose mappings need that.
	writesOnHost bool
	// refusedOnHost is set for a test in which the host forbids some writes.
	refusedOnHost bool
}

func newFixture(t *testing.T, grants ...lab.Grant) *fixture {
	t.Helper()
	f := fixtureIn(t, sharedLab.Get(t), grants...)
	t.Cleanup(func() { f.checkAuditLogs(t) })
	return f
}

func newParallelFixture(t *testing.T, grants ...lab.Grant) *fixture {
	t.Helper()
	t.Parallel()
	f := newFixture(t, grants...)
	f.parallel = true
	f.proxyInside(t, passOn)
	f.proxyHost(t, passOn)
	return f
}

func newOutageFixture(t *testing.T, grants ...lab.Grant) *fixture {
	t.Helper()
	t.Parallel()
	lab.Hold(t, &outageTurn)
	f := fixtureIn(t, outageLab.Get(t), grants...)
	t.Cleanup(func() { f.checkAuditLogs(t) })
	return f
}

func fixtureIn(tb testing.TB, l *lab.Lab, grants ...lab.Grant) *fixture {
	tb.Helper()
	dir := tb.TempDir()
	f := &fixture{
		lab: l, host: l.Host, inside: l.VClusters[0], namespace: fmt.Sprint("ns", fixtures.Add(1)), server: l.VClusters[0].URL,
		config: filepath.Join(dir, "vcluster.yaml"), kubeconfig: filepath.Join(dir, "kubeconfig"),
	}
	if len(grants) == 0 {
		grants = []lab.Grant{mayLead(tb)}
	}
	var err error
	f.account, err = f.host.NewAccount(tb.Context(), hostNamespace, "sync-"+f.namespace, append(grants, mayWatch(tb, f.namespace))...)
	lab.Check(tb, err)
	f.hostKubeconfig = f.account.Kubeconfig
	secret, err := f.host.Client.CoreV1().Secrets(hostNamespace).Get(tb.Context(), f.inside.ID.KubeconfigSecret(), metav1.GetOptions{})
	lab.Check(tb, err)
	replaceFile(tb, f.kubeconfig, string(secret.Data["config"]))
	return f
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "$NS", f.namespace) }

func replaceFile(tb testing.TB, path, content string) {
	tb.Helper()
	lab.Check(tb, os.WriteFile(path+".new", []byte(content), 0o600))
	lab.Check(tb, os.Rename(path+".new", path))
}

// same maps a host Service to its own name inside.
func same(name string, options ...string) string {
	return strings.Join(append([]string{"from: $NS/" + name, "to: $NS/" + name}, options...), ", ")
}

func (f *fixture) configure(tb testing.TB, mappings ...string) {
	tb.Helper()
	list := func(key string, mappings []string) string {
		text := "    " + key + ": ["
		for _, mapping := range mappings {
			text += "\n      {" + f.expand(mapping) + "},"
		}
		return text + "]\n"
	}
	text := "networking:\n  replicateServices:\n" + list("fromHost", mappings)
	if f.toHost != nil {
		text += list("toHost", f.toHost)
	}
	replaceFile(tb, f.config, text)
}

type process struct {
	*lab.Process
	addr string
}

func (f *fixture) flags(more ...string) []string {
	return append([]string{
		"--config", f.config, "--vcluster", lab.ScenarioVCluster, "--host-kubeconfig", f.hostKubeconfig,
		"--virtual-kubeconfig", f.kubeconfig, "--virtual-server", f.server,
	}, more...)
}

func (f *fixture) start(tb testing.TB, flags ...string) process {
	tb.Helper()
	return f.startBinary(tb, lab.Built(tb, "endpoint-sync"), flags...)
}

func (f *fixture) startBinary(tb testing.TB, binary string, flags ...string) process {
	tb.Helper()
	addr, err := lab.FreeAddr()
	lab.Check(tb, err)
	return process{lab.Run(tb, lab.Command{Path: binary, Args: f.flags(append(flags, "--listen", addr)...)}), addr}
}

// metric returns an error unless endpoint_sync_NAME has that value.
func (p process) metric(ctx context.Context, want float64, name string, labels ...string) error {
	metrics, err := lab.Scrape(ctx, p.addr)
	if err != nil {
		return err
	}
	if got, found := metrics.Value("endpoint_sync_"+name, labels...); !found || got != want {
		return fmt.Errorf("%s%v is %v (found: %t), want %v", name, labels, got, found, want)
	}
	return nil
}

func (p process) awaitMetric(tb testing.TB, want float64, name string, labels ...string) {
	tb.Helper()
	lab.Check(tb, p.WaitFor(tb.Context(), func() error { return p.metric(tb.Context(), want, name, labels...) }))
}

func (p process) awaitLog(tb testing.TB, text string) {
	tb.Helper()
	lab.Check(tb, p.WaitLog(tb.Context(), text))
}

// writesInside lists what endpoint-sync has sent to the vCluster, in the test's namespaces.
func (f *fixture) writesInside(ctx context.Context, t *testing.T) []lab.Write {
	t.Helper()
	all, err := f.inside.Writes(ctx)
	lab.Check(t, err)
	var ours []lab.Write
	for _, write := range all {
		if strings.HasPrefix(write.UserAgent, "endpoint-sync/") && !f.belongsToOthers([]byte(write.Namespace+"/"+write.Name)) {
			ours = append(ours, write)
		}
	}
	return ours
}

// writesTo lists the requests for a name's Service, Endpoints, slices and Events.
func (f *fixture) writesTo(t *testing.T, name string) []string {
	t.Helper()
	var found []string
	for _, write := range f.writesInside(t.Context(), t) {
		if service, _, _ := strings.Cut(write.Name, "."); write.Namespace == f.namespace && service == name {
			found = append(found, write.Verb+" "+write.Resource)
		}
	}
	return found
}

// checkAuditLogs ends every test.
func (f *fixture) checkAuditLogs(t *testing.T) {
	ctx := context.WithoutCancel(t.Context())
	inside, onHost := f.writesInside(ctx, t), f.hostWrites(ctx, t)
	if f.writesOnHost && len(onHost) == 0 {
		t.Error("the host's audit log has no write of endpoint-sync's, so it proves nothing")
	}
	if !f.writesOnHost && len(inside) == 0 {
		t.Error("the vCluster's audit log has no write of endpoint-sync's, so it proves nothing")
	}
	for _, write := range inside {
		if write.Resource == "services" && write.Verb != "patch" && write.Verb != "delete" {
			t.Errorf("a real vCluster makes a twin for a POST or PUT of a Service: %+v", write)
		}
		if write.Resource == "namespaces" && write.Verb != "create" {
			t.Errorf("a namespace may only be created: %+v", write)
		}
	}
	for _, write := range onHost {
		if !f.writesOnHost || write.Namespace != hostNamespace || write.Code == http.StatusForbidden && !f.refusedOnHost {
			t.Errorf("this may not be written to the host: %+v", write)
		}
	}
}

// hostWrites lists what the test's account has sent to the host, but for the Lease.
func (f *fixture) hostWrites(ctx context.Context, t *testing.T) []lab.Write {
	t.Helper()
	all, err := f.host.Writes(ctx, f.account.User)
	lab.Check(t, err)
	return slices.DeleteFunc(all, func(write lab.Write) bool { return write.Resource == "leases" && write.Namespace == hostNamespace })
}
