package snapshot

import (
	"cmp"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Route is an Ingress or a Gateway route, and where it sends its traffic.
type Route struct {
	Kind   plan.Kind
	Object plan.Object
	// Virtual is zero for one that was written on the host, and Host for one that vCluster has not synced.
	Virtual, Host kubename.Ref
	Backends      []Backend
	// TooLarge says that it is past route-webhook's limit, and so stays as vCluster wrote it.
	TooLarge bool
}

// Backend is one place where a route names a Service.
type Backend struct {
	// Field is its JSON pointer in the route.
	Field string `json:"field"`
	// Service is the one that the route's author named.
	Service string `json:"service"`
	Port    string `json:"port"`
	// Chain has each alias, and the Service at the end if there is one.
	Chain []Link `json:"chain,omitempty"`
	// LeadsTo is the host Service and port that the route names now.
	LeadsTo string `json:"leadsTo,omitempty"`
	Served  bool   `json:"served"`
	Why     string `json:"why"`
	// Grants are the commands that allow a chain into another namespace.
	Grants []string `json:"grants,omitempty"`

	Decision plan.Decision `json:"-"`
	// Replica is set if the backend is, or leads to, one that has no twin.
	Replica *index.Service `json:"-"`
	// Resolves is set for an alias whose target, resolved on the host as it is written, is the right Service.
	Resolves bool `json:"-"`
}

// IsAlias reports whether the route's author named one.
func (b Backend) IsAlias() bool { return b.Decision.Service != nil && b.Decision.Service.IsAlias() }

// Link is one Service of a backend's chain.
type Link struct {
	Service string `json:"service"`
	Target  string `json:"target,omitempty"`
}

// Router reads routes as route-webhook does or, before it is installed, as it will.
type Router struct {
	*Snapshot
	// Webhook is nil if none was found.
	Webhook *Workload

	// webhookErr says why route-webhook could not be looked for.
	webhookErr error
	planner    *plan.Planner
	// replicas are by the name that their twins would have.
	replicas map[string]*index.Service
}

// Router returns a Router with the settings of the route-webhook that serves the vCluster.
func (s *Snapshot) Router() *Router {
	webhooks, err := s.Host.Workloads(RouteWebhook)
	r := &Router{Snapshot: s, webhookErr: err, replicas: map[string]*index.Service{}}
	config := plan.Config{HostDomain: s.Host.Settings.Domain(), VirtualDomains: s.VirtualSettings().Domains()}
	// Several releases may share the host's namespaces out between them.
	for _, webhook := range webhooks {
		// With a wrong flag it does not start, which doctor reports.
		policy, _ := plan.ReadPolicy(webhook.Container().Args)
		if r.Webhook == nil || s.selects(policy, s.VCluster.Namespace) && !s.selects(config.Policy, s.VCluster.Namespace) {
			r.Webhook, config.Policy, config.VirtualDomains = &webhook, policy, webhook.VirtualDomains()
		}
	}
	config.Selected = func(namespace string) bool { return s.selects(config.Policy, namespace) }
	r.planner = plan.New(s.Host.Index, config)
	if s.Inside != nil {
		for service := range s.Inside.Index.Services() {
			if s.IsUnsynced(service) {
				r.replicas[s.VCluster.ObjectName(service.Ref)] = service
			}
		}
	}
	return r
}

func (s *Snapshot) selects(policy plan.Policy, hostNamespace string) bool {
	namespace := s.Host.Namespaces[hostNamespace]
	return policy.NamespaceSelector == nil || namespace != nil && policy.NamespaceSelector.Matches(labels.Set(namespace.Labels))
}

func (c *Cluster) readRoutes(kind plan.Kind, namespace string) ([]plan.Object, error) {
	list, err := c.routes[kind].List(namespace, "")
	var routes []plan.Object
	for _, item := range list {
		route := kind.New()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, route); err != nil {
			return nil, fmt.Errorf("cannot read the %s %s: %w", kind, kubename.Of(item), err)
		}
		routes = append(routes, route)
	}
	return routes, err
}

// OnHost returns the routes of a kind in the vCluster's host namespace, but for another vCluster's.
func (r *Router) OnHost(kind plan.Kind) ([]Route, error) {
	objects, err := r.Host.readRoutes(kind, r.VCluster.Namespace)
	var routes []Route
	for _, object := range objects {
		route := Route{Kind: kind, Object: object, Host: kubename.Of(object)}
		read := plan.Read(object)
		if read == nil {
			read = r.unmarked(route, plan.Backends(object))
		}
		if read.Origin.VCluster == r.VCluster {
			route.Virtual = read.Origin.Virtual
			routes = append(routes, r.follow(route, read))
		}
	}
	return routes, err
}

// Unsynced returns the routes of a virtual namespace, or of all, that are not among those on the host.
func (r *Router) Unsynced(kind plan.Kind, namespace string, onHost []Route) ([]Route, error) {
	synced := map[kubename.Ref]bool{}
	for _, route := range onHost {
		synced[route.Virtual] = true
	}
	objects, err := r.Inside.readRoutes(kind, namespace)
	var routes []Route
	for _, object := range objects {
		route := Route{Kind: kind, Object: object, Virtual: kubename.Of(object)}
		if synced[route.Virtual] {
			continue
		}
		translated := plan.Backends(object)
		for i, backend := range translated {
			translated[i].Service = r.VCluster.ObjectName(kubename.Ref{Namespace: route.Virtual.Namespace, Name: backend.Service})
		}
		route = r.follow(route, r.unmarked(route, translated))
		for i, written := range plan.Backends(object) {
			route.Backends[i].Service = route.Virtual.Namespace + "/" + written.Service
		}
		routes = append(routes, route)
	}
	return routes, err
}

