package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// copyOf is the metadata of the host's copy of NAME.NS.VCLUSTER, in the host namespace team.
func copyOf(dotted string) metav1.ObjectMeta {
	parts := strings.Split(dotted, ".")
	return metav1.ObjectMeta{
		Namespace: "team", Name: strings.Join(parts, "-x-"),
		Labels:      map[string]string{"vcluster.loft.sh/managed-by": parts[2], "vcluster.loft.sh/namespace": parts[1]},
		Annotations: map[string]string{"vcluster.loft.sh/object-name": parts[0], "vcluster.loft.sh/object-namespace": parts[1]},
	}
}

// annotated is copyOf, with one more annotation.
func annotated(dotted, key, value string) metav1.ObjectMeta {
	meta := copyOf(dotted)
	meta.Annotations[key] = value
	return meta
}

func newPlanner() *Planner { return plannerWith(Policy{}) }

// plannerWith selects no namespace, if the policy has a selector.
func plannerWith(policy Policy) *Planner {
	host := &index.Index{}
	tcp := func(name string, number int32) corev1.ServicePort {
		return corev1.ServicePort{Name: name, Port: number, Protocol: corev1.ProtocolTCP}
	}
	service := func(meta metav1.ObjectMeta, ip string) {
		ports := []corev1.ServicePort{tcp("http", 80), tcp("admin", 9000), {Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP}}
		watch.Scope{}.Put(host, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: ip, Ports: ports}})
	}
	alias := func(meta metav1.ObjectMeta, target string, ports ...corev1.ServicePort) {
		spec := corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target, Ports: ports}
		watch.Scope{}.Put(host, &corev1.Service{ObjectMeta: meta, Spec: spec})
	}
	forward := func(name string, number int32, target string) corev1.ServicePort {
		return corev1.ServicePort{Name: name, Port: number, Protocol: corev1.ProtocolTCP, TargetPort: intstr.Parse(target)}
	}
	alias(copyOf("ports.b.dev"), "web.a", forward("moved", 8000, "9000"), forward("kept", 80, "9000"),
		forward("named", 8001, "admin"), forward("lacking", 8002, "8003"), forward("udp", 8004, "dns"))
	alias(copyOf("twice.b.dev"), "ports", forward("first", 7000, "8000"))
	alias(copyOf("back.a.dev"), "own.b")
	service(annotated("web.a.dev", "vclusterdns/allow-aliases-from", "b"), "10.0.0.1")
	service(copyOf("admin.a.dev"), "10.0.0.9")
	alias(annotated("login.b.dev", "alb.ingress.kubernetes.io/auth-type", "oidc"), "own")
	nested := copyOf("inner.b.dev")
	nested.Labels["vcluster.loft.sh/label-dev-x-e5f1b28ab2"] = "inner"
	alias(nested, "web.a")
	service(copyOf("own.b.dev"), "10.0.0.2")
	service(copyOf("db.b.dev"), "None")
	service(copyOf("db-0.db.dev"), "10.0.0.3")
	service(copyOf("web.a.prod"), "10.0.0.4")
	service(metav1.ObjectMeta{Namespace: "team", Name: "billing"}, "10.0.0.5")
	service(metav1.ObjectMeta{Namespace: "team", Name: "dev"}, "10.0.0.6")
	service(metav1.ObjectMeta{Namespace: "team", Name: "taken-x-b-x-dev"}, "10.0.0.7")
	watch.Scope{}.Put(host, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "team", Name: "db", Labels: map[string]string{discoveryv1.LabelServiceName: "db-x-b-x-dev"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"10.1.0.1"}, TargetRef: &corev1.ObjectReference{Name: "db-0-x-b-x-dev"}}},
	})
	alias(copyOf("alias.b.dev"), "web.a", tcp("front", 80), tcp("admin", 80), tcp("http", 81))
	alias(metav1.ObjectMeta{Namespace: "team", Name: "detour"}, "web-x-a-x-dev.team.svc.cluster.local")
	// Its name is also that of shared.b-x-c.dev.
	alias(metav1.ObjectMeta{
		Namespace: "team", Name: "shared-x-b-x-c-x-dev", Labels: copyOf("shared.b.c-x-dev").Labels, Annotations: copyOf("shared.b.c-x-dev").Annotations,
	}, "web.a")
	service(copyOf("web.a.c-x-dev"), "10.0.0.8")
	for name, target := range map[string]string{
		"return": "back.a", "to-ports": "ports", "ungranted": "admin.a", "to-inner": "inner", "to-login": "login",
		"chain": "alias", "headless": "db", "pod": "db-0.db", "dangling": "gone.a.svc", "ping": "pong", "pong": "ping",
		"outside": "www.example.org", "address": "10.0.0.5", "host": "billing.team.svc.cluster.local",
		"neighbour": "web-x-a-x-prod.team.svc.cluster.local", "round": "detour.team.svc.cluster.local",
	} {
		alias(copyOf(name+".b.dev"), target)
	}
	host.MarkSynced()
	return New(host, Config{HostDomain: "cluster.local.", Policy: policy, Selected: func(string) bool { return false }})
}

