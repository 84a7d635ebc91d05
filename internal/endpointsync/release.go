package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const releaseAttempts = 5

// Release hands every replica back to vCluster and removes the twins of routable ones. With
// options.ToHost it hands the published Services back too. It may be repeated after a failure.
func Release(ctx context.Context, options Options) error {
	kubeconfig, err := options.loadVirtual()
	if err != nil {
		return err
	}
	virtual, _ := kubeconfig.current()
	host, hostErr := options.loadHost()
	if hostErr != nil && (options.LeaderElect || options.ToHost || options.HostKubeconfig != "") {
		return hostErr
	}
	both := func(ctx context.Context) error {
		if hostErr != nil {
			slog.Warn("without --host-kubeconfig, the twins of routable replicas stay on the host")
			return releaseVirtual(ctx, virtual)
		}
		return errors.Join(releaseHost(ctx, options, host), releaseVirtual(ctx, virtual))
	}
	if !options.LeaderElect {
		return both(ctx)
	}
	lock, err := leaderLock(host.Client, options.VCluster)
	if err != nil {
		return err
	}
	return leadOnce(ctx, lock, both)
}

func releaseVirtual(ctx context.Context, virtual cache.Cluster) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	scope := cache.NewVirtual(virtual, func(kubename.Ref, []string) {}, nil)
	watching.Go(func() { scope.Run(ctx) })
	return releaseAll(ctx, newWriter(virtualCluster, virtual, func() *cache.Scope { return scope }), plan.Release)
}

func releaseHost(ctx context.Context, options Options, host cache.Cluster) error {
	if !options.ToHost {
		found, err := hasTwins(ctx, host, options.VCluster)
		if err != nil {
			slog.Warn("cannot look for the twins of routable replicas, so any stay on the host", "error", err)
		}
		if !found {
			return nil
		}
	}
	cached := options.newHostCache(host)
	defer cached.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cached.Watch(ctx, []string{options.VCluster.Namespace})
	return releaseAll(ctx, newWriter(hostCluster, host, cached.Home), func(have plan.Objects) plan.Plan {
		switch {
		case have.Service == nil || plan.IsTwin(have.Service):
			return plan.Prune(have)
		case !options.ToHost:
			return plan.Plan{}
		}
		var twin *corev1.Service
		namespace, name, _ := strings.Cut(have.Service.Annotations[config.AnnotationSource], "/")
		if end, why := cached.Chains.Follow(kubename.Of(have.Service), kubename.Ref{Namespace: namespace, Name: name}); why == "" {
			twin = cached.Home().Service(end)
		}
		return plan.ReleasePublished(have, twin)
	})
}

func releaseAll(ctx context.Context, w *writer, planner func(plan.Objects) plan.Plan) error {
	scope := w.scope()
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := await(listing, func() bool { return scope.State() != cache.State{} }); err != nil {
		return fmt.Errorf("nothing was released in the %s cluster, because it could not be listed: %w", w.name, err)
	}
	if forbidden := scope.State().Forbidden; forbidden != "" {
		return fmt.Errorf("nothing was released in the %s cluster, for want of permission to list and watch %s", w.name, forbidden)
	}

	var group errgroup.Group
	group.SetLimit(workers)
	var released, failed atomic.Int64
	for name := range scope.Names() {
		if len(planner(scope.Objects(name)).Steps) == 0 {
			continue
		}
		group.Go(func() error {
			if err := release(ctx, w, name, planner); err != nil {
				failed.Add(1)
				slog.Error("not released", "cluster", w.name, "service", name, "error", err)
				return err
			}
			released.Add(1)
			slog.Info("released", "cluster", w.name, "service", name)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("released %d and failed on %d in the %s cluster, so run it again: %w", released.Load(), failed.Load(), w.name, err)
	}
	slog.Info("everything is vCluster's", "cluster", w.name, "released", released.Load())
	return nil
}

func release(ctx context.Context, w *writer, name kubename.Ref, planner func(plan.Objects) plan.Plan) error {
	for attempt := 1; ; attempt++ {
		have := w.scope().Objects(name)
		p := planner(have)
		if p.Problem != (plan.Event{}) {
			slog.Warn(p.Problem.Message, "cluster", w.name, "service", name)
		}
		if err := w.Execute(ctx, name, &have, p); !errors.Is(err, errStale) || attempt == releaseAttempts {
			return err
		}
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond) // for the cache to catch up
	}
}
