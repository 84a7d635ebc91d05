package endpointsync

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// session holds the caches, on a standby too, for one version of the virtual kubeconfig. A new one
// may lead to another cluster's data, so nothing is carried over.
type session struct {
	*Replicator
	virtualAPI cache.Cluster
	host       *cache.Host
	virtual    *cache.Scope
	mappings   atomic.Pointer[mappings]
	// hostAnswered is set once the host has been asked for twins that an earlier config left.
	hostAnswered atomic.Bool
}

func (r *Replicator) newSession(virtual cache.Cluster) *session {
	s := &session{Replicator: r, virtualAPI: virtual}
	s.host = r.options.newHostCache(r.hostAPI)
	s.host.Changed = func(name kubename.Ref, service *corev1.Service) {
		if t := r.term.Load(); t != nil {
			t.hostChanged(name, service)
		}
	}
	s.host.StateChanged = func(string) { s.stateChanged() }
	s.virtual = cache.NewVirtual(virtual, func(name kubename.Ref, addresses []string) {
		if t := r.term.Load(); t != nil {
			t.virtualChanged(name, addresses)
		}
	}, s.stateChanged)
	first, _ := r.config.current()
	s.mappings.Store(indexMappings(first, r.options))
	return s
}

func (o Options) newHostCache(host cache.Cluster) *cache.Host {
	h := &cache.Host{Cluster: host, VCluster: o.VCluster, Changed: func(kubename.Ref, *corev1.Service) {}, StateChanged: func(string) {}}
	if o.ToHost {
		h.Chains = cache.NewChains(o.VCluster, o.HostDomain, o.VirtualDomain)
	}
	return h
}

// watch keeps the caches and the mappings up to date until ctx ends.
func (s *session) watch(ctx context.Context) {
	defer s.host.Wait()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { s.virtual.Run(ctx) })
	running.Go(func() { s.virtualAPI.Health.Probe(ctx, s.virtualAPI.Core.RESTClient()) })
	running.Go(func() { s.hostAPI.Health.Probe(ctx, s.hostAPI.Core.RESTClient()) })
	leftTwins := make(chan bool, 1)
	running.Go(func() {
		_ = kube.Backoff().DelayFunc().Until(ctx, true, false, func(ctx context.Context) (bool, error) {
			found, err := hasTwins(ctx, s.hostAPI, s.options.VCluster)
			if err == nil {
				leftTwins <- found
			}
			return err == nil, nil
		})
	})

	// Once the vCluster's namespace is watched it stays so, to remove what a mapping leaves there.
	watchHome, answered := s.options.ToHost || s.options.RescueEndpoints, false
	for ctx.Err() == nil {
		current, replaced := s.config.current()
		next := indexMappings(current, s.options)
		namespaces := current.SourceNamespaces()
		if watchHome = watchHome || len(next.twins) > 0; watchHome {
			namespaces = append(namespaces, s.options.VCluster.Namespace)
		}
		s.host.Watch(ctx, namespaces)
		s.mappings.Store(next)
		s.hostAnswered.Store(answered)
		s.stateChanged()
		select {
		case <-ctx.Done():
		case <-replaced:
		case found := <-leftTwins:
			watchHome, answered = watchHome || found, true
		}
	}
}

// hasTwins reports whether a routable replica's twin exists. Where we may not look, we made none that we could remove.
func hasTwins(ctx context.Context, host cache.Cluster, vc vcluster.ID) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := host.Core.Services(vc.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: vcluster.LabelControlledBy + "=" + config.ControlledBy + "," + config.LabelVCluster + "=" + vc.Name + "," + vcluster.LabelManagedBy, Limit: 1,
	})
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && len(list.Items) > 0, err
}

// stateChanged follows a new config, a list, or a change of permissions.
func (s *session) stateChanged() {
	if s.hostAnswered.Load() && s.host.Settled() && s.virtual.State().Synced && !s.ready.Swap(true) {
		slog.Info("both clusters are listed")
	}
	if t := s.term.Load(); t != nil {
		t.requestResync()
	}
}