// ingress is dev's b/shop, with a path for each NAME:PORT.
func ingress(backends ...string) *networkingv1.Ingress {
	var paths []networkingv1.HTTPIngressPath
	for _, backend := range backends {
		name, port, _ := strings.Cut(backend, ":")
		service := &networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Name: port}}
		if number, err := strconv.ParseInt(port, 10, 32); err == nil {
			service.Port = networkingv1.ServiceBackendPort{Number: int32(number)}
		}
		paths = append(paths, networkingv1.HTTPIngressPath{Backend: networkingv1.IngressBackend{Service: service}})
	}
	rule := networkingv1.IngressRule{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: paths}}}
	return &networkingv1.Ingress{ObjectMeta: copyOf("shop.b.dev"), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{}, rule}}}
}

// applied is the route once it is as planned.
func applied(route *Route, p Plan) *Route {
	next := *route
	next.Record, next.Backends = p.Record, slices.Clone(route.Backends)
	for i, target := range p.Wanted() {
		next.Backends[i].Target = target
	}
	return &next
}

func TestWhereABackendLeads(t *testing.T) {
	planner := newPlanner()
	for _, test := range []struct {
		written string
		verdict Verdict
		want    string // empty for as written
	}{
		{"alias-x-b-x-dev:80", Rewritten, "web-x-a-x-dev:80"},
		{"alias-x-b-x-dev:9000", Rewritten, "web-x-a-x-dev:9000"},
		{"alias-x-b-x-dev:front", Rewritten, "web-x-a-x-dev:80"},
		{"alias-x-b-x-dev:admin", Rewritten, "web-x-a-x-dev:80"},
		{"chain-x-b-x-dev:admin", Rewritten, "web-x-a-x-dev:admin"},
		{"headless-x-b-x-dev:80", Rewritten, "db-x-b-x-dev:80"},
		{"ports-x-b-x-dev:8000", Rewritten, "web-x-a-x-dev:9000"},
		{"ports-x-b-x-dev:moved", Rewritten, "web-x-a-x-dev:9000"},
		{"ports-x-b-x-dev:80", Rewritten, "web-x-a-x-dev:80"},
		{"ports-x-b-x-dev:8001", Rewritten, "web-x-a-x-dev:9000"},
		{"to-ports-x-b-x-dev:8000", Rewritten, "web-x-a-x-dev:9000"},
		{"twice-x-b-x-dev:7000", Rewritten, "web-x-a-x-dev:9000"},
		{"ports-x-b-x-dev:8002", LacksPort, ""},
		{"ports-x-b-x-dev:8004", LacksPort, ""},
		{"alias-x-b-x-dev:http", LacksPort, ""},
		{"alias-x-b-x-dev:81", LacksPort, ""},
		{"alias-x-b-x-dev:53", LacksPort, ""},
		{"chain-x-b-x-dev:front", LacksPort, ""},
		{"ungranted-x-b-x-dev:80", LacksGrant, ""},
		{"return-x-b-x-dev:80", LacksGrant, ""},
		{"login-x-b-x-dev:80", Authenticates, ""},
		{"to-login-x-b-x-dev:80", Rewritten, "own-x-b-x-dev:80"},
		{"inner-x-b-x-dev:80", Nested, ""},
		{"to-inner-x-b-x-dev:80", Nested, ""},
		{"pod-x-b-x-dev:80", EndsAtPod, ""},
		{"dangling-x-b-x-dev:80", Dangles, ""},
		{"ping-x-b-x-dev:80", Loops, ""},
		{"outside-x-b-x-dev:80", Leaves, ""},
		{"address-x-b-x-dev:80", Leaves, ""},
		{"own-x-b-x-dev:80", NoAlias, ""},
		{"dev:80", NoAlias, ""},
		{"gone-x-b-x-dev:80", NoService, ""},
		{"taken-x-b-x-dev:80", NoService, ""},
		{"shared-x-b-x-c-x-dev:80", NoService, ""},
		{"detour:80", NoService, ""},
	} {
		route := Read(ingress(test.written))
		p := planner.Plan(route)
		want := test.want
		if want == "" {
			want = test.written
		}
		d := p.Decisions[0]
		if d.Verdict != test.verdict || d.Wanted.String() != want || p.Settled != (test.want == "") {
			t.Errorf("%s: got %s (%s), settled %t; want %s (%s)", test.written, d.Wanted, d.Verdict, p.Settled, want, test.verdict)
		}
		again := planner.Plan(applied(route, p))
		if d := again.Decisions[0]; !again.Settled || d.Written.String() != test.written || d.Served() != (test.want != "" || test.verdict == NoAlias) {
			t.Errorf("%s, once applied: settled %t, written %s, served %t", test.written, again.Settled, d.Written, d.Served())
		}
	}
}

