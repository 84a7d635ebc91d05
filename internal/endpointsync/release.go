package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const releaseAttempts = 5

// Release hands every replica back to vCluster. It may be repeated after a failure.
func Release(ctx context.Context, options Options) error {
	kubeconfig, err := options.loadVirtual()
	if err != nil {
		return err
	}
	virtual, _ := kubeconfig.current()
	if !options.LeaderElect {
		return releaseAll(ctx, virtual)
	}
	host, err := options.loadHost()
	if err != nil {
		return err
	}
	lock, err := leaderLock(host, options.VCluster)
	if err != nil {
		return err
	}
	return leadOnce(ctx, lock, func(ctx context.Context) error { return releaseAll(ctx, virtual) })
}

func releaseAll(ctx context.Context, virtual *kube.Client) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cached := newVirtualCache(virtual, func(kubename.Ref, []string) {})
	watching.Go(func() { cached.run(ctx) })
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := await(listing, cached.synced); err != nil {
		return fmt.Errorf("nothing was released, because the vCluster could not be listed: %w", err)
	}

	var group errgroup.Group
	group.SetLimit(workers)
	var released, failed atomic.Int64
	for name := range cached.names() {
		if len(plan.Release(cached.objects(name)).Steps) == 0 {
			continue
		}
		group.Go(func() error {
			err := release(ctx, virtual, cached, name)
			if err != nil {
				failed.Add(1)
				slog.Error("not released", "service", name, "error", err)
				return err
			}
			released.Add(1)
			slog.Info("released", "service", name)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("released %d and failed on %d, so run it again: %w", released.Load(), failed.Load(), err)
	}
	slog.Info("every replica is vCluster's", "released", released.Load())
	return nil
}

func release(ctx context.Context, virtual *kube.Client, cached *virtualCache, name kubename.Ref) error {
	for attempt := 1; ; attempt++ {
		w := &writer{client: virtual, cached: cached, have: cached.objects(name)}
		err := w.execute(ctx, plan.Release(w.have))
		if !errors.Is(err, errStale) || attempt == releaseAttempts {
			return err
		}
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond) // for the cache to catch up
	}
}

// names returns every Service name that has an object.
func (v *virtualCache) names() sets.Set[kubename.Ref] {
	names := sets.New[kubename.Ref]()
	for _, service := range v.services.List() {
		names.Insert(kubename.Of(service))
	}
	for _, endpoints := range v.endpoints.List() {
		names.Insert(kubename.Of(endpoints))
	}
	for _, slice := range v.slices.List() {
		names.Insert(plan.ServiceOf(slice))
	}
	return names
}
