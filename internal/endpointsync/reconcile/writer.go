package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	requestTimeout = 30 * time.Second
	// cacheTimeout bounds the wait for a cache to show our own writes.
	cacheTimeout = 10 * time.Second
)

// Writer carries out plans for one name in one cluster, during one sync.
type Writer struct {
	// Have is what the name holds: what the cache showed, with each write since. Until Load, it may have stubs.
	Have plan.Objects
	// These say whether to trust it. They are the cache's, from before it was read.
	State, ServicesState cache.State
	// CreatesNamespace has the name's namespace made, if a write finds it missing.
	CreatesNamespace bool

	scope   *cache.Scope
	cluster cache.Cluster
	// done lists the steps that have succeeded, each with the object that it left.
	done []plan.Step
}

func newWriter(scope *cache.Scope, name kubename.Ref) *Writer {
	w := &Writer{scope: scope, cluster: scope.Cluster, State: scope.State(), ServicesState: scope.ServicesState()}
	w.Have = scope.Objects(name)
	return w
}

// Load readies Have for a plan that compares more than metadata.
func (w *Writer) Load(ctx context.Context) error { return w.scope.LoadOwn(ctx, &w.Have) }

// StepError is the failure of one step.
type StepError struct {
	Step plan.Step
	Err  error
}

func (e *StepError) Error() string { return fmt.Sprintf("%s: %v", e.Step, e.Err) }
func (e *StepError) Unwrap() error { return e.Err }

// Do carries out a plan that was made from Have, and returns it. It stops at the first step that fails,
// unless that is Independent.
func (w *Writer) Do(ctx context.Context, p plan.Plan) (plan.Plan, error) {
	before := len(w.done)
	var failure error
	for _, step := range p.Steps {
		if err := w.step(ctx, step); err != nil {
			failure = &StepError{step, err}
			if !step.Independent {
				return p, failure
			}
		}
	}
	if len(w.done) == before {
		return p, failure
	}
	for _, event := range p.Events {
		// The Loop logs the plan's problem, as a warning.
		if event != p.Problem {
			slog.Info(event.Message, "cluster", w.cluster.Name, "service", w.Have.Name, "reason", event.Reason)
		}
		w.recordEvent(ctx, event, true)
	}
	return p, failure
}

func (w *Writer) step(ctx context.Context, step plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := w.send(ctx, step)
	if apierrors.IsConflict(err) || step.Verb == plan.Patch && apierrors.IsNotFound(err) {
		return cache.ErrStale
	}
	if err != nil {
		return err
	}
	slog.Info(step.String(), "cluster", w.cluster.Name, "service", w.Have.Name)
	w.done = append(w.done, plan.Step{Verb: step.Verb, Object: object})
	return nil
}

// awaitCache returns once the cache shows our writes. A plan that was made before would repeat them.
func (w *Writer) awaitCache(ctx context.Context) {
	unseen := func(step plan.Step) bool { return !w.scope.Shows(step.Object, step.Verb == plan.Delete) }
	_ = Await(ctx, cacheTimeout, func() bool { return !slices.ContainsFunc(w.done, unseen) })
}

// Await waits for a condition on what is in memory.
func Await(ctx context.Context, timeout time.Duration, condition func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		return condition(), nil
	})
}

// outage reports whether a request failed because the API server is away, as its health has told.
func (w *Writer) outage(err error) bool {
	if w.cluster.Health.Up() {
		return false
	}
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code == http.StatusBadGateway || status.ErrStatus.Code == http.StatusServiceUnavailable
	}
	_, unanswered := errors.AsType[*url.Error](err)
	return unanswered
}
