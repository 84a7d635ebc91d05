// Package resolve answers DNS questions from an index. It does no I/O: where an answer needs
// another plugin or server, it says what to ask of whom.
//
// A question is located (node.go), its chain of aliases is walked (walk.go, target.go), and
// the node where that ends gives the records (records.go, zone.go). The two sides
// (inside.go, host.go) differ only in how they read and write a name.
package resolve

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MaxAliases is the most aliases that one chain may have.
const MaxAliases = 16

// Resolver answers for a vCluster, or for a host. It is safe for concurrent use.
type Resolver struct {
	config  Config
	index   *index.Index
	side    side
	domains domains
	// primary is the first forward zone, and hostDomain the domain that host names are written under.
	primary, hostDomain *domain
	watched             map[string]bool
	maps                mappings
	// consulted collects the names that are looked up, in the copy of a Resolver that Follow makes.
	consulted *[]kubename.Ref
}

// side is what differs between the inside of a vCluster and the host.
type side interface {
	// synthesizesIn reports whether this side has names in a namespace besides the index's Services.
	synthesizesIn(namespace string, d *domain) bool
	// synthesize returns the node of such a name, or else n.
	synthesize(n node, ref kubename.Ref) node
	// origin returns the virtual Service that an alias stands for, unless it is the host's own.
	origin(alias *index.Service) (vcluster.Origin, bool)
	// findInVCluster returns the node of a candidate, if it exists in the vCluster.
	findInVCluster(vc vcluster.ID, c candidate, d *domain) (node, bool)
	// findOnHost is tried when no candidate exists in the vCluster.
	findOnHost(vc vcluster.ID, c candidate, d *domain) (node, bool)
	// danglingNode returns the node of a target that does not exist.
	danglingNode(vc vcluster.ID, t *target, d *domain) node
}

// New returns a Resolver. The config's map rules must have passed CheckMaps.
func New(config Config, c *index.Index) *Resolver {
	r := &Resolver{config: config, index: c, watched: map[string]bool{}}
	onHost := config.OnHost()
	for _, zone := range config.Zones {
		d := r.domains.add(zone)
		d.zone, d.host, d.virtual = true, onHost && !d.reverse, !onHost && !d.reverse
		if r.primary == nil && !d.reverse {
			r.primary = d
		}
	}
	for _, namespace := range config.Namespaces {
		r.watched[namespace] = true
	}
	if onHost {
		r.side, r.hostDomain = hostSide{r}, r.primary
		for _, name := range append([]string{DefaultDomain}, config.VirtualDomains...) {
			r.domains.add(name).virtual = true
		}
		return r
	}
	r.side, r.hostDomain = insideSide{r}, r.domains.add(config.hostDomain())
	r.hostDomain.host = true
	r.maps, _ = compileMaps(&r.config)
	return r
}

// Resolve answers a question for a fully qualified name, in any letter case.
func (r *Resolver) Resolve(name string, qtype uint16) Answer {
	w := walk{Resolver: r, qtype: qtype, owner: name}
	w.run()
	return w.answer
}
