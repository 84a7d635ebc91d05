// Package routes runs route-webhook behind the real admission of the lab's host, with the chart's
// permissions and webhook configuration.
package routes

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

const (
	annotation = "vclusterdns/aliases"
	values     = "routes.enabled=true,routes.image=registry.example.com/route-webhook:v1"
)

var (
	env     *lab.Lab
	account *lab.Account
	// dev and prod share a host namespace, where a route could name any Service.
	dev, prod *lab.VCluster
)

func TestMain(m *testing.M) {
	options := lab.Options{VClusters: []string{"team-a/dev", "team-a/prod"}, NoControllers: true, Audit: true}
	lab.Main(m, options, func(ctx context.Context, l *lab.Lab) (err error) {
		env, dev, prod = l, l.VClusters[0], l.VClusters[1]
		account, err = install(ctx, l.Host)
		return err
	})
}

// helm runs install, upgrade or template.
func helm(ctx context.Context, host *lab.Cluster, command string, more ...string) (string, error) {
	root, err := lab.Root()
	if err != nil {
		return "", err
	}
	args := []string{command, "vclusterdns", filepath.Join(root, "chart"), "--namespace", routelab.Namespace, "--set", values}
	return host.Helm(ctx, append(args, more...)...)
}

// install starts no pod: tests run the program as the account that it returns.
func install(ctx context.Context, host *lab.Cluster, more ...string) (*lab.Account, error) {
	if _, err := helm(ctx, host, "install", append(more, "--create-namespace")...); err != nil {
		return nil, err
	}
	return host.Account(ctx, routelab.Namespace, routelab.Name)
}

// startReplica starts a route-webhook that gets no reviews.
func startReplica(t *testing.T, args ...string) *routelab.Webhook {
	t.Helper()
	w, err := routelab.StartWebhook(t.Context(), lab.Built(t, "route-webhook"), account.Kubeconfig, args...)
	lab.Check(t, err)
	t.Cleanup(func() {
		if err := w.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(w.Log())
		}
	})
	return w
}

// start is for a test that needs the host's one webhook to itself.
func start(t *testing.T, args ...string) *routelab.Webhook {
	t.Helper()
	w := startReplica(t, args...)
	lab.Check(t, w.Serve(t.Context(), env.Host))
	return w
}

// common is the webhook of the parallel tests, which run once all others have ended.
var common struct {
	sync.Mutex
	webhook *routelab.Webhook
	users   int
}

// share makes a test parallel, and returns a webhook with the default flags.
func share(t *testing.T) *routelab.Webhook {
	t.Helper()
	t.Parallel()
	common.Lock()
	defer common.Unlock()
	if common.users == 0 {
		var err error
		common.webhook, err = routelab.StartWebhook(t.Context(), lab.Built(t, "route-webhook"), account.Kubeconfig)
		lab.Check(t, err)
	}
	w := common.webhook
	common.users++
	t.Cleanup(func() {
		common.Lock()
		defer common.Unlock()
		if t.Failed() {
			t.Log(w.Log())
		}
		common.users--
		if common.users == 0 {
			lab.Check(t, w.Stop())
		}
	})
	if common.users == 1 {
		lab.Check(t, w.Serve(t.Context(), env.Host))
	}
	return w
}

func metric(t testing.TB, w *routelab.Webhook, name string, labels ...string) float64 {
	t.Helper()
	metrics, err := lab.Scrape(t.Context(), w.Listen)
	lab.Check(t, err)
	value, _ := metrics.Value(name, labels...)
	return value
}

func wantMetric(t testing.TB, w *routelab.Webhook, want float64, name string, labels ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if got := metric(t, w, name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}

// tenant is a test's namespace in a vCluster, and one kind of route there.
type tenant struct {
	t         *testing.T
	v         *lab.VCluster
	namespace string
	resource  schema.GroupVersionResource
	// stopSyncer stops the syncer of routes.
	stopSyncer func()
}

var namespaces atomic.Int32

func newTenant(t *testing.T) *tenant {
	t.Helper()
	return tenantIn(t, dev, fmt.Sprint("n", namespaces.Add(1)), routelab.Ingresses)
}

// tenantIn removes the routes when the test ends, so that each test's metrics count only its own.
func tenantIn(t *testing.T, v *lab.VCluster, namespace string, resource schema.GroupVersionResource) *tenant {
	t.Helper()
	n := &tenant{t: t, v: v, namespace: namespace, resource: resource}
	lab.Check(t, v.EnsureNamespace(t.Context(), namespace))
	n.startSyncer()
	t.Cleanup(func() {
		n.stopSyncer()
		copies := metav1.ListOptions{LabelSelector: routelab.CopiesOf(v, namespace)}
		lab.Check(t, n.virtual().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		lab.Check(t, n.host().DeleteCollection(context.Background(), metav1.DeleteOptions{}, copies))
	})
	return n
}

func (n *tenant) startSyncer() {
	var err error
	n.stopSyncer, err = routelab.SyncNamespace(n.t.Context(), n.v, n.namespace, n.resource)
	lab.Check(n.t, err)
}

func (n *tenant) virtual() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(n.v.Config).Resource(n.resource).Namespace(n.namespace)
}

func (n *tenant) host() dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(env.Host.Config).Resource(n.resource).Namespace(n.v.ID.Namespace)
}

