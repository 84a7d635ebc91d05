package endpointsync

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// sync does one job for one name. It is safe to repeat, and to break off anywhere. After an error
// the queue calls it again.
func (r *reconciler) sync(ctx context.Context, k key) error {
	status := r.statuses.get(k)
	defer func() { r.statuses.set(k, status) }()

	w := &writer{cluster: r.Virtual, cache: r.virtualCache, name: k.name}
	if k.job == hostJob {
		w.cluster, w.cache = r.Host, r.hostCache.Home()
	}
	// A plan that is made before the cache shows our last writes would repeat them.
	if wait := status.expected.wait(w.cache); wait > 0 {
		r.queue.AddAfter(k, wait) // The watch brings the key back sooner.
		return nil
	}
	w.read()

	var err error
	if k.job == rescueJob {
		err = r.syncRescue(ctx, k, w, &status)
	} else {
		err = r.syncMapping(ctx, k, w, &status)
	}
	status.expected = expect(w.written)
	if err != nil && !errors.Is(err, errStale) && ctx.Err() == nil {
		failures.Inc()
	}
	return err
}

// syncMapping makes a name what its mapping asks for, or removes what is ours if it has none.
func (r *reconciler) syncMapping(ctx context.Context, k key, w *writer, status *status) error {
	if wait := status.awaitReturn(w.have.Service); wait > 0 {
		r.queue.AddAfter(k, wait)
		return nil
	}
	retry := plan.Retry{AskAgain: status.mayAskAgain(), Before: w.have.Service}
	p := r.plan(ctx, k, w, retry)
	err := w.execute(ctx, p)
	var refused error
	if errors.As(err, new(refusal)) {
		refused = errors.Unwrap(err)
		retry.Refusal = refused.Error()
		p = r.plan(ctx, k, w, retry)
		err = w.execute(ctx, p)
	}
	if k.job == hostJob && apierrors.IsForbidden(err) {
		r.endpointsAccess.doubt()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	reported := status.problem
	switch {
	case err == nil && p.Waiting, outage(w.cluster, err):
		status.state = pending
	case err == nil:
		status.state, status.problem = stateOf(p.Problem), p.Problem
		status.planRetry(refused, p.Refusal)
		if !status.askAgainAt.IsZero() {
			r.queue.AddAfter(k, time.Until(status.askAgainAt))
		}
	case !errors.Is(err, errStale):
		status.state, status.problem = blocked, plan.Event{Reason: plan.WriteFailed, Message: err.Error()}
	}
	// When a replica that vCluster also serves goes, vCluster has deleted it or is about to make it again.
	othersWrite := p.Problem.Reason == plan.NameTaken || r.mappings.Load().sharesWithVCluster(k)
	status.taken = othersWrite && w.have.Service != nil

	if problem := status.problem; problem != reported && problem != (plan.Event{}) {
		slog.Warn(problem.Message, "cluster", w.cluster.Name, "service", k.name, "reason", problem.Reason)
		// In the other cases, the plan has annotated the Service and recorded the Event.
		if status.state == blocked || w.have.Service == nil {
			w.recordEvent(ctx, problem, false)
		}
	}
	if err == nil && !r.mappings.Load().has(k) {
		*status = unsynced
	}
	return err
}
