package watch

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

var (
	vc          = vcluster.ID{Namespace: "team", Name: "vc"}
	onHost      = Scope{}
	inside      = Scope{Inside: vc}
	serviceType = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
	comparing   = cmp.Options{cmpopts.EquateComparable(netip.Addr{}), cmpopts.IgnoreUnexported(index.Service{})}
	ip          = netip.MustParseAddr
)

func ref(name string) kubename.Ref { return kubename.Ref{Namespace: "team", Name: name} }

func service(name string, spec corev1.ServiceSpec) *corev1.Service {
	return &corev1.Service{TypeMeta: serviceType, ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Spec: spec}
}

func headless(name string) *corev1.Service {
	return service(name, corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone})
}

func alias(name, target string) *corev1.Service {
	return service(name, corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target})
}

// slice belongs to the Service db.
func slice(name string, addrs ...string) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		TypeMeta:    metav1.TypeMeta{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice"},
		ObjectMeta:  metav1.ObjectMeta{Namespace: "team", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: "db"}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	for _, addr := range addrs {
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{Addresses: []string{addr}})
	}
	return s
}

func endpoints(c *index.Index) (all []index.Endpoint) {
	for _, s := range c.Slices(ref("db")) {
		for i := range s.Len() {
			all = append(all, s.At(i))
		}
	}
	return all
}

