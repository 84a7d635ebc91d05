package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Route is an Ingress or a Gateway route, and where it sends its traffic.
type Route struct {
	Kind plan.Kind
	// Virtual is zero for one that was written on the host, and Host for one that vCluster has not synced.
	Virtual, Host kubename.Ref
	// Class is an Ingress's, in lower case.
	Class    string
	Backends []Backend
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

	Decision plan.Decision `json:"-"`
	// Replica is set if the backend is, or leads to, one that has no twin.
	Replica *index.Service `json:"-"`
	// Resolves is set for an alias whose target, resolved on the host as it is written, is the right Service.
	Resolves bool `json:"-"`
}

// Link is one Service of a backend's chain.
type Link struct {
	Service string `json:"service"`
	Target  string `json:"target,omitempty"`
}

// Router reads routes as route-webhook does or, before it is installed, as it will.
type Router struct {
	*Tracer
	// Webhook is nil if none was found. WebhookErr then says why, if it could not be looked for.
	Webhook    *snapshot.Workload
	WebhookErr error

	planner *plan.Planner
	// replicas are by the name that their twins would have.
	replicas map[string]*index.Service
}

// Router returns one that has route-webhook's settings.
func (t *Tracer) Router(ctx context.Context) *Router {
	r := &Router{Tracer: t, replicas: map[string]*index.Service{}}
	domains := slices.DeleteFunc(slices.Clone(t.virtualSettings().Config.Zones), resolve.IsReverse)
	webhooks, err := t.Host.Workloads(ctx, snapshot.RouteWebhook)
	if r.WebhookErr = err; len(webhooks) > 0 {
		r.Webhook, domains = &webhooks[0], webhooks[0].VirtualDomains()
	}
	r.planner = plan.New(t.Host.Index, plan.Config{HostDomain: t.Host.Settings.Domain(), VirtualDomains: domains})
	if t.Inside != nil {
		for service := range t.Inside.Index.Services() {
			if service.HostLabel == "" && t.Host.Index.Twin(vcluster.Origin{VCluster: t.VCluster, Virtual: service.Ref}) == nil {
				r.replicas[t.VCluster.ObjectName(service.Ref)] = service
			}
		}
	}
	return r
}

// OnHost returns the routes of a kind in the vCluster's host namespace, but for another vCluster's.
func (r *Router) OnHost(ctx context.Context, kind plan.Kind) ([]Route, error) {
	objects, err := r.Host.Routes(ctx, kind, r.VCluster.Namespace)
	var routes []Route
	for _, object := range objects {
		read := plan.Read(object)
		if read == nil {
			read = &plan.Route{Ref: kubename.Of(object), Kind: kind, Origin: vcluster.Origin{VCluster: r.VCluster}, Backends: plan.Backends(object)}
		}
		if read.Origin.VCluster == r.VCluster {
			routes = append(routes, r.follow(Route{Kind: kind, Virtual: read.Origin.Virtual, Host: read.Ref, Class: classOf(object)}, read))
		}
	}
	return routes, err
}

// Unsynced follows a route inside that has no copy on the host.
func (r *Router) Unsynced(kind plan.Kind, object plan.Object) Route {
	virtual, backends := kubename.Of(object), plan.Backends(object)
	for i := range backends {
		backends[i].Service = r.VCluster.ObjectName(kubename.Ref{Namespace: virtual.Namespace, Name: backends[i].Service})
	}
	route := r.follow(Route{Kind: kind, Virtual: virtual}, &plan.Route{
		Ref: kubename.Ref{Namespace: r.VCluster.Namespace}, Kind: kind, Origin: vcluster.Origin{VCluster: r.VCluster, Virtual: virtual}, Backends: backends,
	})
	for i, written := range plan.Backends(object) {
		route.Backends[i].Service = virtual.Namespace + "/" + written.Service
	}
	return route
}

