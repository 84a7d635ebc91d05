package previous

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	maxLabelLength = 63
	maxNameLength  = 254 // with the final dot
)

// cutLast splits off the last label of a name that has no final dot.
func cutLast(name string) (before, label string) {
	for end := len(name); ; {
		dot := strings.LastIndexByte(name[:end], '.')
		if dot < 0 {
			return "", name
		}
		if !escaped(name, dot) {
			return name[:dot], name[dot+1:]
		}
		end = dot
	}
}

// escaped reports whether name[i] is part of a label, as the dot in `a\.b` is.
func escaped(name string, i int) bool {
	before := name[:i]
	return (len(before)-len(strings.TrimRight(before, `\`)))%2 == 1
}

// cutDomain returns the labels of name that come before domain, with no final dot.
func cutDomain(name, domain string) (before string, ok bool) {
	if domain == "." {
		return strings.TrimSuffix(name, "."), true
	}
	before, ok = strings.CutSuffix(name, domain)
	if !ok || before == "" {
		return "", ok
	}
	dot := len(before) - 1
	if before[dot] != '.' || escaped(before, dot) {
		return "", false
	}
	return before[:dot], true
}

func within(name, domain string) bool {
	_, ok := cutDomain(name, domain)
	return ok
}

// prefix puts labels, which may be none, in front of a name.
func prefix(labels, name string) string {
	switch {
	case labels == "":
		return name
	case name == ".":
		return labels + "."
	}
	return labels + "." + name
}

func countLabels(labels string) int {
	count := 0
	for ; labels != ""; count++ {
		labels, _ = cutLast(labels)
	}
	return count
}

// fitsMessage reports whether a name can be put on the wire. The API server does not limit the
// length of an externalName's labels, and a name that we compose can outgrow the whole.
func fitsMessage(name string) bool {
	if len(name) > maxNameLength {
		return false
	}
	for len(name) > maxLabelLength {
		var label string
		if label, name, _ = strings.Cut(name, "."); len(label) > maxLabelLength {
			return false
		}
	}
	return true
}

// domain is a DNS suffix that means something to a Resolver.
type domain struct {
	name string
	svc  string // svc.<name>

	zone    bool // it is one of Config.Zones
	reverse bool
	virtual bool // virtual names are written under it
	host    bool // host names are written under it

	nameServer, mailbox string
}

func newDomain(name string) *domain {
	return &domain{
		name: name, svc: prefix("svc", name),
		reverse:    IsReverse(name),
		nameServer: prefix("ns.dns", name), mailbox: prefix("hostmaster", name),
	}
}

// IsReverse reports whether a zone holds reverse names.
func IsReverse(zone string) bool { return within(zone, "in-addr.arpa.") || within(zone, "ip6.arpa.") }

// serviceName writes [subdomain.]name.namespace.svc.<domain>.
func (d *domain) serviceName(subdomain string, ref kubename.Ref) string {
	if subdomain == "" {
		return ref.Name + "." + ref.Namespace + "." + d.svc
	}
	return subdomain + "." + ref.Name + "." + ref.Namespace + "." + d.svc
}

// domains is ordered longest first, so the first that fits a name is the closest.
type domains []*domain

func (ds *domains) add(name string) *domain {
	for _, d := range *ds {
		if d.name == name {
			return d
		}
	}
	d := newDomain(name)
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

// clusterName is [[[subdomain.]name.]namespace.]kind, the part of a name before a cluster's domain.
type clusterName struct {
	kind string // svc or pod, if the name is well formed
	kubename.Ref
	subdomain string
}

func splitClusterName(labels string) (n clusterName) {
	labels, n.kind = cutLast(labels)
	labels, n.Namespace = cutLast(labels)
	n.subdomain, n.Name = cutLast(labels)
	return n
}
