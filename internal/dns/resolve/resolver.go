// Package resolve answers DNS questions from an index. It does no I/O: where an answer needs
// another plugin or server, it returns a Lookup that says what to ask of whom.
//
// A question goes through three functions. locate (step.go) says what a name is. follow (chain.go)
// goes from that name through its aliases, and leaves the reading of each target to a side
// (inside.go or host.go). answer (respond.go) turns the chain into records, or into a Lookup.
package resolve

import (
	"strings"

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
	// origin returns the virtual Service that a Service is, or is the twin of.
	origin(*index.Service) (vcluster.Origin, bool)
	// readTarget returns what the target of a virtual Service, or of a twin, means.
	readTarget(target) Step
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
}

// Resolve returns the Answer to a question or, if memory alone does not give it, a Lookup.
func (r *Resolver) Resolve(question Question) (Answer, *Lookup) {
	q := query{r, question}
	return q.respond(q.chain())
}

// Explain is Resolve, and also returns the question's name and each name that it leads to.
// The steps of a Loop go round until MaxAliases have been passed.
func (r *Resolver) Explain(name string, qtype uint16) (Answer, *Lookup, []Step) {
	q := query{r, Question{Name: name, Type: qtype}}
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
