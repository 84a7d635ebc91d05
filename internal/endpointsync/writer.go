package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	requestTimeout = 30 * time.Second
	// expectationsTimeout bounds the wait for a cache to show our own writes.
	expectationsTimeout = 10 * time.Second
)

// errStale means that the cluster has moved on from what a plan was made from.
var errStale = errors.New("it changed meanwhile")

// refusal is the vCluster's "no" to an address or a type.
type refusal struct{ error }

// writer carries out plans in one cluster. Two goroutines may not use it for the same name at once.
type writer struct {
	name    string // of the cluster
	cluster cache.Cluster
	scope   func() *cache.Scope

	mu       sync.Mutex
	expected map[kubename.Ref]expectations
}

// expectations are a name's writes that the cache may not show yet.
type expectations struct {
	writes []cache.Expectation
	until  time.Time
}

func newWriter(name string, cluster cache.Cluster, scope func() *cache.Scope) *writer {
	return &writer{name: name, cluster: cluster, scope: scope, expected: map[kubename.Ref]expectations{}}
}

// Read returns what the cache holds under a name, or how long to wait for it to show our own writes.
func (w *writer) Read(name kubename.Ref) (have plan.Objects, state cache.State, wait time.Duration) {
	scope := w.scope()
	if state = scope.State(); scope == nil {
		return have, state, 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	expected := w.expected[name]
	if wait := time.Until(expected.until); wait > 0 && slices.ContainsFunc(expected.writes, func(e cache.Expectation) bool { return !scope.Satisfied(e) }) {
		return have, state, wait
	}
	delete(w.expected, name)
	return scope.Objects(name), state, 0
}

func (w *writer) expect(name kubename.Ref, e cache.Expectation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expected[name] = expectations{append(w.expected[name].writes, e), time.Now().Add(expectationsTimeout)}
}

// Execute carries out a plan that was made from have, and keeps have up to date for the next.
func (w *writer) Execute(ctx context.Context, name kubename.Ref, have *plan.Objects, p plan.Plan) error {
	for _, step := range p.Steps {
		if err := w.step(ctx, name, have, step); err != nil {
			if _, refused := errors.AsType[refusal](err); !refused && !errors.Is(err, errStale) && ctx.Err() == nil {
				failures.Inc()
			}
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	if len(p.Steps) == 0 {
		return nil
	}
	for _, event := range p.Events {
		if event != p.Problem { // that is logged with the status
			slog.Info(event.Message, "cluster", w.name, "service", name, "reason", event.Reason)
		}
		w.recordEvent(ctx, name, have.Service, event, true)
	}
	return nil
}

func (w *writer) step(ctx context.Context, name kubename.Ref, have *plan.Objects, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch step.Verb {
	case plan.WaitForMirroring:
		return await(ctx, func() bool { return plan.Mirrored(step.Object.(*corev1.Endpoints), w.scope().Objects(name).Slices) })
	case plan.WaitForSelector:
		return await(ctx, func() bool { return plan.Selected(w.scope().Objects(name)) })
	}
	written, err := w.send(ctx, have, step)
	switch {
	case err == nil:
		slog.Info(step.String(), "cluster", w.name, "service", name)
		w.expect(name, cache.Expectation{Object: written, Deleted: step.Verb == plan.Delete})
	case apierrors.IsConflict(err), step.Verb == plan.Reset && apierrors.IsNotFound(err):
		return errStale
	case step.RequestsAddress && refused(err):
		return refusal{err}
	}
	return err
}

func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// await waits for a condition on what is in memory.
func await(ctx context.Context, condition func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return condition(), nil })
}