func (n *tenant) hostName(name string) string {
	return name + "-x-" + n.namespace + "-x-" + n.v.ID.Name
}

func (n *tenant) apply(apiVersion, kind, name, spec string) {
	n.t.Helper()
	lab.Check(n.t, n.v.Apply(n.t.Context(), fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}",
		apiVersion, kind, n.namespace, name, spec)))
}

// services makes Services with the port http, 80.
func (n *tenant) services(names ...string) {
	n.t.Helper()
	for _, name := range names {
		n.apply("v1", "Service", name, "{ports: [{name: http, port: 80}]}")
	}
}

// alias declares the port front, 80.
func (n *tenant) alias(name, target string) {
	n.t.Helper()
	n.apply("v1", "Service", name, "{type: ExternalName, externalName: "+target+", ports: [{name: front, port: 80}]}")
}

func (n *tenant) aliasWithTargetPort(name, target string, targetPort int) {
	n.t.Helper()
	const spec = "{type: ExternalName, externalName: %s, ports: [{name: front, port: 80, targetPort: %d}]}"
	n.apply("v1", "Service", name, fmt.Sprintf(spec, target, targetPort))
}

// hostService makes a Service of the host's own, with the port http, 80.
func hostService(t *testing.T, namespace, name string) {
	t.Helper()
	const service = "{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {ports: [{name: http, port: 80}]}}"
	lab.Check(t, env.Host.Apply(t.Context(), fmt.Sprintf(service, namespace, name)))
}

func (n *tenant) deleteService(name string) {
	n.t.Helper()
	lab.Check(n.t, n.v.Client.CoreV1().Services(n.namespace).Delete(n.t.Context(), name, metav1.DeleteOptions{}))
}

// ingress takes each backend as NAME:PORT. The first is the default backend.
func (n *tenant) ingress(name string, backends ...string) {
	n.t.Helper()
	var rules []string
	for _, backend := range backends[1:] {
		rules = append(rules, "{http: {paths: [{path: /, pathType: Prefix, backend: "+ingressBackend(backend)+"}]}}")
	}
	spec := "{defaultBackend: " + ingressBackend(backends[0]) + ", rules: [" + strings.Join(rules, ",") + "]}"
	n.apply("networking.k8s.io/v1", "Ingress", name, spec)
}

func ingressBackend(backend string) string {
	name, port, _ := strings.Cut(backend, ":")
	key := "name"
	if port[0] <= '9' {
		key = "number"
	}
	return fmt.Sprintf("{service: {name: %s, port: {%s: %s}}}", name, key, port)
}

func (n *tenant) annotate(name, key, value string) {
	n.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	_, err := n.virtual().Patch(n.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	lab.Check(n.t, err)
}

// want waits until the host's copy of a route has these backends, given by their virtual names.
func (n *tenant) want(name string, backends ...string) (route *unstructured.Unstructured) {
	n.t.Helper()
	want := strings.ReplaceAll(strings.Join(backends, " "), ":", n.hostName("")+":")
	return n.wait(name, func(route *unstructured.Unstructured) error {
		if got := routelab.Backends(route); got != want {
			return fmt.Errorf("the host's %s has the backends %q, want %q", name, got, want)
		}
		return nil
	})
}

func (n *tenant) wait(name string, check func(*unstructured.Unstructured) error) (route *unstructured.Unstructured) {
	n.t.Helper()
	lab.Eventually(n.t, func() (err error) {
		if route, err = n.host().Get(n.t.Context(), n.hostName(name), metav1.GetOptions{}); err != nil {
			return err
		}
		return check(route)
	})
	return route
}

// wantRecord waits until the host's copy has our annotation, or lacks it.
func (n *tenant) wantRecord(name string, want bool) string {
	n.t.Helper()
	return n.wait(name, func(route *unstructured.Unstructured) error {
		if record, has := route.GetAnnotations()[annotation]; has != want {
			return fmt.Errorf("the host's %s has the record %q", name, record)
		}
		return nil
	}).GetAnnotations()[annotation]
}
