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
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const releaseAttempts = 5

// Release hands every replica back to vCluster and removes the twins of routable ones. With ToHost
// it hands the published Services back too. It may be repeated after a failure.
//
// Without ToHost and LeaderElect, options.Host may be zero. Any twins then stay.
func Release(ctx context.Context, options Options) error {
	err := errors.New("nothing was released, because it was stopped while it waited for the Lease")
	options.withLease(ctx, func(ctx context.Context) {
		err = errors.Join(options.releaseHost(ctx), options.releaseVirtual(ctx))
	})
	return err
}

func (o Options) releaseVirtual(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	scope := cache.NewVirtual(o.Virtual, func(kubename.Ref, []string) {}, nil)
	watching.Go(func() { scope.Run(ctx) })
	return releaseAll(ctx, o.Virtual, scope, plan.Release)
}

func (o Options) releaseHost(ctx context.Context) error {
	if o.Host == (cache.Cluster{}) {
		return nil
	}
	if !o.ToHost {
		found, err := o.hasTwins(ctx)
		// An account that may not look has made none.
		if err != nil && !apierrors.IsForbidden(err) {
			slog.Warn("cannot look for the twins of routable replicas, so any stay on the host", "error", err)
		}
		if !found {
			return nil
		}
	}
	host := o.newHostCache()
	defer host.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	host.Watch(ctx, []string{o.VCluster.Namespace})
	return releaseAll(ctx, o.Host, host.Home(), func(have plan.Objects) plan.Plan {
		switch {
		case have.Service == nil || plan.IsTwin(have.Service):
			return plan.Prune(have)
		case !o.ToHost:
			return plan.Plan{}
		}
		return planReleasePublished(host, have)
	})
}

// planReleasePublished finds the twin whose selector vCluster would give the Service.
func planReleasePublished(host *cache.Host, have plan.Objects) plan.Plan {
	namespace, name, _ := strings.Cut(have.Service.Annotations[config.AnnotationSource], "/")
	twin, whyNone := host.Chains.Follow(kubename.Of(have.Service), kubename.Ref{Namespace: namespace, Name: name})
	if whyNone != "" {
		return plan.ReleasePublished(have, nil)
	}
	return plan.ReleasePublished(have, host.Home().Service(twin))
}

func releaseAll(ctx context.Context, cluster cache.Cluster, scope *cache.Scope, planner func(plan.Objects) plan.Plan) error {
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := await(listing, func() bool { return scope.State() != cache.State{} }); err != nil {
		return fmt.Errorf("nothing was released in the %s cluster, because it could not be listed: %w", cluster.Name, err)
	}
	if forbidden := scope.State().Forbidden; forbidden != "" {
		return fmt.Errorf("nothing was released in the %s cluster, for want of permission to list and watch %s", cluster.Name, forbidden)
	}

	var group errgroup.Group
	group.SetLimit(workers)
	var released, failed atomic.Int64
	for name := range scope.Names() {
		if len(planner(scope.Objects(name)).Steps) == 0 {
			continue
		}
		group.Go(func() error {
			if err := release(ctx, &writer{cluster: cluster, cache: scope, name: name}, planner); err != nil {
				failed.Add(1)
				slog.Error("not released", "cluster", cluster.Name, "service", name, "error", err)
				return err
			}
			released.Add(1)
			slog.Info("released", "cluster", cluster.Name, "service", name)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("released %d and failed on %d in the %s cluster, so run it again: %w",
			released.Load(), failed.Load(), cluster.Name, err)
	}
	slog.Info("everything is vCluster's", "cluster", cluster.Name, "released", released.Load())
	return nil
}

func release(ctx context.Context, w *writer, planner func(plan.Objects) plan.Plan) error {
	for attempt := 1; ; attempt++ {
		w.read()
		p := planner(w.have)
		if p.Problem != (plan.Event{}) {
			slog.Warn(p.Problem.Message, "cluster", w.cluster.Name, "service", w.name)
		}
		err := w.execute(ctx, p)
		stale := errors.Is(err, errStale) || apierrors.IsConflict(err)
		if !stale || attempt == releaseAttempts {
			return err
		}
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond) // The cache has to catch up.
	}
}