func TestAChainThroughAnotherOwnersServiceIsNotFollowed(t *testing.T) {
	for _, alias := range []string{"host", "neighbour", "round"} {
		if p := newPlanner().Plan(Read(ingress(alias + "-x-b-x-dev:80"))); !p.Settled {
			t.Errorf("%s leads to %s", alias, p.Wanted())
		}
	}
}

func TestAPlanDependsOnTheNamesThatItLookedUp(t *testing.T) {
	p := newPlanner().Plan(Read(ingress("chain-x-b-x-dev:80", "dangling-x-b-x-dev:80", "gone-x-b-x-dev:80")))
	for name, want := range map[string]bool{
		"chain-x-b-x-dev": true, "alias-x-b-x-dev": true, "web-x-a-x-dev": true, "gone-x-a-x-dev": true, "gone-x-b-x-dev": true,
		"a-x-b-x-dev": true, "own-x-b-x-dev": false, "web-x-a-x-prod": false,
	} {
		if got := slices.Contains(p.Depends, kubename.Ref{Namespace: "team", Name: name}); got != want {
			t.Errorf("depends on %s: %t", name, got)
		}
	}
}

func TestOnlyAVClustersCopyIsARoute(t *testing.T) {
	for name, edit := range map[string]func(*networkingv1.Ingress){
		"no labels":               func(i *networkingv1.Ingress) { i.Labels = nil },
		"another vCluster's name": func(i *networkingv1.Ingress) { i.Labels["vcluster.loft.sh/managed-by"] = "prod" },
		"another namespace":       func(i *networkingv1.Ingress) { i.Labels["vcluster.loft.sh/namespace"] = "a" },
		"an untranslated name":    func(i *networkingv1.Ingress) { i.Name = "shop" },
	} {
		object := ingress("alias-x-b-x-dev:80")
		edit(object)
		if Read(object) != nil {
			t.Errorf("%s: read as a route", name)
		}
	}
	dotted := ingress()
	dotted.Name, dotted.Annotations["vcluster.loft.sh/object-name"] = "shop.example-x-b-x-dev", "shop.example"
	if Read(dotted) == nil {
		t.Error("a name with a dot is not read")
	}
}

