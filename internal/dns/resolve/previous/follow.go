package previous

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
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
)

// String completes "the chain ...".
func (e ChainEnd) String() string {
	return [...]string{
		EndDangling: "leads to no Service", EndService: "ends at a Service", EndPod: "ends at one pod or port",
		EndLoop: "loops, or is too long", EndOutside: "leaves the vCluster's Services", EndNotSynced: "has not been read yet",
	}[e]
}

// Follow walks from a Service of the index to the end of its chain, as a question for its name
// would. On the host it starts and ends only at twins of one vCluster, whatever allow_host says.
func (r *Resolver) Follow(start kubename.Ref) Chain {
	var chain Chain
	confined := *r
	confined.config.AllowHost, confined.config.Expose, confined.consulted = nil, nil, &chain.Consulted
	confined.consult(start)

	w := walk{Resolver: &confined}
	w.locate(&w.node, r.primary.serviceName("", start))
	for w.aliases <= MaxAliases {
		n := w.node
		if n.kind == inService && r.onHost && n.service.Origin == nil {
			chain.End = EndOutside
			return chain
		}
		if !w.step() {
			if chain.End = n.chainEnd(); chain.End == EndService {
				chain.Service = n.service
			}
			return chain
		}
		if n.kind == inService && !slices.Contains(chain.Aliases, n.service) {
			chain.Aliases = append(chain.Aliases, n.service)
		}
	}
	chain.End = EndLoop
	return chain
}

func (n *node) chainEnd() ChainEnd {
	switch {
	case n.kind == inService && n.subdomain == "":
		return EndService
	case n.kind == inService:
		return EndPod
	case n.kind == unsynced:
		return EndNotSynced
	case n.kind == missing && n.reason != ReasonAddress:
		return EndDangling
	}
	return EndOutside
}

// service returns the Service of that name, or nil.
func (r *Resolver) service(ref kubename.Ref) *index.Service {
	if r.consulted != nil {
		r.consult(ref)
	}
	return r.index.Service(ref)
}

func (r *Resolver) consult(ref kubename.Ref) {
	if !slices.Contains(*r.consulted, ref) {
		*r.consulted = append(*r.consulted, ref)
	}
}
