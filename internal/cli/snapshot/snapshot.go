package snapshot

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Source says what to read.
type Source struct {
	VCluster vcluster.ID
	Host     kubernetes.Interface
	// Virtual may be nil.
	Virtual kubernetes.Interface
	// Corefile and HostCorefile stand in for those in the clusters, unless they are nil.
	Corefile, HostCorefile []Corefile
}

// Snapshot is a host and one of its vClusters at one moment.
type Snapshot struct {
	VCluster vcluster.ID
	Host     *Cluster
	// Inside is nil if the Source had no way into the vCluster.
	Inside *Cluster
}

// Take reads both clusters, with their DNS settings.
func Take(ctx context.Context, source Source) (*Snapshot, error) {
	s := &Snapshot{VCluster: source.VCluster}
	var err error
	// The vCluster comes first, so that a Service that is new there has had time to get its twin.
	if source.Virtual != nil {
		if s.Inside, err = readCluster(ctx, source.Virtual, watch.Scope{Inside: source.VCluster}); err != nil {
			return nil, fmt.Errorf("vCluster: %w", err)
		}
	}
	if s.Host, err = readCluster(ctx, source.Host, watch.Scope{}); err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	if err := s.checkPair(); err != nil {
		return nil, err
	}
	if s.Host.Settings, err = hostSettings(ctx, source); err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	if s.Inside != nil {
		if s.Inside.Settings, err = insideSettings(ctx, source, s.Host.Settings.Domain()); err != nil {
			return nil, fmt.Errorf("vCluster: %w", err)
		}
	}
	return s, nil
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
