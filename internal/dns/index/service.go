package index

import (
	"net/netip"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	// GrantAnnotation lists the namespaces whose aliases may bring a Service traffic from outside its vCluster.
	GrantAnnotation = "vclusterdns/allow-aliases-from"
	// MaxGrant is the length of its longest value. A longer one grants nothing.
	MaxGrant = 4096
)

// Service is what DNS needs of a Service. It does not change once it is in an Index.
type Service struct {
	kubename.Ref
	// Addrs are the ClusterIPs. A headless Service and an alias have none.
	Addrs []netip.Addr
	// Ports are not in the order of the spec.
	Ports []Port
	// Target is an alias's externalName, with a dot at the end. Other Services have none.
	Target string
	// Origin is set on the host, for a twin.
	Origin *vcluster.Origin
	// rules is nil if they are zero, as they are for nearly every Service.
	rules *Rules
	// HostLabel is set inside, for a Service that vCluster syncs: the first label of its translated name.
	HostLabel string
	// Age decides between virtual Services that translate alike: the older has the twin.
	Age Age
	// Absolute says that the externalName itself ended in a dot.
	Absolute bool
	// Mapped says that a twin has kept its name, in a namespace that its vCluster syncs.
	Mapped bool
	// Selectorless says that a twin has no selector, so that its tenant may write its slices.
	Selectorless bool

	epoch uint32 // Only the writer uses it.
}

// Rules are what a twin's metadata says about traffic that comes from outside its vCluster.
type Rules struct {
	// Grant is the value of GrantAnnotation.
	Grant string
	// Authenticates says that an alias asks the AWS load balancer to sign its clients in.
	Authenticates bool
	// Nested says that an alias is itself a twin, of a vCluster inside this one, whose Services its target means.
	Nested bool
}

// SetRules is for a Service that is in no Index yet.
func (s *Service) SetRules(rules Rules) {
	s.rules = nil
	if rules != (Rules{}) {
		s.rules = new(rules)
	}
}

// Rules are zero for a Service that is no twin.
func (s *Service) Rules() Rules {
	if s.rules == nil {
		return Rules{}
	}
	return *s.rules
}

// Age orders Services by creation.
type Age struct {
	// Created is the creation time in Unix seconds.
	Created uint32
	// Revision is the lower half of the first resource version seen, to order Services made in the same second.
	Revision uint32
}

func (a Age) before(b Age) bool {
	return a.Created < b.Created || a.Created == b.Created && int32(a.Revision-b.Revision) < 0
}

// IsAlias reports whether the Service is of type ExternalName.
func (s *Service) IsAlias() bool { return s.Target != "" }

// IsHeadless reports whether the Service's name answers with its endpoints.
func (s *Service) IsHeadless() bool { return len(s.Addrs) == 0 && !s.IsAlias() }

// Names returns the names that a lookup may have found the Service by: its own and, for a twin
// that has kept its virtual name, the translated one.
func (s *Service) Names() []kubename.Ref {
	if s.Origin == nil {
		return []kubename.Ref{s.Ref}
	}
	return slices.Compact([]kubename.Ref{s.Ref, s.Origin.VCluster.HostService(s.Origin.Virtual)})
}

func (s *Service) equal(o *Service) bool {
	return s.Target == o.Target && s.Absolute == o.Absolute && slices.Equal(s.Addrs, o.Addrs) && slices.Equal(s.Ports, o.Ports) &&
		samePointee(s.Origin, o.Origin) && s.Mapped == o.Mapped && s.Selectorless == o.Selectorless &&
		s.Rules() == o.Rules() && s.HostLabel == o.HostLabel && s.Age == o.Age
}

func samePointee[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }
