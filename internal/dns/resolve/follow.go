package resolve

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Chain is the way from a Service, through its aliases, to the Service that has the backends.
type Chain struct {
	End ChainEnd
	// Service is where the chain ends, if End is EndService.
	Service *index.Service
	// Aliases are those that were passed, in order.
	Aliases []*index.Service
	// Consulted holds each name that was looked up, found or not. The chain changes only with a
	// Service that has one of them among its Names, or with the slices of such a Service.
	Consulted []kubename.Ref
}

// ChainEnd says what a Chain ends at.
type ChainEnd uint8

// The ends. On the host, a target that names a host Service in full dangles, as it does in DNS.
const (
	EndDangling ChainEnd = iota
	EndService
	EndPod
	EndLoop
	EndOutside
	EndNotSynced
	EndNested
)

// String completes "the chain ...".
func (e ChainEnd) String() string {
	return [...]string{
		EndDangling: "leads to no Service", EndService: "ends at a Service", EndPod: "ends at one pod or port",
		EndLoop: "loops, or is too long", EndOutside: "leaves the vCluster's Services", EndNotSynced: "has not been read yet",
		EndNested: "has an alias of a vCluster inside this one, whose target the host cannot read",
	}[e]
}

// Follow walks from a Service of the index to the end of its chain, as a question for its name
// would. On the host it starts and ends only at twins of one vCluster, whatever allow_host says.
func (r *Resolver) Follow(start kubename.Ref) Chain {
	lookups := &recorder{index: r.index, consulted: []kubename.Ref{start}}
	confined := *r
	confined.config.AllowHost, confined.config.Expose = nil, nil
	confined.services, confined.side = lookups, newSide(&confined)
	c := query{Resolver: &confined, Question: Question{Name: r.primary.serviceName("", start)}}.chain()

	result := Chain{End: EndLoop, Consulted: lookups.consulted}
	for _, step := range c.passed() {
		if r.isHostService(step) {
			result.End = EndOutside
			return result
		}
		if step.kind != inService || slices.Contains(result.Aliases, step.Service) {
			continue
		}
		result.Aliases = append(result.Aliases, step.Service)
		if step.Service.Rules().Nested {
			result.End = EndNested
			return result
		}
	}
	if !c.looped() {
		result.End = r.chainEnd(c.end())
	}
	if result.End == EndService {
		result.Service = c.end().Service
	}
	return result
}

func (r *Resolver) chainEnd(s Step) ChainEnd {
	switch {
	case r.isHostService(s):
		return EndOutside
	case s.kind == inService && s.subdomain == "":
		return EndService
	case s.kind == inService:
		return EndPod
	case s.kind == unsynced:
		return EndNotSynced
	case s.kind == missing && s.Reason != ReasonAddress:
		return EndDangling
	}
	return EndOutside
}

// isHostService reports whether a step is at a Service that belongs to no vCluster.
func (r *Resolver) isHostService(s Step) bool {
	return s.kind == inService && !r.side.isVirtual(s.Service)
}

// recorder is a serviceFinder that notes each name that it is asked for.
type recorder struct {
	index     *index.Index
	consulted []kubename.Ref
}

func (r *recorder) Service(ref kubename.Ref) *index.Service {
	r.note(ref)
	return r.index.Service(ref)
}

func (r *recorder) Twin(origin vcluster.Origin) *index.Service {
	r.note(origin.VCluster.HostService(origin.Virtual))
	return r.index.Twin(origin)
}

func (r *recorder) note(ref kubename.Ref) {
	if !slices.Contains(r.consulted, ref) {
		r.consulted = append(r.consulted, ref)
	}
}
