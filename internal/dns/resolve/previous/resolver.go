// Package previous answers DNS questions from an index. It does no I/O: where an answer needs
// another plugin or server, it returns a Lookup that says what to ask of whom.
//
// Start at walk.go. It locates a question's name (node.go), follows its aliases by reading each
// target (target.go, with inside.go or host.go), and takes the records of the node where they
// end (service.go, srv.go, zone.go) or else asks (lookup.go, fromhost.go).
package previous

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// MaxAliases is the most aliases that one chain may have.
const MaxAliases = 16

// Resolver answers for a vCluster, or for a host. It is safe for concurrent use.
type Resolver struct {
	config  Config
	index   *index.Index
	onHost  bool
	domains domains
	// primary is the first forward zone, and hostDomain the domain that host names are written under.
	primary, hostDomain *domain
	// fallingThrough is the first forward zone that fallthrough covers, if any.
	fallingThrough *domain
	watched        map[string]bool
	maps           mappings
	// consulted collects the names that are looked up, in the copy of a Resolver that Follow makes.
	consulted *[]kubename.Ref
}

// New returns a Resolver. The config's map rules must have passed CheckMaps.
func New(config Config, c *index.Index) *Resolver {
	onHost := config.OnHost()
	r := &Resolver{config: config, index: c, onHost: onHost, watched: map[string]bool{}}
	for _, zone := range config.Zones {
		d := r.domains.add(zone)
		d.zone, d.host, d.virtual = true, onHost && !d.reverse, !onHost && !d.reverse
		if r.primary == nil && !d.reverse {
			r.primary = d
		}
		if r.fallingThrough == nil && !d.reverse && config.fallsThrough(d.svc) {
			r.fallingThrough = d
		}
	}
	for _, namespace := range config.Namespaces {
		r.watched[namespace] = true
	}
	if onHost {
		r.hostDomain = r.primary
		for _, name := range append([]string{DefaultDomain}, config.VirtualDomains...) {
			r.domains.add(name).virtual = true
		}
		return r
	}
	r.hostDomain = r.domains.add(config.hostDomain())
	r.hostDomain.host = true
	r.maps, _ = compileMaps(&r.config)
	return r
}

// Resolve returns the Answer to a question or, if memory alone does not give it, a Lookup.
func (r *Resolver) Resolve(q Question) (Answer, *Lookup) {
	w := walk{Resolver: r, qtype: q.Type, size: q.Size, owner: q.Name}
	return w.result(w.resolve())
}

func (w *walk) result(lookup *Lookup) (Answer, *Lookup) {
	if lookup != nil {
		return Answer{}, lookup
	}
	return w.answer, nil
}