func TestGatewayBackends(t *testing.T) {
	const spec = `
spec:
  rules:
    - backendRefs:
        - {name: alias-x-b-x-dev, port: 80, filters: [{requestMirror: {backendRef: {name: alias-x-b-x-dev, port: 80}}}]}
        - {name: alias-x-b-x-dev, port: 80, namespace: team, kind: Service, group: ""}
        - {name: alias-x-b-x-dev, port: 80, namespace: other}
        - {name: alias-x-b-x-dev, port: 80, group: example.org}
        - {name: alias-x-b-x-dev, port: 80, kind: Bucket}
      filters:
        - requestMirror: {backendRef: {name: alias-x-b-x-dev, port: 80}}
        - externalAuth: {backendRef: {name: alias-x-b-x-dev, port: 80}}
`
	const backendRefs = "backendRefs/0 backendRefs/0/filters/0/requestMirror/backendRef backendRefs/1"
	for _, test := range []struct {
		kind            Kind
		preserveMirrors string
		want            string
	}{
		{HTTPRoute, "", backendRefs + " filters/0/requestMirror/backendRef filters/1/externalAuth/backendRef"},
		{HTTPRoute, "true", backendRefs + " filters/1/externalAuth/backendRef"},
		{TLSRoute, "", "backendRefs/0 backendRefs/1"},
	} {
		object, meta := test.kind.New(), copyOf("shop.b.dev")
		if err := yaml.Unmarshal([]byte(spec), object); err != nil {
			t.Fatal(err)
		}
		meta.Annotations["vcluster.loft.sh/preserve-request-mirror-filters"] = test.preserveMirrors
		object.SetNamespace(meta.Namespace)
		object.SetName(meta.Name)
		object.SetLabels(meta.Labels)
		object.SetAnnotations(meta.Annotations)
		var rewritten []string
		for _, d := range newPlanner().Plan(Read(object)).Decisions {
			if d.Wanted.Service == "web-x-a-x-dev" {
				rewritten = append(rewritten, strings.TrimPrefix(d.Pointer, "/spec/rules/0/"))
			}
		}
		if got := strings.Join(rewritten, " "); got != test.want {
			t.Errorf("%s, preserving mirrors %q:\n got %s\nwant %s", test.kind, test.preserveMirrors, got, test.want)
		}
	}
}

func TestARouteIsNeverPushedPastTheLimitOnAnnotations(t *testing.T) {
	planner, object := newPlanner(), ingress("alias-x-b-x-dev:80")
	used := len(Annotation) + len(planner.Plan(Read(object)).Record) + len("filler")
	for key, value := range object.Annotations {
		used += len(key) + len(value)
	}
	for extra, want := range []Verdict{Rewritten, NoRoom} {
		object.Annotations["filler"] = strings.Repeat("x", 256<<10-used+extra)
		if p := planner.Plan(Read(object)); p.Decisions[0].Verdict != want || p.Settled != (want == NoRoom) {
			t.Errorf("%d bytes over: got %q, want %q", extra, p.Decisions[0].Verdict, want)
		}
	}
}

func TestWhoseBackendsAWriteHolds(t *testing.T) {
	planner := newPlanner()
	written := Read(ingress("alias-x-b-x-dev:front", "own-x-b-x-dev:80"))
	stored := applied(written, planner.Plan(written))
	with := func(record string, backends ...string) *Route {
		route := Read(ingress(backends...))
		route.Record = record
		return route
	}
	const (
		aliased = "[alias-x-b-x-dev:front own-x-b-x-dev:80]"
		direct  = "[web-x-a-x-dev:80 own-x-b-x-dev:80]"
		syncer  = "system:serviceaccount:team:vc-dev"
	)
	for _, test := range []struct {
		name  string
		write Write
		want  string
	}{
		{"a controller writes back what it read", Write{stored, stored, "traefik"}, aliased},
		{"the syncer writes its backends again", Write{with(stored.Record, "alias-x-b-x-dev:front", "own-x-b-x-dev:80"), stored, "custom"}, aliased},
		{"the syncer writes what we had made of them", Write{stored, stored, syncer}, direct},
		{"another vCluster's syncer is anyone", Write{stored, stored, "system:serviceaccount:team:vc-prod"}, aliased},
		{"the tenant removes the record", Write{with("", "web-x-a-x-dev:80", "own-x-b-x-dev:80"), stored, "custom"}, direct},
		{"the tenant replays a record", Write{stored, with("", "web-x-a-x-dev:80", "own-x-b-x-dev:80"), "custom"}, direct},
		{"a new route brings a record", Write{stored, nil, "custom"}, direct},
		{
			"one backend is as we left it and the other is not",
			Write{with(stored.Record, "web-x-a-x-dev:80", "chain-x-b-x-dev:80"), stored, "custom"}, "[web-x-a-x-dev:80 chain-x-b-x-dev:80]",
		},
	} {
		var got []Target
		for _, d := range planner.Admit(test.write).Decisions {
			got = append(got, d.Written)
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%s: vCluster is taken to have written %s, want %s", test.name, got, test.want)
		}
	}
}

