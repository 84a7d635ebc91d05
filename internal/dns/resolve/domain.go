package resolve

import (
	"cmp"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// domain is a DNS suffix that means something to a Resolver.
type domain struct {
	name string
	svc  string // svc.<name>

	zone    bool // It is one of Config.Zones.
	reverse bool
	virtual bool // Virtual names are read under it.
	host    bool // Translated names are read under it.

	nameServer, mailbox string
}

// IsReverse reports whether a zone holds reverse names.
func IsReverse(zone string) bool { return within(zone, "in-addr.arpa.") || within(zone, "ip6.arpa.") }

// serviceName writes [subdomain.]name.namespace.svc.<domain>.
func (d *domain) serviceName(subdomain string, ref kubename.Ref) string {
	return prefix(subdomain, ref.Name+"."+ref.Namespace+"."+d.svc)
}

// domains is ordered longest first, so the first that fits a name is the closest.
type domains []*domain

// add returns the domain of that name, which it adds if it is new.
func (ds *domains) add(name string) *domain {
	if i := slices.IndexFunc(*ds, func(d *domain) bool { return d.name == name }); i >= 0 {
		return (*ds)[i]
	}
	d := &domain{
		name: name, svc: prefix("svc", name), reverse: IsReverse(name),
		nameServer: prefix("ns.dns", name), mailbox: prefix("hostmaster", name),
	}
	*ds = append(*ds, d)
	slices.SortStableFunc(*ds, func(a, b *domain) int { return cmp.Compare(len(b.name), len(a.name)) })
	return d
}

// closest returns the domain that a name is in, or nil, and the labels before it.
// A domain that is not a zone has only the names under svc.
func (ds domains) closest(name string) (*domain, string) {
	for _, d := range ds {
		if before, ok := cutDomain(name, d.name); ok && (d.zone || within(name, d.svc)) {
			return d, before
		}
	}
	return nil, ""
}

// cutServiceSuffix returns the DOMAIN of a name under svc.DOMAIN, or nil, and the labels before svc.
func (ds domains) cutServiceSuffix(name string) (*domain, string) {
	for _, d := range ds {
		if before, ok := cutDomain(name, d.svc); ok && before != "" && !d.reverse {
			return d, before
		}
	}
	return nil, ""
}
