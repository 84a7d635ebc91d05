// Package plan works out where the backends of a vCluster's Ingress or Gateway route should lead
// on the host, and why. It does no I/O.
package plan

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MaxBackends is the most backends that a route may have and still be rewritten. It bounds the work
// of one review.
const MaxBackends = 1000

// Verdict says what becomes of a backend. With any but Rewritten, it is as vCluster wrote it.
type Verdict string

// The verdicts.
const (
	Rewritten Verdict = "an alias, which leads to a Service of the vCluster"
	NoAlias   Verdict = "not an alias"
	NoService Verdict = "the host has no such Service of this vCluster"
	Dangles   Verdict = "the chain ends at a name that does not exist"
	Loops     Verdict = "the chain loops, or is too long"
	EndsAtPod Verdict = "the chain ends at one pod"
	Leaves    Verdict = "the chain leaves the vCluster"
	Nested    Verdict = "the alias is that of a vCluster inside this one, whose target the host cannot read"
	Elsewhere Verdict = "the Service at the end of the chain is in another host namespace"
	LacksPort Verdict = "the Service at the end of the chain has no such TCP port"
	Pinned    Verdict = "the route tells vCluster to keep the host's mirror filters, so a rewritten one would be doubled"
	NoRoom    Verdict = "the route's annotations leave no room for ours"
	TooLarge  Verdict = "the route has more than 1000 backends, which is route-webhook's limit"

	LacksGrant    Verdict = "the chain leads into another namespace, and a Service there has not granted that"
	NamedByRule   Verdict = "an annotation of the Ingress ends in the backend's name, and a rewrite would shed that access rule"
	Authenticates Verdict = "the alias has auth- annotations for the AWS controller, and a rewrite would shed that access rule"

	KindLeftOut      Verdict = "routes.kinds leaves out this kind of route"
	NamespaceLeftOut Verdict = "routes.namespaceSelector leaves out the route's host namespace"
)

// Decision is the plan for one backend.
type Decision struct {
	// Pointer is that of the Backend.
	Pointer string
	// Written is what vCluster wrote, Current what the route has, and Wanted what it should have.
	Written, Current, Wanted Target
	Verdict                  Verdict
	// Service is the one that vCluster wrote, unless the verdict is NoService or TooLarge.
	Service *index.Service
	// Chain is set if Service is an alias.
	Chain resolve.Chain
}

// Served reports whether the route now names a Service that any controller can send traffic to.
func (d *Decision) Served() bool {
	return (d.Verdict == Rewritten || d.Verdict == NoAlias) && d.Current == d.Wanted
}

// MissingGrants are those for want of which the backend stays as it was written.
func (d *Decision) MissingGrants() []resolve.MissingGrant {
	if d.Verdict != LacksGrant {
		return nil
	}
	return d.Chain.MissingGrants()
}

// Plan is what a route should be.
type Plan struct {
	// Decisions are in the order of Route.Backends.
	Decisions []Decision
	// Record is the value for Annotation, or "" for none.
	Record string
	// Settled says that the route is so already.
	Settled bool
	// TooLarge says that the route has more than MaxBackends, so that none of them was looked up.
	TooLarge bool
	// Depends names the host Services, present or not, whose change can change the plan.
	Depends []kubename.Ref
}

// Wanted lists the backends that the route should have.
func (p *Plan) Wanted() []Target {
	targets := make([]Target, len(p.Decisions))
	for i := range p.Decisions {
		targets[i] = p.Decisions[i].Wanted
	}
	return targets
}

// Config is what a Planner needs besides the host's Services.
type Config struct {
	// HostDomain and the vClusters' other domains are in lower case, with a final dot.
	HostDomain     string
	VirtualDomains []string
	Policy         Policy
	// Selected reports whether Policy.NamespaceSelector matches a host namespace. It is not called
	// if there is no selector.
	Selected func(namespace string) bool
}

// Planner plans from an index of the host. It is safe for concurrent use.
type Planner struct {
	config   Config
	index    *index.Index
	resolver *resolve.Resolver
}

// New returns a Planner that reads the index as it is at each call.
func New(host *index.Index, config Config) *Planner {
	resolver := resolve.New(resolve.Config{Zones: []string{config.HostDomain}, VirtualDomains: config.VirtualDomains}, host)
	return &Planner{config: config, index: host, resolver: resolver}
}

// LeftOut returns why the policy keeps route-webhook away from the routes of a kind in a host
// namespace, or "" if it does not.
func (p *Planner) LeftOut(kind Kind, namespace string) Verdict {
	switch policy := p.config.Policy; {
	case !policy.HasKind(kind):
		return KindLeftOut
	case policy.NamespaceSelector != nil && !p.config.Selected(namespace):
		return NamespaceLeftOut
	}
	return ""
}

// Plan plans a stored route.
func (p *Planner) Plan(route *Route) Plan { return p.plan(route, route.Record) }

