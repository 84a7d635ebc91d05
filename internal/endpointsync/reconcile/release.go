package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// ReleaseAll releases each name once, or until its plan is no longer Waiting.
func (l *Loop) ReleaseAll(ctx context.Context) error {
	scope, what := l.Scope, l.What
	if err := Await(ctx, requestTimeout, func() bool { return scope.ServicesState() != cache.State{} }); err != nil {
		return fmt.Errorf("no %s were released, because the %s cluster could not be listed: %w", what, scope.Cluster.Name, err)
	}
	if forbidden := scope.ServicesState().Forbidden; forbidden != "" {
		if l.Optional {
			return nil
		}
		return fmt.Errorf("no %s were released, for want of permission to list and watch %s", what, forbidden)
	}

	var group errgroup.Group
	group.SetLimit(Workers)
	var released, failed atomic.Int64
	for name := range scope.Names() {
		group.Go(func() error {
			wrote, err := l.release(ctx, name)
			if err != nil {
				failed.Add(1)
				slog.Error("not released", "cluster", scope.Cluster.Name, "service", name, "error", err)
			} else if wrote {
				released.Add(1)
				slog.Info("released", "cluster", scope.Cluster.Name, "service", name)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("released %d %s and failed on %d, so run it again: %w", released.Load(), what, failed.Load(), err)
	}
	slog.Info("no "+what+" are ours any more", "cluster", scope.Cluster.Name, "released", released.Load())
	return nil
}

func (l *Loop) release(ctx context.Context, name kubename.Ref) (wrote bool, err error) {
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, requestTimeout, true, func(ctx context.Context) (bool, error) {
		w := newWriter(l.Scope, name)
		p, err := l.Release(ctx, w)
		if len(w.done) > 0 && p.Problem != (plan.Event{}) {
			slog.Warn(p.Problem.Message, "cluster", w.cluster.Name, "service", name)
		}
		wrote = wrote || len(w.done) > 0
		w.awaitCache(ctx)
		if errors.Is(err, cache.ErrStale) {
			return false, nil
		}
		return !p.Waiting, err
	})
	if wait.Interrupted(err) {
		return wrote, fmt.Errorf("it kept changing, or Kubernetes did not take its endpoints over: %w", err)
	}
	return wrote, err
}
