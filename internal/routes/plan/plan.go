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
	Elsewhere Verdict = "the Service at the end of the chain is in another host namespace"
	LacksPort Verdict = "the Service at the end of the chain has no such TCP port"
	Pinned    Verdict = "the route tells vCluster to keep the host's mirror filters, so a rewritten one would be doubled"
	NoRoom    Verdict = "the route's annotations leave no room for ours"
)

// Decision is the plan for one backend.
type Decision struct {
	// Pointer is that of the Backend.
	Pointer string
	// Written is what vCluster wrote, Current what the route has, and Wanted what it should have.
	Written, Current, Wanted Target
	Verdict                  Verdict
	// Service is the one that vCluster wrote, unless the verdict is NoService.
	Service *index.Service
	// Chain is set if Service is an alias.
	Chain resolve.Chain
}

// Served reports whether the route now names a Service that any controller can send traffic to.
func (d *Decision) Served() bool {
	return (d.Verdict == Rewritten || d.Verdict == NoAlias) && d.Current == d.Wanted
}

// Plan is what a route should be.
type Plan struct {
	// Decisions are in the order of Route.Backends.
	Decisions []Decision
	// Record is the value for Annotation, or "" for none.
	Record string
	// Settled says that the route is so already.
	Settled bool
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

// Planner plans from an index of the host. It is safe for concurrent use.
type Planner struct {
	index    *index.Index
	resolver *resolve.Resolver
}

// New takes the host's domain and the vClusters' other domains, in lower case and with a final dot.
func New(host *index.Index, hostDomain string, virtualDomains []string) *Planner {
	return &Planner{index: host, resolver: resolve.New(resolve.Config{Zones: []string{hostDomain}, VirtualDomains: virtualDomains}, host)}
}

// Plan plans a stored route.
func (p *Planner) Plan(route *Route) Plan { return p.plan(route, route.Record) }

func (p *Planner) plan(route *Route, record string) Plan {
	written := p.written(route, record)
	plan := Plan{Decisions: make([]Decision, len(written))}
	// One look at each name, so that a change meanwhile cannot split the backends that share it.
	followed := map[string]Decision{}
	for i, backend := range route.Backends {
		d, ok := followed[written[i].Service]
		if !ok {
			host := kubename.Ref{Namespace: route.Namespace, Name: written[i].Service}
			d = p.follow(route, host)
			followed[host.Name] = d
			plan.Depends = append(append(plan.Depends, host), d.Chain.Consulted...)
		}
		d.Pointer, d.Written, d.Current, d.Wanted = backend.Pointer, written[i], backend.Target, written[i]
		if d.Verdict == Rewritten {
			d.rewrite(backend.pinned)
		}
		plan.Decisions[i] = d
	}
	if plan.Record = encodeRecord(plan.Decisions); plan.Record != "" && len(plan.Record) > route.room {
		plan.Record = ""
		for i := range plan.Decisions {
			if d := &plan.Decisions[i]; d.Verdict == Rewritten {
				d.Verdict, d.Wanted = NoRoom, d.Written
			}
		}
	}
	plan.Settled = plan.Record == route.Record && !slices.ContainsFunc(plan.Decisions, func(d Decision) bool { return d.Current != d.Wanted })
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
	d := Decision{Service: service, Chain: p.resolver.Follow(host)}
	switch d.Chain.End {
	case resolve.EndService:
		d.Verdict = Rewritten
		if end := d.Chain.Service; end.Origin == nil || end.Origin.VCluster != vc {
			d.Verdict = Leaves
		} else if end.Namespace != route.Namespace {
			d.Verdict = Elsewhere
		}
	case resolve.EndPod:
		d.Verdict = EndsAtPod
	case resolve.EndLoop:
		d.Verdict = Loops
	case resolve.EndOutside:
		d.Verdict = Leaves
	default:
		d.Verdict = Dangles
	}
	return d
}

// rewrite points the backend at the end of its chain, if that has the port.
func (d *Decision) rewrite(pinned bool) {
	end := d.Chain.Service
	wanted := d.Written
	wanted.Service = end.Name
	if port, ok := findPort(d.Service, wanted); ok && wanted.PortName != "" {
		wanted.PortName, wanted.Port = "", port.Number
	}
	if _, ok := findPort(end, wanted); !ok {
		d.Verdict = LacksPort
	} else if pinned {
		d.Verdict = Pinned
	} else {
		d.Wanted = wanted
	}
}

func findPort(service *index.Service, target Target) (index.Port, bool) {
	for _, port := range service.Ports {
		named := target.PortName != "" && port.Name == target.PortName
		if port.Protocol == "tcp" && (named || target.PortName == "" && port.Number == target.Port) {
			return port, true
		}
	}
	return index.Port{}, false
}
