// Package dns_test asks the built CoreDNS about real API servers.
package dns_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	otherBuild = flag.String("coredns", "", "the `path` of a CoreDNS to test in place of this tree's, such as a release")
	lastSeed   = flag.Int("seeds", 4, "the `number` of random clusters on which the drop-in is compared with stock, at most 100")
)

// The tests share one lab: the scenario in the first vCluster, and a second tenant. They run in
// parallel, so each keeps to names and addresses of its own.
var (
	env             *lab.Lab
	host, one, two  cluster
	upstreamAddress string
)

// cluster is an API server, with the account that its CoreDNS really has.
type cluster struct {
	*lab.Cluster
	kubeconfig string
}

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{VClusters: []string{lab.ScenarioVCluster, "team-b/two"}}, func(ctx context.Context, l *lab.Lab) error {
		env = l
		host.Cluster, one.Cluster, two.Cluster = l.Host, l.VClusters[0].Cluster, l.VClusters[1].Cluster
		for _, c := range []*cluster{&host, &one, &two} {
			account, err := c.CoreDNSAccount(ctx)
			if err != nil {
				return err
			}
			c.kubeconfig = account.Kubeconfig
		}
		upstream, err := lab.StartUpstream()
		if err != nil {
			return err
		}
		upstreamAddress = upstream.Addr
		secondTenant := []string{namespace("shop"), addressed("shop/search", "10.96.3.1"), addressed("shop/private", "10.96.3.2")}
		if err := two.Apply(ctx, strings.Join(secondTenant, "\n---\n")); err != nil {
			return err
		}
		return l.LoadScenario(ctx)
	})
}

// start runs CoreDNS against the cluster and waits until it has read it.
func (c cluster) start(t *testing.T, corefile string) *lab.DNSServer {
	t.Helper()
	return c.startWith(t, lab.CoreDNSOptions{Corefile: corefile})
}

func (c cluster) startWith(t *testing.T, options lab.CoreDNSOptions) *lab.DNSServer {
	t.Helper()
	options.Kubeconfig, options.Binary = c.kubeconfig, cmp.Or(*otherBuild, options.Binary)
	if options.Upstream == "" {
		options.Upstream = upstreamAddress
	}
	server := lab.CoreDNS(t, options)
	if server.ReadyAddr != "" {
		lab.Check(t, server.WaitReady(t.Context()))
	}
	if server.MetricsAddr != "" && strings.Contains(options.Corefile, "vclusterdns ") {
		lab.Eventually(t, func() error { return expectMetric(t, server, "coredns_vclusterdns_synced", 1) })
	}
	return server
}

// withAndWithoutUDPBatch is for a test that depends on how packets are read and written.
func withAndWithoutUDPBatch(t *testing.T, test func(t *testing.T, batch bool)) {
	for _, batch := range []bool{false, true} {
		if !batch || runtime.GOOS == "linux" {
			t.Run(fmt.Sprint("udpbatch=", batch), func(t *testing.T) {
				t.Parallel()
				test(t, batch)
			})
		}
	}
}

// writing is held by the test that writes. The lab settles only in a moment when nobody does.
var writing sync.Mutex

var serviceManifest = regexp.MustCompile(`(?s)^kind: Service\n.*namespace: ([^,]+), name: ([^}]+)\}\nspec`)

// apply writes and settles. The Services that it writes are deleted when the test ends.
func (c cluster) apply(t *testing.T, manifests ...string) {
	t.Helper()
	t.Cleanup(func() {
		writing.Lock()
		defer writing.Unlock()
		for _, manifest := range manifests {
			if ref := serviceManifest.FindStringSubmatch(manifest); ref != nil {
				err := c.Client.CoreV1().Services(ref[1]).Delete(context.WithoutCancel(t.Context()), ref[2], metav1.DeleteOptions{})
				if !apierrors.IsNotFound(err) {
					lab.Check(t, err)
				}
			}
		}
	})
	writing.Lock()
	defer writing.Unlock()
	lab.Check(t, c.Apply(t.Context(), strings.Join(manifests, "\n---\n")))
	lab.Check(t, env.Settle(t.Context()))
}