func (p *Planner) plan(route *Route, record string) Plan {
	if why := p.LeftOut(route.Kind, route.Namespace); why != "" {
		return p.leaveAlone(route, why)
	}
	written := p.written(route, record)
	var plan Plan
	if route.TooLarge() {
		plan = refuse(route, written)
	} else {
		plan = p.decide(route, written)
	}
	plan.Record = encodeRecord(plan.Decisions)
	if plan.Record != "" && len(plan.Record) > route.room {
		plan.Record = ""
		plan.undo(NoRoom)
	}
	plan.Settled = plan.Record == route.Record && slices.Equal(plan.Wanted(), route.targets())
	return plan
}

// leaveAlone plans no change to a route, even to one that was rewritten before it was left out.
func (p *Planner) leaveAlone(route *Route, why Verdict) Plan {
	plan := p.decide(route, route.targets())
	plan.undo(why)
	plan.Record, plan.Settled = route.Record, true
	return plan
}

// undo takes back every rewrite, for a reason that no grant would lift.
func (p *Plan) undo(why Verdict) {
	for i, d := range p.Decisions {
		if d.Verdict == Rewritten || d.Verdict == LacksGrant {
			p.Decisions[i].Verdict, p.Decisions[i].Wanted = why, d.Written
		}
	}
}

// refuse plans a route that is too large.
func refuse(route *Route, written []Target) Plan {
	plan := Plan{TooLarge: true, Decisions: make([]Decision, len(written))}
	for i, backend := range route.Backends {
		plan.Decisions[i] = Decision{
			Pointer: backend.Pointer, Written: written[i], Current: backend.Target, Wanted: written[i], Verdict: TooLarge,
		}
	}
	return plan
}

// decide fills in a plan's Decisions and Depends.
func (p *Planner) decide(route *Route, written []Target) Plan {
	plan := Plan{Decisions: make([]Decision, len(written))}
	// Each name is followed once, so that a change meanwhile cannot split the backends that share it.
	followed := map[string]Decision{}
	for i, backend := range route.Backends {
		d, ok := followed[written[i].Service]
		if !ok {
			host := kubename.Ref{Namespace: route.Namespace, Name: written[i].Service}
			d = p.follow(route, host)
			followed[host.Name] = d
			plan.Depends = append(plan.Depends, host)
			plan.Depends = append(plan.Depends, d.Chain.Consulted...)
		}
		d.Pointer, d.Written, d.Current, d.Wanted = backend.Pointer, written[i], backend.Target, written[i]
		if d.Verdict == Rewritten {
			d.Verdict, d.Wanted = rewrite(d, backend.pinned)
		}
		plan.Decisions[i] = d
	}
	return plan
}

// follow decides as much as the Service's name does.
func (p *Planner) follow(route *Route, host kubename.Ref) Decision {
	vc := route.Origin.VCluster
	service := p.index.Service(host)
	switch {
	case service == nil:
		return Decision{Verdict: NoService}
	case service.Origin == nil && host == vc.HostService(vcluster.APIService()) && !service.IsAlias():
		return Decision{Verdict: NoAlias, Service: service}
	case service.Origin == nil || service.Origin.VCluster != vc:
		return Decision{Verdict: NoService}
	case !service.IsAlias():
		return Decision{Verdict: NoAlias, Service: service}
	}
	chain := p.resolver.Follow(host)
	return Decision{Verdict: p.judge(route, service, chain), Service: service, Chain: chain}
}

// judge says whether a route may be sent from an alias to the end of its chain.
func (p *Planner) judge(route *Route, alias *index.Service, chain resolve.Chain) Verdict {
	switch end := chain.Service; {
	case chain.End == resolve.EndPod:
		return EndsAtPod
	case chain.End == resolve.EndLoop:
		return Loops
	case chain.End == resolve.EndOutside:
		return Leaves
	case chain.End == resolve.EndNested:
		return Nested
	case chain.End != resolve.EndService:
		return Dangles
	case end.Origin == nil || end.Origin.VCluster != route.Origin.VCluster:
		return Leaves
	case end.Namespace != route.Namespace:
		return Elsewhere
	case route.hasRuleFor(alias.Name) || route.hasRuleFor(alias.Origin.Virtual.Name):
		return NamedByRule
	case alias.Rules().Authenticates:
		return Authenticates
	case !p.config.Policy.CrossNamespace && len(chain.MissingGrants()) > 0:
		return LacksGrant
	}
	return Rewritten
}

// rewrite points a backend at the end of its chain, unless its port or its place in the route forbids that.
func rewrite(d Decision, pinned bool) (Verdict, Target) {
	wanted, ok := targetAtEnd(d.Chain, d.Service, d.Written)
	switch {
	case !ok:
		return LacksPort, d.Written
	case pinned:
		return Pinned, d.Written
	}
	return Rewritten, wanted
}
