package endpointsync

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/publish"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/replica"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/rescue"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/tenantslice"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// session is the caches and the controllers for one set of Options. A standby fills its caches too,
// so that it can take over at once.
type session struct {
	Options
	monitor  *Monitor
	host     *cache.Host
	virtual  *cache.Scope
	loops    []*reconcile.Loop
	mappings atomic.Pointer[config.Index]

	leading atomic.Bool
	resync  chan struct{}
}

func newSession(settings Settings, monitor *Monitor) *session {
	s := &session{Options: settings.Options, monitor: monitor, resync: make(chan struct{}, 1)}
	s.mappings.Store(settings.Mappings.Index(s.VCluster))
	s.virtual = cache.NewVirtual(s.Virtual, func(name kubename.Ref) bool { return s.mappings.Load().Replicas.Has(name) }, s.stateChanged)
	if s.Host != (cache.Cluster{}) {
		s.host = s.newHostCache()
	}

	shared := reconcile.Shared{
		VCluster: s.VCluster, Host: s.host, Virtual: s.virtual, Mappings: s.mappings.Load, HostDomain: s.HostDomain, GrantHint: s.GrantHint,
	}
	s.loops = append(replica.New(shared), rescue.New(shared, s.RescueEndpoints))
	if s.host != nil {
		s.loops = append(s.loops, tenantslice.New(shared))
	}
	if s.ToHost {
		s.loops = append(s.loops, publish.New(shared))
	}
	return s
}

func (s *session) newHostCache() *cache.Host {
	var chains *cache.Chains
	if s.ToHost {
		chains = cache.NewChains(s.VCluster, s.HostDomain, s.VirtualDomain)
	}
	host := cache.NewHost(s.Host, s.VCluster, chains, func(name kubename.Ref) bool { return s.mappings.Load().OnHost.Has(name) }, s.stateChanged)
	host.OnChange(func(name kubename.Ref, service *corev1.Service) {
		if name == kubename.Ref(s.VCluster) && service != nil { // It owns all that we make on the host.
			s.stateChanged()
		}
	})
	return host
}

// watch fills the caches of the vCluster and of its host namespace. stop returns once they are no longer watched.
func (s *session) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	start := func(scope *cache.Scope) {
		running.Go(func() { scope.Run(ctx) })
		running.Go(func() { scope.Cluster.Health.Probe(ctx, scope.Cluster.Core.RESTClient()) })
	}
	start(s.virtual)
	if s.host != nil {
		start(s.host.Home)
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// serve works until ctx ends, the Lease is lost or the Options change. It returns the latest settings.
func (s *session) serve(ctx context.Context, settings Settings, updates <-chan Settings) Settings {
	defer s.host.Wait()
	var leading sync.WaitGroup
	defer leading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	s.host.Watch(ctx, s.mappings.Load().OnHost)
	stopWatching := s.watch(ctx)
	defer stopWatching()
	leading.Go(func() {
		defer stop()
		s.withLease(ctx, s.lead)
	})
	for {
		select {
		case <-ctx.Done():
			return settings
		case settings = <-updates:
		}
		if settings.Options != s.Options {
			return settings
		}
		mappings := settings.Mappings.Index(s.VCluster)
		s.mappings.Store(mappings)
		s.host.Watch(ctx, mappings.OnHost)
		s.stateChanged()
	}
}

// lead syncs until ctx ends, and returns once nothing is being written.
func (s *session) lead(ctx context.Context) {
	s.leading.Store(true)
	defer s.leading.Store(false)
	var running sync.WaitGroup
	defer running.Wait()
	for _, loop := range s.loops {
		running.Go(func() { loop.Run(ctx) })
	}

	announce := sync.OnceFunc(func() { slog.Info("the vCluster is listed; replicating") })
	for {
		if s.virtual.State().Synced {
			announce()
		}
		select {
		case <-ctx.Done():
			return
		case <-s.resync:
		}
		for _, loop := range s.loops {
			loop.Resync()
		}
	}
}

// stateChanged follows new mappings, a list, or a change of permissions.
func (s *session) stateChanged() {
	if s.host != nil && s.host.Settled() && s.virtual.State().Synced {
		s.monitor.setReady()
	}
	select {
	case s.resync <- struct{}{}:
	default: // A pass is due already.
	}
}