func TestAServiceKeepsWhatDNSNeeds(t *testing.T) {
	ports := []corev1.ServicePort{{Name: "DNS", Protocol: corev1.ProtocolUDP, Port: 53, TargetPort: intstr.FromInt32(1053)}}
	for name, test := range map[string]struct {
		spec corev1.ServiceSpec
		want index.Service
	}{
		"both families": {
			corev1.ServiceSpec{ClusterIP: "10.96.0.1", ClusterIPs: []string{"10.96.0.1", "fd00::1"}, Ports: ports},
			index.Service{Addrs: []netip.Addr{ip("10.96.0.1"), ip("fd00::1")}, Ports: []index.Port{{Name: "dns", Protocol: "udp", Number: 53}}},
		},
		"clusterIP alone": {corev1.ServiceSpec{ClusterIP: "10.96.0.1"}, index.Service{Addrs: []netip.Addr{ip("10.96.0.1")}}},
		"headless":        {corev1.ServiceSpec{ClusterIP: "None", ClusterIPs: []string{"None"}}, index.Service{}},
		"an alias keeps the ports that it declares": {
			corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "Web.App", Ports: ports},
			index.Service{Target: "web.app.", Ports: []index.Port{{Name: "dns", Protocol: "udp", Number: 53, TargetPort: "1053"}}},
		},
		"an absolute target":             {alias("", "example.org.").Spec, index.Service{Target: "example.org.", Absolute: true}},
		"externalName on any other type": {corev1.ServiceSpec{ClusterIP: "None", ExternalName: "web"}, index.Service{}},
	} {
		test.want.Ref = ref("s")
		if diff := cmp.Diff(&test.want, onHost.service(service("s", test.spec)), comparing); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyAGenuineTwinOnTheHostHasAnOrigin(t *testing.T) {
	origin := &vcluster.Origin{VCluster: vc, Virtual: kubename.Ref{Namespace: "app", Name: "web"}}
	for _, test := range []struct {
		scope Scope
		name  string
		want  *vcluster.Origin
	}{{onHost, "web-x-app-x-vc", origin}, {onHost, "forged", nil}, {inside, "web-x-app-x-vc", nil}} {
		twin := headless(test.name)
		twin.Labels = map[string]string{vcluster.LabelManagedBy: "vc", vcluster.LabelNamespace: "app"}
		twin.Annotations = map[string]string{vcluster.AnnotationName: "web", vcluster.AnnotationNamespace: "app"}
		if got := test.scope.service(twin).Origin; !cmp.Equal(got, test.want) {
			t.Errorf("%s, %s: got %v, want %v", test.scope, test.name, got, test.want)
		}
	}
}

func TestOnlyWhatVClusterSyncsHasAHostName(t *testing.T) {
	synced, replica, api := headless("web"), headless("replica"), headless("kubernetes")
	synced.CreationTimestamp, synced.ResourceVersion = metav1.Unix(1000, 0), "7"
	replica.Labels = map[string]string{vcluster.LabelControlledBy: "vclusterdns"}
	api.Namespace = "default"
	for in, want := range map[*corev1.Service]string{synced: "web-x-team-x-vc", replica: "", api: "vc"} {
		if got := inside.service(in).HostLabel; got != want {
			t.Errorf("%s: got %q, want %q", in.Name, got, want)
		}
	}
	if got, want := inside.service(synced).Age, (index.Age{Created: 1000, Revision: 7}); got != want {
		t.Errorf("its age is %v, want %v", got, want)
	}
}

func TestASliceKeepsItsReadyAddresses(t *testing.T) {
	first, second := index.Endpoint{Addr: ip("10.0.0.1")}, index.Endpoint{Addr: ip("10.0.0.2")}
	named := func(s *discoveryv1.EndpointSlice) {
		s.Endpoints[0].Hostname, s.Endpoints[0].TargetRef = new("db-0"), &corev1.ObjectReference{Name: "pod"}
	}
	for name, test := range map[string]struct {
		scope Scope
		edit  func(*discoveryv1.EndpointSlice)
		want  []index.Endpoint
	}{
		"unknown counts as ready": {inside, func(s *discoveryv1.EndpointSlice) { s.Endpoints[0].Conditions.Ready = new(false) }, []index.Endpoint{second}},
		"a bad address":           {inside, func(s *discoveryv1.EndpointSlice) { s.Endpoints[1].Addresses = []string{"nonsense"} }, []index.Endpoint{first}},
		"the other family": {inside, func(s *discoveryv1.EndpointSlice) {
			s.AddressType, s.Endpoints[0].Addresses = discoveryv1.AddressTypeIPv6, []string{"fd00::1"}
		}, []index.Endpoint{{Addr: ip("fd00::1")}}},
		"a pod inside":      {inside, named, []index.Endpoint{{Addr: first.Addr, Hostname: "db-0"}, second}},
		"a pod on the host": {onHost, named, []index.Endpoint{{Addr: first.Addr, Hostname: "db-0", Pod: "pod"}, second}},
		"no endpoints":      {inside, func(s *discoveryv1.EndpointSlice) { s.Endpoints = nil }, nil},
		"no Service":        {inside, func(s *discoveryv1.EndpointSlice) { s.Labels = nil }, nil},
		"another Service":   {inside, func(s *discoveryv1.EndpointSlice) { s.Labels[discoveryv1.LabelServiceName] = "web" }, nil},
		"a name beside an address that passes for one": {inside, func(s *discoveryv1.EndpointSlice) {
			s.AddressType, s.Endpoints[1].Addresses = discoveryv1.AddressTypeFQDN, []string{"db.example.org"}
		}, []index.Endpoint{first}},
	} {
		// The edited slice must replace the first, even if it gives no record.
		c, s := &index.Index{}, slice("db-1", "10.0.0.1", "10.0.0.2")
		test.scope.Put(c, s)
		test.edit(s)
		test.scope.Put(c, s)
		if diff := cmp.Diff(test.want, endpoints(c), comparing); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestASlicesPortsMayBeUnset(t *testing.T) {
	s := slice("db-1", "10.0.0.1")
	s.Ports = []discoveryv1.EndpointPort{{Name: new("sql"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(5432))}, {}}
	want := []index.Port{{Name: "sql", Protocol: "tcp", Number: 5432}, {Number: index.NoPort}}
	if diff := cmp.Diff(want, inside.slice(s).Ports); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestASliceKeepsItsReadyNames(t *testing.T) {
	s := slice("db-1", "a.example.org", "b.example.org.", "down.example.org")
	s.AddressType, s.Endpoints[1].Hostname, s.Endpoints[2].Conditions.Ready = discoveryv1.AddressTypeFQDN, new("second"), new(false)
	want := []index.NamedEndpoint{{Label: "a-example-org", Target: "a.example.org."}, {Label: "second", Target: "b.example.org."}}
	if diff := cmp.Diff(want, inside.slice(s).Named("")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
