package previous

import (
	"net/netip"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// DefaultDomain is the cluster domain that every vCluster serves, and that most hosts do.
const DefaultDomain = "cluster.local."

// Config is what a Resolver knows apart from its index.
// Every DNS name in it is in lower case and ends in a dot.
type Config struct {
	// Zones holds at least one forward zone.
	Zones        []string
	Fallthrough  []string
	TTL          uint32
	InsecurePods bool
	// Overlay leaves to the next plugin whatever stock answers as well as we do.
	Overlay bool
	// ServerAddrs are this server's own addresses, for NS records.
	ServerAddrs []netip.Addr

	// Inside is the vCluster being served. It is zero on the host.
	Inside vcluster.ID
	// LearnInside says that a vCluster is served even while Inside is zero. It has no host names then.
	LearnInside   bool
	HostDomain    string
	ShowHostNames bool
	Maps          []MapRule

	// Namespaces are the host namespaces that the index holds. Empty means all.
	Namespaces []string
	// VirtualDomains are the vClusters' domains besides DefaultDomain.
	VirtualDomains []string
	AllowHost      map[Allowance]bool
	// Expose gives each listed namespace to a vCluster.
	Expose map[string]vcluster.ID
}

// OnHost reports whether the Config is for the host.
func (c *Config) OnHost() bool { return c.Inside == vcluster.ID{} && !c.LearnInside }

func (c *Config) hostDomain() string {
	if c.HostDomain == "" {
		return DefaultDomain
	}
	return c.HostDomain
}

func (c *Config) fallsThrough(name string) bool {
	return slices.ContainsFunc(c.Fallthrough, func(zone string) bool { return within(name, zone) })
}

// UncachedZones lists the names that the cache plugin should leave alone: those that always
// come from memory. Most reverse questions are forwarded, so the reverse zones are not among them.
func (c *Config) UncachedZones() []string {
	if c.Overlay {
		return nil
	}
	var zones []string
	for _, zone := range c.Zones {
		if IsReverse(zone) || c.fallsThrough(zone) {
			continue
		}
		if len(c.Namespaces) == 0 {
			zones = append(zones, zone)
		}
		for _, namespace := range c.Namespaces {
			zones = append(zones, prefix(namespace+".svc", zone))
		}
	}
	if c.Inside != (vcluster.ID{}) && !slices.Contains(c.Zones, c.hostDomain()) {
		zones = append(zones, prefix(c.Inside.Namespace+".svc", c.hostDomain()))
	}
	return zones
}

// Allowance opens a host namespace to the aliases of a vCluster or, if that is zero, of all.
type Allowance struct {
	VCluster  vcluster.ID
	Namespace string
}

// MapRule gives names another meaning inside a vCluster.
// One source field is set, and one target field.
type MapRule struct {
	FromService   kubename.Ref
	FromNamespace string
	// FromHostname may start with "*.".
	FromHostname string

	ToHostService   kubename.Ref
	ToHostNamespace string
	// ToHostname may start with "*." if FromHostname does.
	ToHostname string
	ToAddrs    []netip.Addr

	// Text is the rule as it was written.
	Text string
}

// NeedsHostDNS reports whether the rule's target is on the host.
func (m *MapRule) NeedsHostDNS() bool { return m.ToHostService.Name != "" || m.ToHostNamespace != "" }