func TestAnIndexThatIsBehindDecidesNothing(t *testing.T) {
	written := Read(ingress("alias-x-b-x-dev:front"))
	stored := applied(written, newPlanner().Plan(written))
	behind := New(&index.Index{}, Config{HostDomain: "cluster.local."})
	for _, test := range []struct {
		write        Write
		want, record string
	}{
		{Write{Route: written, Stored: stored}, "[web-x-a-x-dev:80]", stored.Record},
		{Write{Route: stored, Stored: stored}, "[web-x-a-x-dev:80]", stored.Record},
		{Write{Route: written}, "[alias-x-b-x-dev:front]", ""},
		{Write{Route: Read(ingress("chain-x-b-x-dev:80")), Stored: stored}, "[chain-x-b-x-dev:80]", ""},
	} {
		if got, record := behind.Hold(test.write); fmt.Sprint(got) != test.want || record != test.record {
			t.Errorf("got %s and the record %q, want %s and %q", got, record, test.want, test.record)
		}
	}
}

// A record can be stored by the tenant while the webhook is down, with a digest that fits.
func FuzzARecordLeadsOnlyToTheTenantsOwnNames(f *testing.F) {
	for _, alias := range []string{
		"b/alias", "b/taken", "b/neighbour", "b/round", "b/gone", "b/1st", "a/web", "team/billing", "default/kubernetes", "b-x-c/shared", "billing", "b/", "",
	} {
		for _, port := range []string{"", "front", "not a port"} {
			f.Add(alias, port, int32(0), 0)
		}
	}
	for _, number := range []int32{-1, 0, 8000, 65536} {
		f.Add("b/own", "", number, 0)
		f.Add("b/own", "front", number, 0)
	}
	f.Add("b/alias", "", int32(0), -1)
	f.Add("b/alias", "", int32(0), 1)
	planner := newPlanner()
	f.Fuzz(func(t *testing.T, alias, port string, number int32, backend int) {
		route := Read(ingress("own-x-b-x-dev:80"))
		route.Record = fmt.Sprintf(`{"aliases":[{"name":%q,"port":%q,"number":%d,"backends":[%d]}],"digest":%q}`,
			alias, port, number, backend, digest(route.Backends))
		p := planner.Plan(route)
		wanted := p.Wanted()[0]
		holder := planner.index.Service(kubename.Ref{Namespace: "team", Name: wanted.Service})
		switch {
		case holder != nil && (holder.Origin == nil || holder.Origin.VCluster.Name != "dev"):
			t.Errorf("it leads to %s, which is not dev's", wanted)
		case holder == nil && len(wanted.Service) < kubename.MaxLabel && !strings.HasSuffix(wanted.Service, "-x-b-x-dev"):
			t.Errorf("it leads to %s, which the tenant could not have named", wanted)
		case wanted.Service[0] <= '9' || strings.Contains(wanted.PortName, " "),
			wanted.Port < 0, wanted.Port > 65535, (wanted.Port == 0) == (wanted.PortName == ""):
			t.Errorf("the API server would refuse %s", wanted)
		case !planner.Plan(applied(route, p)).Settled:
			t.Errorf("%s does not settle", wanted)
		}
	})
}

func TestWhatAPolicyLeavesAsWritten(t *testing.T) {
	some := labels.SelectorFromSet(labels.Set{"routes": "on"})
	for _, test := range []struct {
		policy  Policy
		written string
		want    Verdict
	}{
		{Policy{CrossNamespace: true}, "ungranted-x-b-x-dev:80", Rewritten},
		{Policy{CrossNamespace: true}, "return-x-b-x-dev:80", Rewritten},
		{Policy{CrossNamespace: true}, "login-x-b-x-dev:80", Authenticates},
		{Policy{CrossNamespace: true}, "inner-x-b-x-dev:80", Nested},
		{Policy{Kinds: []Kind{Ingress}}, "alias-x-b-x-dev:80", Rewritten},
		{Policy{Kinds: []Kind{HTTPRoute}}, "alias-x-b-x-dev:80", KindLeftOut},
		{Policy{Kinds: []Kind{HTTPRoute}}, "own-x-b-x-dev:80", NoAlias},
		{Policy{NamespaceSelector: some}, "alias-x-b-x-dev:80", NamespaceLeftOut},
	} {
		p := plannerWith(test.policy).Plan(Read(ingress(test.written)))
		if got := p.Decisions[0].Verdict; got != test.want || p.Settled != (test.want != Rewritten) {
			t.Errorf("%+v, %s: got %q, settled %t; want %q", test.policy, test.written, got, p.Settled, test.want)
		}
	}
}

