// Package sidecar_test runs `endpoint-sync sidecar` between real API servers, with the permissions of
// vCluster's syncer and beside a stand-in for its replicator. A sidecar removes every replica that is
// not in its lists, so each test has one of the lab's vClusters to itself.
package sidecar_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	freeVClusters = make(chan *lab.VCluster, 2)
	shared        = lab.Shared{
		Options: lab.Options{VClusters: []string{"team-a/dev", "team-b/staging"}, Audit: true},
		SetUp: func(_ context.Context, l *lab.Lab) error {
			for _, v := range l.VClusters {
				freeVClusters <- v
			}
			return nil
		},
	}
	fixtures atomic.Int32
)

func TestMain(m *testing.M) {
	m.Run()
	shared.Close()
}

// These are the rules of vCluster's chart that concern a sidecar. A run of `make test-vcluster` has the real ones.
var (
	syncersRole = []rbacv1.PolicyRule{
		lab.Rule("", "secrets services pods endpoints", "create delete patch update get list watch"),
		lab.Rule("discovery.k8s.io", "endpointslices", "create delete patch update get list watch"),
		lab.Rule("apps", "deployments", "get list watch patch update"),
		lab.Rule("", "events", "create get list watch"),
	}
	// withReplicas is added to the Role for several control-plane replicas.
	withReplicas = lab.Rule("coordination.k8s.io", "leases", "create delete patch update get list watch")
	// withFromHost is the ClusterRole while vCluster's own fromHost is not empty.
	withFromHost = lab.Rule("", "services endpoints", "get list watch")
	// extraRule is the one that the docs give.
	extraRule = lab.Rule("discovery.k8s.io", "endpointslices", "list watch")
)

// fixture is one test's vCluster, with a namespace of the same name on both sides. "$NS" in a text
// stands for that namespace.
type fixture struct {
	host      *lab.Cluster
	v         *lab.VCluster
	namespace string
	account   *lab.Account
	binary    string
}

func newFixture(tb testing.TB, extraRules ...rbacv1.PolicyRule) *fixture {
	tb.Helper()
	f := &fixture{binary: lab.Built(tb, "endpoint-sync"), host: shared.Get(tb).Host, namespace: fmt.Sprint("ns", fixtures.Add(1))}
	f.v = <-freeVClusters
	tb.Cleanup(func() { freeVClusters <- f.v })

	home := f.v.ID.Namespace
	account, err := f.host.NewAccount(tb.Context(), home, "syncer-"+f.namespace,
		lab.Grant{Namespace: home, Rules: syncersRole}, lab.Grant{Rules: append(extraRules, withFromHost)})
	lab.Check(tb, err)
	f.account = account
	lab.Check(tb, f.host.EnsureNamespace(tb.Context(), f.namespace))
	lab.Check(tb, f.v.EnsureNamespace(tb.Context(), f.namespace))

	tb.Cleanup(func() {
		ctx := context.WithoutCancel(tb.Context())
		err := f.host.Client.CoreV1().Secrets(home).Delete(ctx, "vc-config-"+f.v.ID.Name, metav1.DeleteOptions{})
		if !apierrors.IsNotFound(err) {
			lab.Check(tb, err)
		}
		writes, err := f.host.Writes(ctx, f.account.User)
		lab.Check(tb, err)
		for _, write := range writes {
			if write.Code == http.StatusForbidden {
				tb.Errorf("the syncer's account may not do this: %+v", write)
			}
		}
	})
	return f
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "$NS", f.namespace) }

func (f *fixture) apply(tb testing.TB, c *lab.Cluster, objects ...string) {
	tb.Helper()
	lab.Check(tb, c.Apply(tb.Context(), f.expand("---\n"+strings.Join(objects, "\n---\n"))))
}

func service(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s}, spec: {ports: [{name: http, port: 80}], %s}}",
		name, spec)
}