func classOf(object plan.Object) string {
	ingress, ok := object.(*networkingv1.Ingress)
	if !ok {
		return ""
	}
	return strings.ToLower(ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"]))
}

// FollowsAliases reports whether the route's controller is taken to resolve an alias's target. Of
// the common ones only nginx does so by default. Whoever writes an Ingress on the host knows theirs.
func (r Route) FollowsAliases() bool {
	return r.Kind == plan.Ingress && (strings.Contains(r.Class, "nginx") || r.Virtual == kubename.Ref{})
}

func (r *Router) follow(route Route, read *plan.Route) Route {
	for _, d := range r.planner.Plan(read).Decisions {
		_, port, _ := strings.Cut(d.Written.String(), ":")
		b := Backend{Field: d.Pointer, Service: d.Written.Service, Port: port, Decision: d}
		if d.Verdict == plan.NoService {
			b.Replica = r.replicas[d.Written.Service]
		} else {
			b.Service = virtualName(d.Service)
		}
		if b.Replica != nil {
			b.Service = b.Replica.String()
		}
		if b.IsAlias() {
			r.followAlias(&b)
		}
		if route.Host.Name != "" {
			b.LeadsTo = route.Host.Namespace + "/" + d.Current.String()
		}
		b.Served, b.Why = r.judge(route, b)
		route.Backends = append(route.Backends, b)
	}
	return route
}

// IsAlias reports whether the route's author named one.
func (b Backend) IsAlias() bool { return b.Decision.Service != nil && b.Decision.Service.IsAlias() }

func virtualName(service *index.Service) string {
	if service.Origin != nil {
		return service.Origin.Virtual.String()
	}
	return service.String()
}

func (r *Router) followAlias(b *Backend) {
	alias, chain := b.Decision.Service, b.Decision.Chain
	for _, link := range chain.Aliases {
		b.Chain = append(b.Chain, Link{virtualName(link), ExternalName(link)})
	}
	if chain.Service != nil {
		b.Chain = append(b.Chain, Link{Service: virtualName(chain.Service)})
	} else if r.Inside != nil {
		if end := r.inside.Follow(alias.Origin.Virtual).Service; end != nil && r.replicas[r.VCluster.ObjectName(end.Ref)] == end {
			b.Replica, b.Chain = end, append(b.Chain, Link{Service: end.String()})
		}
	}
	config := r.Host.Settings.Config
	meant, reached := r.TargetOnHost(alias, config), r.AsControllerReads(alias, config)
	b.Resolves = meant.Reason == resolve.ReasonOutside || meant.Reason == resolve.ReasonAddress ||
		reached != nil && (reached == meant.Service || meant.Service == nil && reached.Origin == nil)
}

func (r *Router) judge(route Route, b Backend) (served bool, why string) {
	d := b.Decision
	switch {
	case route.Host.Name != "" && d.Served() && d.Verdict == plan.NoAlias:
		return true, "it is no alias, so the route stays as vCluster wrote it"
	case route.Host.Name != "" && d.Served():
		return true, "route-webhook has put the end of the alias's chain in its place"
	case route.Host.Name != "" && b.Resolves && route.FollowsAliases() && d.Current == d.Written:
		return true, "the controller is taken to resolve the alias's target itself, and that works on the host"
	case b.Replica != nil:
		return false, "the replica " + b.Replica.String() + " is not routable, so the host has no Service for it"
	case route.Host.Name == "" && d.Verdict != plan.NoService:
		return false, "the host has no copy of the route"
	case d.Current != d.Written && d.Current != d.Wanted:
		return false, fmt.Sprintf("route-webhook has not followed a change: it should name %s", d.Wanted)
	case b.IsAlias() && route.Virtual.Name == "":
		return false, "it is an alias, and route-webhook serves only the routes that vCluster syncs"
	case d.Verdict != plan.Rewritten:
		return false, string(d.Verdict)
	case r.Webhook == nil && r.WebhookErr == nil:
		return false, "it is an alias, which most controllers refuse, and route-webhook is not installed"
	default:
		return false, "it is an alias, which most controllers refuse, and route-webhook has not replaced it"
	}
}

// TargetOnHost returns the hop that follows a twin alias, under a config.
func (t *Tracer) TargetOnHost(alias *index.Service, config resolve.Config) resolve.Step {
	config.Namespaces = nil // the snapshot holds them all
	_, _, steps := resolve.New(config, t.Host.Index).Explain(t.Host.Settings.Name(alias.Ref), dns.TypeCNAME)
	return steps[min(1, len(steps)-1)]
}

// AsControllerReads returns the Service that the text of a target leads to, from a host pod in a
// namespace of its own.
func (t *Tracer) AsControllerReads(alias *index.Service, config resolve.Config) *index.Service {
	config.Namespaces = nil
	resolver, names := resolve.New(config, t.Host.Index), []string{alias.Target}
	if domain := t.Host.Settings.Domain(); !alias.Absolute {
		names = append(names, alias.Target+"svc."+domain, alias.Target+domain)
	}
	for _, name := range names {
		if _, _, steps := resolver.Explain(name, dns.TypeCNAME); steps[0].Service != nil {
			return steps[0].Service
		}
	}
	return nil
}