// serverWith is a Corefile around plugin blocks, with the cache that a real one has.
func serverWith(blocks ...string) string {
	return ".:53 {\nerrors\nready\nprometheus\n" + strings.Join(blocks, "\n") + "\nforward . /etc/resolv.conf\ncache 30\n}\n"
}

func ours(options ...string) string {
	return "vclusterdns cluster.local in-addr.arpa ip6.arpa {\n" + strings.Join(options, "\n") + "\n}"
}

const (
	stock     = "kubernetes cluster.local in-addr.arpa ip6.arpa {\npods insecure\n}"
	insideOne = "inside vcluster/vcluster"
	insideTwo = "inside team-b/two"
)

func readyMade(t *testing.T, name string) string {
	t.Helper()
	root, err := lab.Root()
	lab.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "corefile", name+".Corefile"))
	lab.Check(t, err)
	return lab.WithoutLameduck(string(text))
}

// check asks each row, written as "NAME TYPE => RCODE ANSWERS...", once. A tilde stands for
// ".svc.cluster.local.".
func check(t *testing.T, server *lab.DNSServer, rows ...string) {
	t.Helper()
	for _, row := range rows {
		if err := ask(t, server, row); err != nil {
			t.Error(err)
		}
	}
}

// await is check for answers that follow from a write.
func await(t *testing.T, server *lab.DNSServer, rows ...string) {
	t.Helper()
	for _, row := range rows {
		lab.Eventually(t, func() error { return ask(t, server, row) })
	}
}

func ask(t *testing.T, server *lab.DNSServer, row string) error {
	t.Helper()
	question, want, _ := strings.Cut(strings.ReplaceAll(row, "~", ".svc.cluster.local."), " => ")
	name, qtype, _ := strings.Cut(question, " ")
	reply, err := lab.Query(t.Context(), "udp", server.Addr, name, dns.StringToType[qtype])
	if err == nil {
		err = lab.Expect(reply, want)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", question, err)
	}
	return nil
}

func query(t *testing.T, server *lab.DNSServer, name string, qtype uint16) *dns.Msg {
	t.Helper()
	reply, err := lab.Query(t.Context(), "tcp", server.Addr, name, qtype)
	lab.Check(t, err)
	return reply
}

func metric(t *testing.T, server *lab.DNSServer, name string, labels ...string) float64 {
	t.Helper()
	metrics, err := server.Metrics(t.Context())
	lab.Check(t, err)
	value, found := metrics.Value(name, labels...)
	if !found {
		t.Fatalf("there is no metric %s%v", name, labels)
	}
	return value
}

func expectMetric(t *testing.T, server *lab.DNSServer, name string, want float64, labels ...string) error {
	t.Helper()
	if got := metric(t, server, name, labels...); got != want {
		return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
	}
	return nil
}

func namespace(name string) string {
	return "kind: Namespace\napiVersion: v1\nmetadata: {name: " + name + "}"
}

// service takes NS/NAME, and the spec's fields in YAML's flow style.
func service(ref, spec string) string {
	ns, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("kind: Service\napiVersion: v1\nmetadata: {namespace: %s, name: %s}\nspec: {%s}", ns, name, spec)
}

func addressed(ref, clusterIP string) string {
	return service(ref, "clusterIP: "+clusterIP+", ports: [{name: http, port: 80}]")
}

func alias(ref, target string) string {
	return service(ref, "type: ExternalName, externalName: "+strings.ReplaceAll(target, "~", ".svc.cluster.local"))
}

// statefulPod is a pod of the headless Service NS/NAME, which selects app=NAME.
func statefulPod(serviceRef, name, ip string) string {
	ns, app, _ := strings.Cut(serviceRef, "/")
	return fmt.Sprintf(`kind: Pod
apiVersion: v1
metadata: {namespace: %s, name: %s, labels: {app: %s}, annotations: {%s: %q}}
spec: {hostname: %[2]s, subdomain: %[3]s, containers: [{name: main, image: example.invalid/app}]}`, ns, name, app, lab.PodIPsAnnotation, ip)
}

func headless(ref string) string {
	_, app, _ := strings.Cut(ref, "/")
	return service(ref, "clusterIP: None, selector: {app: "+app+"}, ports: [{name: pg, port: 5432}]")
}
