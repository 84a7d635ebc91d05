package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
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
	// Host is empty for a standalone vCluster.
	Host *Cluster
	// Inside is nil if the Source had no way into the vCluster. See also TakeAll.
	Inside *Cluster

	// DNS is the vCluster's CoreDNS. It is nil where Inside is.
	DNS *Server
	// HostDNS is the host's own CoreDNS, and Forwards its blocks that hand on names of the cluster.
	HostDNS  *Server
	Forwards []Forward
	// Resolver is the server that it hands this vCluster's twins to, or nil.
	Resolver *Server
}

// Take reads both clusters, with their DNS settings.
func Take(ctx context.Context, source Source) (*Snapshot, error) {
	s := &Snapshot{VCluster: source.VCluster, Mode: Standalone, Host: emptyCluster(), HostDNS: &Server{}}
	if source.Host != nil {
		s.Host = connect(source.Host, false)
	}
	// The vCluster comes first, so that a Service that is new there has had time to get its twin.
	if source.Virtual != nil {
		s.Inside = connect(source.Virtual, false)
		if err := s.Inside.readNames(ctx, watch.Scope{Inside: source.VCluster}); err != nil {
			if paused, _ := s.Paused(ctx); paused {
				return nil, fmt.Errorf("vCluster: it is paused, and `vcluster resume %s -n %s` starts it: %w", s.VCluster.Name, s.VCluster.Namespace, err)
			}
			return nil, fmt.Errorf("vCluster: %w", err)
		}
	}
	if s.Host.Settings = defaultSettings(); source.Host != nil {
		if err := s.readHost(ctx, source.HostCorefile); err != nil {
			return nil, err
		}
	}
	if s.Inside == nil {
		return s, nil
	}
	var err error
	if s.DNS, err = s.Inside.virtualDNS(ctx, source.Corefile); err == nil {
		s.Inside.Settings = insideSettings(ctx, s.DNS, s.VCluster, s.Host.Settings.Domain(), source.DropIn)
		err = s.Inside.Settings.Broken
	}
	if err != nil {
		return nil, fmt.Errorf("vCluster: %w", err)
	}
	return s, nil
}

func (s *Snapshot) readHost(ctx context.Context, override File) (err error) {
	if err := s.Host.readNames(ctx, watch.Scope{}); err != nil {
		return fmt.Errorf("host: %w", err)
	}
	if err := s.checkPair(); err != nil {
		return err
	}
	if s.HostDNS, err = s.Host.clusterDNS(ctx); err == nil {
		err = s.readHostSettings(ctx, override)
	}
	if err != nil {
		return fmt.Errorf("host: %w", err)
	}
	s.Mode = s.findMode(ctx)
	return nil
}

// findMode goes by what the vCluster has put on the host, since its settings are in a Secret. One
// that shares the host's nodes has at least its DNS there.
func (s *Snapshot) findMode(ctx context.Context) Mode {
	twins := s.Host.Twins(s.VCluster)
	if slices.ContainsFunc(twins, func(twin *index.Service) bool { return twin.Mapped }) {
		return NamespaceSyncing
	}
	// A routable replica's twin is endpoint-sync's work, and says nothing of the vCluster.
	if !slices.ContainsFunc(twins, func(twin *index.Service) bool {
		return s.Host.Service(twin.Ref).Labels[vcluster.LabelControlledBy] == ""
	}) {
		if pods, _ := s.Host.Pods.List(ctx, s.VCluster.Namespace, vcluster.LabelManagedBy+"="+s.VCluster.Name); len(pods) == 0 {
			return PrivateNodes
		}
	}
	return SharedNodes
}

// HostService is the host Service that stands for a virtual one, or that would.
func (s *Snapshot) HostService(virtual kubename.Ref) kubename.Ref {
	if twin := s.Host.Index.Twin(vcluster.Origin{VCluster: s.VCluster, Virtual: virtual}); twin != nil {
		return twin.Ref
	}
	return s.VCluster.HostService(virtual)
}

// Paused reports whether the vCluster's control plane has been put to sleep, or scaled to zero.
func (s *Snapshot) Paused(ctx context.Context) (bool, error) {
	selector := labels.FormatLabels(s.VCluster.ControlPlaneLabels())
	asleep := func(controlPlane Object, replicas *int32) bool {
		return vcluster.Paused(controlPlane.GetLabels(), controlPlane.GetAnnotations()) || replicas != nil && *replicas == 0
	}
	statefulSets, statefulSetsErr := s.Host.statefulSets.List(ctx, s.VCluster.Namespace, selector)
	if len(statefulSets) > 0 {
		return asleep(statefulSets[0], statefulSets[0].Spec.Replicas), nil
	}
	deployments, err := s.Host.Deployments.List(ctx, s.VCluster.Namespace, selector)
	if len(deployments) > 0 {
		return asleep(deployments[0], deployments[0].Spec.Replicas), nil
	}
	return false, cmp.Or(statefulSetsErr, err)
}

// checkPair catches flags that lead to the wrong clusters, which would otherwise read as "every
// twin is missing".
func (s *Snapshot) checkPair() error {
	if s.Host.Index.Service(kubename.Ref(s.VCluster)) == nil {
		return fmt.Errorf("the host has no vCluster %s, since it has no Service of that name; check --vcluster, --kubeconfig and --context", s.VCluster)
	}
	if s.Inside == nil {
		return nil
	}
	const everyClusterHas = "kube-system"
	if host, inside := s.Host.Namespaces[everyClusterHas], s.Inside.Namespaces[everyClusterHas]; host != nil && inside != nil && host.UID == inside.UID {
		return errors.New("the host and the vCluster are the same cluster; check --context and --virtual-context")
	}
	// A Service and its twin have the same address, and no two vClusters of a host share one.
	if dns := s.Inside.Index.Service(vcluster.DNSService()); dns != nil && len(dns.Addrs) > 0 {
		if twin := s.Host.Index.ServiceAt(dns.Addrs[0]); twin != nil && twin.Origin != nil && twin.Origin.Virtual == dns.Ref && twin.Origin.VCluster != s.VCluster {
			return fmt.Errorf("the vCluster's kubeconfig leads to %s, not to %s; check --vcluster and --virtual-context", twin.Origin.VCluster, s.VCluster)
		}
	}
	return nil
}