func TestARewrittenRouteUnderANewPolicy(t *testing.T) {
	written := Read(ingress("ungranted-x-b-x-dev:80"))
	stored := applied(written, plannerWith(Policy{CrossNamespace: true}).Plan(written))
	if p := plannerWith(Policy{Kinds: []Kind{TLSRoute}}).Plan(stored); !p.Settled || p.Record != stored.Record {
		t.Errorf("a route that is left out would become %s, with the record %q", p.Wanted(), p.Record)
	}
	if p := newPlanner().Plan(stored); fmt.Sprint(p.Wanted()) != "[ungranted-x-b-x-dev:80]" || p.Record != "" {
		t.Errorf("a route that may no longer cross would become %s, with the record %q", p.Wanted(), p.Record)
	}
}

func TestABackendThatAnAnnotationNamesStaysAsWritten(t *testing.T) {
	for key, want := range map[string]Verdict{
		"alb.ingress.kubernetes.io/conditions.alias-x-b-x-dev": NamedByRule,
		"alb.ingress.kubernetes.io/conditions.alias":           NamedByRule,
		"alb.ingress.kubernetes.io/conditions.own-x-b-x-dev":   Rewritten,
		"example.com/alias":       Rewritten,
		"example.alias/something": Rewritten,
	} {
		object := ingress("alias-x-b-x-dev:80")
		object.Annotations[key] = "[]"
		if got := newPlanner().Plan(Read(object)).Decisions[0].Verdict; got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestARecordOfAnotherNamespacesAliasNeverMovesARoute(t *testing.T) {
	crossing := plannerWith(Policy{CrossNamespace: true})
	for _, test := range []struct {
		planner           *Planner
		recorded, backend string
		settled           bool
	}{
		{newPlanner(), "a/admin", "own-x-b-x-dev", false},
		{newPlanner(), "a/back", "db-x-b-x-dev", false},
		{newPlanner(), "a/back", "own-x-b-x-dev", false}, // own has no grant for a
		{crossing, "a/back", "own-x-b-x-dev", true},
	} {
		route := Read(ingress(test.backend + ":80"))
		route.Kind = HTTPRoute
		route.Record = fmt.Sprintf(`{"aliases":[{"name":%q,"backends":[0]}],"digest":%q}`, test.recorded, digest(route.Backends))
		if p := test.planner.Plan(route); p.Wanted()[0].Service != test.backend || p.Settled != test.settled {
			t.Errorf("%+v: it leads to %s, settled %t", test, p.Wanted(), p.Settled)
		}
	}
}

func TestARoutePastTheLimitIsAsVClusterWroteIt(t *testing.T) {
	planner := newPlanner()
	withBackends := func(count int) *Route { return Read(ingress(slices.Repeat([]string{"alias-x-b-x-dev:80"}, count)...)) }
	if p := planner.Plan(withBackends(MaxBackends)); p.TooLarge || p.Decisions[MaxBackends-1].Verdict != Rewritten {
		t.Errorf("at the limit, the last backend is left: %s", p.Decisions[MaxBackends-1].Verdict)
	}
	route := withBackends(MaxBackends + 1)
	if p := planner.Plan(route); !p.TooLarge || !p.Settled || p.Decisions[0].Verdict != TooLarge || len(p.Depends) > 0 {
		t.Errorf("past the limit, got %q, settled %t, with %d dependencies", p.Decisions[0].Verdict, p.Settled, len(p.Depends))
	}

	// An earlier release had no limit.
	earlier := planner.decide(route, route.targets())
	earlier.Record = encodeRecord(earlier.Decisions)
	if p := planner.Plan(applied(route, earlier)); p.Settled || p.Record != "" || !slices.Equal(p.Wanted(), route.targets()) {
		t.Errorf("one that was rewritten is not put back: settled %t, first backend %s", p.Settled, p.Wanted()[0])
	}
	reason := string(TooLarge)
	if !strings.Contains(reason, strconv.Itoa(MaxBackends)) {
		t.Errorf("%q does not name the limit", reason)
	}
}

func TestThePolicyIsReadFromAllOfTheArguments(t *testing.T) {
	args := "--service ns/hook --kinds=Ingress,TLSRoute --lameduck=5s --namespace-selector team=a --cross-namespace=true"
	policy, err := ReadPolicy(strings.Fields(args))
	if got := fmt.Sprint(policy); err != nil || got != "{[Ingress TLSRoute] team=a true}" {
		t.Errorf("got %s and %v", got, err)
	}
}
