package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const requestTimeout = 30 * time.Second

// errStale means that the cluster has moved on from what a plan was made from.
var errStale = errors.New("it changed meanwhile")

// writer carries out plans for one Service name in one cluster, during one sync.
type writer struct {
	cluster cache.Cluster
	// cache is nil for a host namespace that is not watched.
	cache *cache.Scope
	name  kubename.Ref

	// have is what the name holds: what read found, with each write since. state says whether to trust it.
	have  plan.Objects
	state cache.State
	// written lists the writes that have succeeded.
	written []cache.Expectation
}

func (w *writer) read() {
	w.state = w.cache.State()
	if w.cache != nil {
		w.have = w.cache.Objects(w.name)
	}
}

// execute carries out a plan that was made from w.have. It stops at the first step that fails,
// unless that is Independent.
func (w *writer) execute(ctx context.Context, p plan.Plan) error {
	if len(p.Steps) == 0 {
		return nil
	}
	var failure error
	for _, step := range p.Steps {
		if err := w.step(ctx, step); err != nil {
			failure = fmt.Errorf("%s: %w", step, err)
			if !step.Independent {
				return failure
			}
		}
	}
	for _, event := range p.Events {
		// The caller logs the plan's problem, as a warning.
		if event != p.Problem {
			slog.Info(event.Message, "cluster", w.cluster.Name, "service", w.name, "reason", event.Reason)
		}
		w.recordEvent(ctx, event, true)
	}
	return failure
}

func (w *writer) step(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch step.Verb {
	case plan.WaitForMirroring:
		return await(ctx, func() bool { return plan.Mirrored(step.Object.(*corev1.Endpoints), w.cache.Objects(w.name).Slices) })
	case plan.WaitForSelector:
		return await(ctx, func() bool { return plan.Selected(w.cache.Objects(w.name)) })
	}
	object, err := w.send(ctx, step)
	switch {
	case err == nil:
		slog.Info(step.String(), "cluster", w.cluster.Name, "service", w.name)
		w.written = append(w.written, cache.Expectation{Object: object, Deleted: step.Verb == plan.Delete})
	case step.RequestsAddress && (refuses(err) || w.have.BetweenAddresses()):
		// Whatever the failure, the Service must not be left as the alias between two addresses.
		return refusal{err}
	case apierrors.IsConflict(err), step.Verb == plan.Reset && apierrors.IsNotFound(err):
		return errStale
	}
	return err
}

// await waits for a condition on what is in memory.
func await(ctx context.Context, condition func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return condition(), nil
	})
}
