// Package faults breaks things around the built CoreDNS while questions flow. docs/reference/limits.md
// lists what it holds.
package faults

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// One cluster serves both sides: its twins are ordinary Services to a server that reads it as a
// vCluster.
const (
	inside = "inside vcluster/vcluster"
	host   = "host"

	noName  = "NXDOMAIN -"
	failure = "SERVFAIL -"
)

var (
	// api and store are the cluster that tests share, unless they call ownCluster.
	api   *lab.Cluster
	store *bulk.Store
	// quiet is the tenant whose answers must stay right.
	quiet = tenant{vcluster.ID{Namespace: "quiet", Name: "vc"}}
	// serial makes names and addresses that no other test, or repeat of one, has had.
	serial atomic.Int32
)

// The labs of ownCluster end with this process.
func TestMain(m *testing.M) {
	lab.Main(m, labOptions, func(ctx context.Context, l *lab.Lab) error {
		shared, err := withQuietTenant(ctx, l)
		api, store = shared.Cluster, shared.store
		return err
	})
}

// steadyQuestions have the same answers on both sides, whatever goes wrong.
func steadyQuestions() map[question]string {
	return map[question]string{
		a(quiet.name("web")):                             "NOERROR 10.96.1.1",
		a(quiet.name("db")):                              "NOERROR 10.244.0.1 10.244.0.2",
		a(quiet.name("front")):                           "NOERROR " + quiet.name("middle") + " " + quiet.name("web") + " 10.96.1.1",
		a(quiet.name("partner")):                         "NOERROR www.example.org. 192.0.2.80",
		a(quiet.name("absent")):                          noName,
		a("quiet.svc.cluster.local."):                    "NOERROR -",
		{"_http._tcp." + quiet.name("web"), dns.TypeSRV}: "NOERROR 80:" + quiet.name("web"),
		{"1.1.96.10.in-addr.arpa.", dns.TypePTR}:         "NOERROR " + quiet.name("web"),
	}
}

// tenant makes the twins of a vCluster's namespace "app".
type tenant struct{ vcluster.ID }

func (v tenant) ref(name string) kubename.Ref {
	return v.HostService(kubename.Ref{Namespace: "app", Name: name})
}

func (v tenant) name(service string) string {
	return v.ref(service).Name + "." + v.Namespace + ".svc.cluster.local."
}

func (v tenant) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v.Namespace}}
}

func (v tenant) twin(name string, spec corev1.ServiceSpec) *corev1.Service {
	return &corev1.Service{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: v.Namespace, Name: v.ref(name).Name,
		Labels:      map[string]string{vcluster.LabelManagedBy: v.Name, vcluster.LabelNamespace: "app"},
		Annotations: map[string]string{vcluster.AnnotationName: name, vcluster.AnnotationNamespace: "app"},
	}}
}

func (v tenant) service(name, clusterIP string) *corev1.Service {
	return v.twin(name, corev1.ServiceSpec{
		ClusterIP: clusterIP, ClusterIPs: []string{clusterIP}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
	})
}

func (v tenant) alias(name, target string) *corev1.Service {
	return v.twin(name, corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target})
}

func (v tenant) slice(service string, number int, addrs ...string) *discoveryv1.EndpointSlice {
	name := v.ref(service).Name
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v.Namespace, Name: fmt.Sprint(name, "-", number), Labels: map[string]string{discoveryv1.LabelServiceName: name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for _, addr := range addrs {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{addr}})
	}
	return slice
}

func unique(prefix string) string { return fmt.Sprint(prefix, "-", serial.Add(1)) }

func uniqueIP() string {
	n := serial.Add(1)
	return fmt.Sprintf("10.96.%d.%d", 2+n/256, n%256)
}

// put writes to the cluster's storage, which works while its API server does not.
func put(t *testing.T, objects ...bulk.Object) {
	t.Helper()
	for _, object := range objects {
		lab.Check(t, clusterOf(t).store.Put(t.Context(), object))
	}
}

func remove(t *testing.T, objects ...bulk.Object) {
	t.Helper()
	for _, object := range objects {
		lab.Check(t, clusterOf(t).store.Delete(t.Context(), object))
	}
}

func newAccount(t *testing.T) *lab.Account {
	t.Helper()
	account, err := clusterOf(t).NewAccount(t.Context(), "kube-system", unique("coredns"), lab.CoreDNSGrant())
	lab.Check(t, err)
	return account
}

func restartAPI(t *testing.T) {
	t.Helper()
	lab.Check(t, clusterOf(t).Restart(t.Context()))
}

// corefile is vCluster's, with our plugin in the place of kubernetes.
func corefile(options ...string) string {
	return `.:53 {
errors
health
ready
prometheus
pprof
vclusterdns cluster.local in-addr.arpa ip6.arpa {
` + strings.Join(options, "\n") + `
pods insecure
fallthrough in-addr.arpa ip6.arpa
}
forward . /etc/resolv.conf
cache 30
loadbalance
}
`
}

// with adds directives to a Corefile's first block.
func with(corefile string, directives ...string) string {
	return strings.Replace(corefile, "errors\n", "errors\n"+strings.Join(directives, "\n")+"\n", 1)
}
