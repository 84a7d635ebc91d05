package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Source says what to read.
type Source struct {
	VCluster vcluster.ID
	// Host is nil for a standalone vCluster. Virtual is nil if there is no way into the vCluster.
	Host, Virtual *Client
	// Corefile and HostCorefile stand in for those in the clusters, if they have a name.
	Corefile, HostCorefile File
	// DropIn says that the vCluster's DNS runs the drop-in image, whatever its name.
	DropIn bool
}

// Side says where a name is asked: inside a vCluster, or on its host.
type Side string

// The sides.
const (
	Inside Side = "inside"
	Host   Side = "host"
)

// Mode is how a vCluster uses its host. Its values are in the JSON output.
type Mode string

// The modes.
const (
	SharedNodes Mode = "shared-nodes"
	// NamespaceSyncing keeps a Service's name on the host, in a namespace of its own.
	NamespaceSyncing Mode = "namespace-syncing"
	// PrivateNodes and Standalone have no twins.
	PrivateNodes Mode = "private-nodes"
	Standalone   Mode = "standalone"
)

// HasTwins reports whether the vCluster copies its Services to a host.
func (m Mode) HasTwins() bool { return m == SharedNodes || m == NamespaceSyncing }

// Snapshot is a host and one of its vClusters at one moment.
type Snapshot struct {
	VCluster vcluster.ID
	Mode     Mode
	// Host is empty for a standalone vCluster, and Inside is nil if there was no way into the vCluster.
	Host, Inside *Cluster
	// FromTwins says that Inside holds only what the twins tell: Services, but no endpoints and no other kind.
	FromTwins bool

	// DNS is the vCluster's CoreDNS. It is nil where Inside is.
	DNS *Server
	// HostDNS is the host's own CoreDNS, and Forwards its blocks that hand on names of the cluster.
	HostDNS  *Server
	Forwards []Forward
}

// ErrInside begins the error for a vCluster whose Services cannot be read.
var ErrInside = errors.New("vCluster")

// Take reads both clusters, with their DNS settings.
func Take(ctx context.Context, source Source) (*Snapshot, error) {
	s := &Snapshot{VCluster: source.VCluster, Mode: Standalone, Host: emptyCluster(), HostDNS: serverOf(File{})}
	if source.Host != nil {
		s.Host = connect(ctx, source.Host, false)
	}
	// The vCluster comes first, so that a Service that is new there has had time to get its twin.
	if source.Virtual != nil {
		s.Inside = connect(ctx, source.Virtual, false)
		if err := s.Inside.readNames(s.VCluster); err != nil {
			if controlPlane, _ := s.ControlPlane(); controlPlane.Paused {
				err = fmt.Errorf("it is paused, and `vcluster resume %s -n %s` starts it: %w", s.VCluster.Name, s.VCluster.Namespace, err)
			}
			return nil, fmt.Errorf("%w: %w", ErrInside, err)
		}
	}
	if source.Host != nil {
		if err := s.Host.readNames(vcluster.ID{}); err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		if err := s.checkPair(); err != nil {
			return nil, err
		}
		if err := s.readHostSettings(source.HostCorefile); err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		s.Mode = s.findMode()
	}
	if source.Virtual != nil {
		if err := s.readInsideSettings(source); err != nil {
			return nil, fmt.Errorf("vCluster: %w", err)
		}
	}
	return s, nil
}

// findMode goes by what the vCluster has put on the host, since its settings are in a Secret. One
// that shares the host's nodes has at least its DNS there.
func (s *Snapshot) findMode() Mode {
	twins := s.Host.Twins(s.VCluster)
	if slices.ContainsFunc(twins, func(twin *index.Service) bool { return twin.Mapped }) {
		return NamespaceSyncing
	}
	// A routable replica's twin is endpoint-sync's work, and says nothing of the vCluster.
	bySyncer := func(twin *index.Service) bool {
		return s.Host.Service(twin.Ref).Labels[vcluster.LabelControlledBy] == ""
	}
	if slices.ContainsFunc(twins, bySyncer) {
		return SharedNodes
	}
	if pods, _ := s.Host.Pods.List(s.VCluster.Namespace, vcluster.LabelManagedBy+"="+s.VCluster.Name); len(pods) > 0 {
		return SharedNodes
	}
	return PrivateNodes
}

