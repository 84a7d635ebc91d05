// Package resolve answers DNS questions from an index. It does no I/O: where an answer needs
// another plugin or server, it returns a Lookup that says what to ask of whom.
//
// A question goes through three functions. locate (step.go) says what a name is. follow (chain.go)
// goes from that name through its aliases, and leaves the reading of each target to a side
// (inside.go or host.go). answer (respond.go) turns the chain into records, or into a Lookup.
package resolve

import (
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MaxAliases is the most aliases that one chain may have.
const MaxAliases = 16

// Resolver answers for a vCluster, or for a host. It is safe for concurrent use.
type Resolver struct {
	config Config
	index  *index.Index
	// services is the index too, except while Follow records what is looked up.
	services serviceFinder
	side     side
	domains  domains
	// zones are the forward zones, in the Corefile's order.
	zones []*domain
	// primary is the first of them, and hostDomain the domain of translated names.
	primary, hostDomain *domain
	watched             map[string]bool
	maps                mappings
}

type serviceFinder interface {
	Service(kubename.Ref) *index.Service
	Twin(vcluster.Origin) *index.Service
}

// side is all that differs between a vCluster and its host.
type side interface {
	// isVirtual reports whether a Service is a vCluster's own, or the twin of one.
	isVirtual(*index.Service) bool
	// readTarget returns what a target of the Service at from means. An absolute one ended in a dot.
	readTarget(from Step, name string, absolute bool) Step
	// addsNames reports whether a namespace has names besides those of its Services.
	addsNames(namespace string, d *domain) bool
	// addedName returns the Service behind such a name, which is a step that found no Service.
	addedName(name Step, ref kubename.Ref) (Step, bool)
	// confined reports whether other plugins must not be asked about a target that dangles.
	confined() bool
}

// New returns a Resolver. The config's map rules must have passed CheckMaps.
func New(config Config, c *index.Index) *Resolver {
	r := &Resolver{config: config, index: c, services: c, watched: map[string]bool{}}
	r.addDomains()
	for _, namespace := range config.Namespaces {
		r.watched[namespace] = true
	}
	r.maps, _ = compileMaps(&r.config)
	r.side = newSide(r)
	return r
}

func (r *Resolver) addDomains() {
	onHost := r.config.OnHost()
	for _, name := range r.config.Zones {
		zone := r.domains.add(name)
		zone.zone = true
		if !zone.reverse {
			zone.host, zone.virtual = onHost, !onHost
			r.zones = append(r.zones, zone)
		}
	}
	r.primary = r.zones[0]
	if !onHost {
		r.hostDomain = r.domains.add(r.config.hostDomain())
		r.hostDomain.host = true
		return
	}
	r.hostDomain = r.primary
	for _, name := range append([]string{DefaultDomain}, r.config.VirtualDomains...) {
		r.domains.add(name).virtual = true
	}
}

func newSide(r *Resolver) side {
	if r.config.OnHost() {
		return host{r}
	}
	return inside{r}
}

// query is a question together with the Resolver that answers it.
type query struct {
	*Resolver
	Question
	// explaining says that no server is running, so only the lookups that an answer cannot do
	// without are asked for.
	explaining bool
}

// Resolve returns the Answer to a question or, if memory alone does not give it, a Lookup.
func (r *Resolver) Resolve(question Question) (Answer, *Lookup) {
	q := query{Resolver: r, Question: question}
	c := q.chain()
	answer, lookup := q.respond(c)
	if lookup == nil && answer.Rcode == dns.RcodeSuccess {
		return answer, nil
	}
	return q.orAsWritten(c, answer, lookup)
}

// Explain is Resolve, and also returns the question's name and each name that it leads to.
// The steps of a Loop go round until MaxAliases have been passed. Unlike Resolve, it does not ask
// whether a rewrite rule, a stub zone or the upstream can rescue a chain that is broken.
func (r *Resolver) Explain(name string, qtype uint16) (Answer, *Lookup, []Step) {
	q := query{Resolver: r, Question: Question{Name: name, Type: qtype}, explaining: true}
	c := q.chain()
	answer, lookup := q.respond(c)
	if c.looped() {
		return answer, lookup, c.passed()
	}
	return answer, lookup, c.steps
}

func (q query) chain() chain {
	return q.follow(chain{steps: []Step{q.locate(strings.ToLower(q.Name))}})
}