// backend is a pod that the selector {app: APP} finds.
func backend(app, address string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: $NS, name: %[1]s, labels: {app: %[1]s}, annotations: {%s: %q}},
  spec: {containers: [{name: main, image: none}]}}`, app, lab.PodIPsAnnotation, address)
}

// source makes a Service on the host, and returns its addresses. A LoadBalancer has its outside address at once.
func (f *fixture) source(tb testing.TB, name, spec string) string {
	tb.Helper()
	f.apply(tb, f.host, service(name, spec))
	if strings.Contains(spec, "LoadBalancer") {
		lab.Check(tb, f.host.SetLoadBalancerIP(tb.Context(), f.namespace, name, "192.0.2.7"))
	}
	made, err := f.host.Client.CoreV1().Services(f.namespace).Get(tb.Context(), name, metav1.GetOptions{})
	lab.Check(tb, err)
	return strings.Join(made.Spec.ClusterIPs, " ")
}

func (f *fixture) deleteService(t *testing.T, c *lab.Cluster, name string) {
	t.Helper()
	lab.Check(t, c.Client.CoreV1().Services(f.namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// mapping has names in $NS.
type mapping struct{ from, to string }

func vclusterYAML(mappings ...mapping) string {
	text := "networking:\n  replicateServices:\n    fromHost:\n"
	for _, m := range mappings {
		text += fmt.Sprintf("    - {from: $NS/%s, to: $NS/%s}\n", m.from, m.to)
	}
	return text
}

// configure writes vCluster's config as its chart does.
func (f *fixture) configure(tb testing.TB, text string) {
	tb.Helper()
	f.apply(tb, f.host, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: vc-config-%s}, stringData: {config.yaml: %q}}",
		f.v.ID.Namespace, f.v.ID.Name, text))
}

// pod makes a control-plane pod. Nothing runs in it. An empty hash leaves the chart's annotation out.
func (f *fixture) pod(tb testing.TB, suffix, configHash string) string {
	tb.Helper()
	name := f.namespace + "-" + suffix
	pod := lab.NewPod(f.v.ID.Namespace, name, "", map[string]string{"app": "vcluster", "release": f.v.ID.Name})
	if configHash != "" {
		pod.Annotations["vClusterConfigHash"] = configHash
	}
	_, err := f.host.Client.CoreV1().Pods(pod.Namespace).Create(tb.Context(), pod, metav1.CreateOptions{})
	lab.Check(tb, err)
	tb.Cleanup(func() { f.deletePod(tb, name) })
	return name
}

func (f *fixture) deletePod(tb testing.TB, name string) {
	tb.Helper()
	err := f.host.Client.CoreV1().Pods(f.v.ID.Namespace).Delete(context.WithoutCancel(tb.Context()), name, *metav1.NewDeleteOptions(0))
	if !apierrors.IsNotFound(err) {
		lab.Check(tb, err)
	}
}

type sidecar struct {
	*lab.Process
	addr string
}

func (f *fixture) start(tb testing.TB, pod string, flags ...string) sidecar {
	tb.Helper()
	addr, err := lab.FreeAddr()
	lab.Check(tb, err)
	args := []string{"sidecar"}
	for _, flag := range flags {
		args = append(args, f.expand(flag))
	}
	args = append(args, "--pod", f.v.ID.Namespace+"/"+pod, "--host-kubeconfig", f.account.Kubeconfig, "--listen", addr)
	return sidecar{lab.Run(tb, lab.Command{Path: f.binary, Args: args}), addr}
}

// metric returns an error unless endpoint_sync_NAME has that value.
func (s sidecar) metric(ctx context.Context, want float64, name string, labels ...string) error {
	metrics, err := lab.Scrape(ctx, s.addr)
	if err != nil {
		return err
	}
	if got, found := metrics.Value("endpoint_sync_"+name, labels...); !found || got != want {
		return fmt.Errorf("%s%v is %v (found: %t), want %v", name, labels, got, found, want)
	}
	return nil
}

func (s sidecar) awaitMetric(tb testing.TB, want float64, name string, labels ...string) {
	tb.Helper()
	lab.Check(tb, s.WaitFor(tb.Context(), func() error { return s.metric(tb.Context(), want, name, labels...) }))
}

func (s sidecar) awaitState(tb testing.TB, state string) {
	tb.Helper()
	s.awaitMetric(tb, 1, "sidecar_state", "state="+state)
}

// describe gives "absent", or a Service's label controlled-by followed by its target or its slices' addresses.
func describe(ctx context.Context, c *lab.Cluster, namespace, name string) (string, error) {
	service, err := c.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "absent", nil
	} else if err != nil {
		return "", err
	}
	list, err := c.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{
		LabelSelector: discoveryv1.LabelServiceName + "=" + name,
	})
	if err != nil {
		return "", err
	}
	var addresses []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	slices.Sort(addresses)
	words := slices.Concat([]string{service.Labels["vcluster.loft.sh/controlled-by"]}, addresses, []string{service.Spec.ExternalName})
	return strings.TrimSpace(strings.Join(words, " ")), nil
}

func expectIn(tb testing.TB, c *lab.Cluster, namespace, name, want string) {
	tb.Helper()
	lab.Eventually(tb, func() error {
		got, err := describe(tb.Context(), c, namespace, name)
		if err == nil && got != want {
			return fmt.Errorf("%s/%s is %q, want %q", namespace, name, got, want)
		}
		return err
	})
}

func (f *fixture) expect(tb testing.TB, name, want string) {
	tb.Helper()
	expectIn(tb, f.v.Cluster, f.namespace, name, want)
}

func (f *fixture) expectOnHost(t *testing.T, name, want string) {
	t.Helper()
	expectIn(t, f.host, f.v.ID.Namespace, f.expand(name), want)
}

// expectEvent returns the message of an Event about the named object that has the text in it.
func expectEvent(t *testing.T, c *lab.Cluster, namespace, name, reason, text string) (message string) {
	t.Helper()
	lab.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + name + ",reason=" + reason,
		})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, text) })
		if i < 0 {
			return fmt.Errorf("%s has no %s Event that says %q: %v", name, reason, text, events.Items)
		}
		message = events.Items[i].Message
		return nil
	})
	return message
}

func (f *fixture) expectPodEvent(t *testing.T, pod, reason, text string) {
	t.Helper()
	expectEvent(t, f.host, f.v.ID.Namespace, pod, reason, f.expand(text))
}

// writes lists what both replicators have sent to the vCluster and to the host, but for the Lease.
func (f *fixture) writes(tb testing.TB) []lab.Write {
	tb.Helper()
	inside, err := f.v.Writes(tb.Context())
	lab.Check(tb, err)
	inside = slices.DeleteFunc(inside, func(w lab.Write) bool {
		return !strings.HasPrefix(w.UserAgent, "endpoint-sync/") && w.UserAgent != replicatorAgent
	})
	onHost, err := f.host.Writes(tb.Context(), f.account.User)
	lab.Check(tb, err)
	return append(inside, slices.DeleteFunc(onHost, func(w lab.Write) bool { return w.Resource == "leases" })...)
}

// quietPeriod outlasts the 3 s for which a sidecar leaves a deleted replica to vCluster.
const quietPeriod = 4 * time.Second

// expectQuiet fails if the writes do not end. The first periods may still see the last writes of a change.
func (f *fixture) expectQuiet(t *testing.T) {
	t.Helper()
	last := f.writes(t)
	if len(last) == 0 {
		t.Fatal("the audit logs have no write, so their silence proves nothing")
	}
	for range 4 {
		time.Sleep(quietPeriod)
		now := f.writes(t)
		if len(now) == len(last) {
			return
		}
		last = now
	}
	t.Fatalf("the writes go on: %+v", last[max(0, len(last)-20):])
}

// expectOnlyEvents runs a change, in which the sidecar may write nothing but Events on the host.
func (f *fixture) expectOnlyEvents(t *testing.T, change func()) {
	t.Helper()
	others := func() []lab.Write {
		return slices.DeleteFunc(f.writes(t), func(w lab.Write) bool { return w.Resource == "events" && w.User == f.account.User })
	}
	before := len(others())
	change()
	if after := others(); len(after) != before {
		t.Errorf("%d writes, among: %+v", len(after)-before, after[max(0, len(after)-20):])
	}
}