// Notes say what does not work in the vCluster's mode.
func (s *Snapshot) Notes() []string {
	switch s.Mode {
	case NamespaceSyncing:
		return []string{"The vCluster " + s.VCluster.String() + " syncs namespaces, so a Service in a mapped one keeps its name " +
			"on the host. That name does not answer inside, `view twins` does not forward it, " +
			"and route-webhook and endpoint-sync's toHost and rescue do not serve it."}
	case PrivateNodes:
		return []string{"This vCluster has no twin and no pod on the host, as with private nodes. " +
			"It has no translated names, so only the inside applies."}
	case Standalone:
		return []string{"This vCluster is standalone. It has no host, so only the inside applies."}
	default:
		return nil
	}
}

// Settings returns the DNS settings of each side that was read.
func (s *Snapshot) Settings() map[Side]Settings {
	settings := map[Side]Settings{}
	if s.Mode != Standalone {
		settings[Host] = s.Host.Settings
	}
	if s.Inside != nil {
		settings[Inside] = s.Inside.Settings
	}
	return settings
}

func (s *Snapshot) cluster(side Side) *Cluster {
	if side == Inside {
		return s.Inside
	}
	return s.Host
}

// Twin returns a virtual Service's twin, or nil.
func (s *Snapshot) Twin(virtual kubename.Ref) *index.Service {
	return s.Host.Index.Twin(vcluster.Origin{VCluster: s.VCluster, Virtual: virtual})
}

// HostService is the host Service that stands for a virtual one, or that would.
func (s *Snapshot) HostService(virtual kubename.Ref) kubename.Ref {
	if twin := s.Twin(virtual); twin != nil {
		return twin.Ref
	}
	return s.VCluster.HostService(virtual)
}

// TranslatedName is the full DNS name of HostService.
func (s *Snapshot) TranslatedName(virtual kubename.Ref) string {
	return s.Host.Settings.Name(s.HostService(virtual))
}

// IsUnsynced reports whether a virtual Service is one that has no twin on purpose, such as a replica.
func (s *Snapshot) IsUnsynced(service *index.Service) bool {
	return service != nil && service.HostLabel == "" && s.Twin(service.Ref) == nil
}

// Unready returns the Service that a Service's traffic ends at, if nothing is ready there. That is the
// Service itself or, for a replica or its twin, the source.
func (s *Snapshot) Unready(side Side, service *index.Service) *index.Service {
	ready := s.cluster(side).Index.Slices(service.Ref)
	if len(ready) == 0 {
		return service
	}
	if ready[0].Len() == 0 {
		return nil
	}
	if source := s.Host.Index.ServiceAt(ready[0].Addr(0)); source != nil && len(s.Host.Index.Slices(source.Ref)) == 0 {
		return source
	}
	return nil
}

// Config returns the vCluster's whole vcluster.yaml, from its Secret on the host.
func (s *Snapshot) Config() ([]byte, error) {
	ref := kubename.Ref{Namespace: s.VCluster.Namespace, Name: s.VCluster.ConfigSecret()}
	secret, err := s.Host.secrets.Get(ref)
	if secret == nil {
		return nil, cmp.Or(err, fmt.Errorf("the host has no Secret %s", ref))
	}
	return secret.Data[vcluster.ConfigKey], nil
}

// checkPair catches flags that lead to the wrong clusters, which would otherwise read as "every
// twin is missing".
func (s *Snapshot) checkPair() error {
	if s.Host.Service(kubename.Ref(s.VCluster)) == nil {
		return fmt.Errorf("the host has no vCluster %s, since it has no Service of that name; check --vcluster, --kubeconfig and --context",
			s.VCluster)
	}
	if s.Inside == nil {
		return nil
	}
	host, inside := s.Host.Namespaces[kubeSystem], s.Inside.Namespaces[kubeSystem]
	if host != nil && inside != nil && host.UID == inside.UID {
		return errors.New("the host and the vCluster are the same cluster; check --context and --virtual-context")
	}
	// A Service and its twin have the same address, and no two vClusters of a host share one.
	dns := s.Inside.Index.Service(vcluster.DNSService())
	if dns == nil || len(dns.Addrs) == 0 {
		return nil
	}
	twin := s.Host.Index.ServiceAt(dns.Addrs[0])
	if twin != nil && twin.Origin != nil && twin.Origin.Virtual == dns.Ref && twin.Origin.VCluster != s.VCluster {
		return fmt.Errorf("the vCluster's kubeconfig leads to %s, not to %s; check --vcluster and --virtual-context",
			twin.Origin.VCluster, s.VCluster)
	}
	return nil
}