// unmarked lets the planner read a route that is not vCluster's copy of one.
func (r *Router) unmarked(route Route, backends []plan.Backend) *plan.Route {
	ref, origin := kubename.Ref{Namespace: r.VCluster.Namespace}, vcluster.Origin{VCluster: r.VCluster, Virtual: route.Virtual}
	return &plan.Route{Ref: ref, Kind: route.Kind, Origin: origin, Backends: backends}
}

// Controller returns the controller of an Ingress's class, in lower case. If the host has no such
// class, or with an error, it returns the class's name, which often tells as much.
func (r *Router) Controller(route Route) (string, error) {
	ingress, ok := route.Object.(*networkingv1.Ingress)
	if !ok {
		return "", nil
	}
	name := ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"])
	classes, err := r.Host.ingressClasses.List("", "")
	for _, class := range classes {
		if class.Name == name || name == "" && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			return strings.ToLower(class.Spec.Controller), nil
		}
	}
	return strings.ToLower(name), err
}

// followsAliases reports whether a route's controller is taken to resolve an alias's target. Of the
// common ones only nginx does so by default. Whoever writes an Ingress on the host knows theirs.
func (r *Router) followsAliases(route Route) bool {
	if route.Virtual.Name == "" {
		return route.Kind == plan.Ingress
	}
	controller, _ := r.Controller(route) // doctor reports a failure to read the classes.
	return strings.Contains(controller, "nginx")
}

func (r *Router) follow(route Route, read *plan.Route) Route {
	planned := r.planner.Plan(read)
	route.TooLarge = planned.TooLarge
	for _, d := range planned.Decisions {
		_, port, _ := strings.Cut(d.Written.String(), ":")
		b := Backend{Field: d.Pointer, Service: d.Written.Service, Port: port, Decision: d}
		if route.TooLarge {
			// route-webhook looks none of them up, but the ones that are no alias work without it.
			b.Decision.Service = r.Host.Index.Service(kubename.Ref{Namespace: read.Namespace, Name: d.Written.Service})
		}
		if b.Decision.Service == nil {
			b.Replica = r.replicas[d.Written.Service]
		}
		if named := cmp.Or(b.Decision.Service, b.Replica); named != nil {
			b.Service = VirtualName(named)
		}
		if b.IsAlias() && !route.TooLarge {
			b.Chain, b.Replica = r.chainOf(d)
			b.Resolves = r.resolvesAsWritten(d.Service)
		}
		if route.Host.Name != "" {
			b.LeadsTo = route.Host.Namespace + "/" + d.Current.String()
		}
		b.Served, b.Why = r.judge(route, b)
		for _, grant := range d.MissingGrants() {
			b.Grants = append(b.Grants, r.kubectlInside()+" "+grant.Arguments())
		}
		route.Backends = append(route.Backends, b)
	}
	return route
}

func (r *Router) kubectlInside() string {
	if r.Inside == nil {
		return r.kubectlByConnect()
	}
	return r.Inside.Kubectl
}

// VirtualName is a Service's name as its owner knows it.
func VirtualName(service *index.Service) string {
	if service.Origin != nil {
		return service.Origin.Virtual.String()
	}
	return service.String()
}

// chainOf also returns the replica that the chain ends at, if only the inside has it.
func (r *Router) chainOf(d plan.Decision) (chain []Link, replica *index.Service) {
	for _, alias := range d.Chain.Aliases {
		chain = append(chain, Link{VirtualName(alias), ExternalName(alias)})
	}
	if d.Chain.Service == nil && r.Inside != nil {
		if end := r.Inside.Resolver.Follow(d.Service.Origin.Virtual).Service; r.IsUnsynced(end) {
			replica = end
		}
	}
	if end := cmp.Or(d.Chain.Service, replica); end != nil {
		chain = append(chain, Link{Service: VirtualName(end)})
	}
	return chain, replica
}

func (r *Router) resolvesAsWritten(alias *index.Service) bool {
	meant, reached := r.TargetOnHost(alias, r.Host.Settings.Config), r.AsControllerReads(alias, r.Host.Settings.Config)
	if meant.Reason == resolve.ReasonOutside || meant.Reason == resolve.ReasonAddress {
		return true
	}
	return reached != nil && (reached == meant.Service || meant.Service == nil && reached.Origin == nil)
}

func (r *Router) judge(route Route, b Backend) (served bool, why string) {
	d, synced := b.Decision, route.Host.Name != ""
	asWritten := synced && d.Current == d.Written
	switch {
	case asWritten && d.Service != nil && !b.IsAlias():
		return true, "it is no alias, so the route stays as vCluster wrote it"
	case synced && d.Served():
		return true, "route-webhook has put the end of the alias's chain in its place"
	case asWritten && b.Resolves && r.followsAliases(route):
		return true, "the controller is taken to resolve the alias's target itself, and that works on the host"
	case b.Replica != nil:
		return false, "the replica " + b.Replica.String() + " is not routable, so the host has no Service for it"
	case !synced && d.Verdict != plan.NoService:
		return false, "the host has no copy of the route"
	case d.Current != d.Written && d.Current != d.Wanted && (d.Verdict == plan.Rewritten || !b.IsAlias()):
		return false, fmt.Sprintf("route-webhook has not followed a change: it should name %s", d.Wanted)
	case b.IsAlias() && route.Virtual.Name == "":
		return false, "it is an alias, and route-webhook serves only the routes that vCluster syncs"
	case d.Verdict != plan.Rewritten:
		return false, string(d.Verdict)
	case r.Webhook == nil && r.webhookErr == nil:
		return false, "it is an alias, which most controllers refuse, and route-webhook is not installed"
	default:
		return false, "it is an alias, which most controllers refuse, and route-webhook has not replaced it"
	}
}
