package endpointsync

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const workers = 16

type queue = workqueue.TypedRateLimitingInterface[kubename.Ref]

func newQueue() queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[kubename.Ref](20*time.Millisecond, 15*time.Second))
}

// work runs the workers of a queue, and returns once ctx has ended and nothing is being written.
func work(ctx context.Context, q queue, syncName func(context.Context, kubename.Ref)) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := q.Get(); !closed && ctx.Err() == nil; name, closed = q.Get() {
				syncName(ctx, name)
				q.Done(name)
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	running.Wait()
}

// attempt is what a planner is told of a name.
type attempt struct {
	name  kubename.Ref
	have  plan.Objects
	state cache.State // of have
	// refusal and askAgain are as in plan.Input.
	refusal  string
	askAgain bool
}

// verdict is what a planner makes of a name.
type verdict struct {
	plan.Plan
	// mapped is false for a name that no mapping asks for.
	mapped bool
}

// controller reconciles the Service names of one cluster. There is one for the vCluster, and one for the host.
type controller struct {
	queue  queue
	writer *writer
	plan   func(attempt) verdict

	mu       sync.Mutex
	statuses map[kubename.Ref]status
}

func newController(w *writer, planner func(attempt) verdict) *controller {
	return &controller{queue: newQueue(), writer: w, plan: planner, statuses: map[kubename.Ref]status{}}
}

// sync makes one name right. It is safe to repeat, and to break off anywhere.
func (c *controller) sync(ctx context.Context, name kubename.Ref) {
	have, cached, wait := c.writer.Read(name)
	if wait > 0 {
		c.queue.AddAfter(name, wait) // the watch brings it back sooner
		return
	}
	before := c.status(name)
	if wait := before.awaitReturn(have.Service); wait > 0 {
		c.setStatus(name, before, true)
		c.queue.AddAfter(name, wait)
		return
	}
	a := attempt{name: name, have: have, state: cached, askAgain: before.mayAskAgain()}
	v := c.plan(a)
	err := c.writer.Execute(ctx, name, &a.have, v.Plan)
	if no, ok := errors.AsType[refusal](err); ok {
		a.refusal = no.Error()
		v = c.plan(a)
		err = c.writer.Execute(ctx, name, &a.have, v.Plan)
	}
	if ctx.Err() != nil {
		return
	}

	after := before
	switch {
	case err == nil && v.Waiting, outage(c.writer.cluster, err):
		after.state = pending
	case err == nil:
		after.state, after.problem = stateOf(v.Problem), v.Problem
		if after.refused(v.Refusal, a.askAgain); !after.askAgainAt.IsZero() {
			c.queue.AddAfter(name, time.Until(after.askAgainAt))
		}
	case !errors.Is(err, errStale):
		after.state, after.problem = blocked, plan.Event{Reason: plan.WriteFailed, Message: err.Error()}
	}
	after.taken = v.Problem.Reason == plan.NameTaken && a.have.Service != nil
	if err == nil {
		c.queue.Forget(name)
	} else {
		c.queue.AddRateLimited(name)
	}
	if after.problem != before.problem && after.problem != (plan.Event{}) {
		slog.Warn(after.problem.Message, "cluster", c.writer.name, "service", name, "reason", after.problem.Reason)
		if after.state == blocked || a.have.Service == nil { // then no annotation says so
			c.writer.recordEvent(ctx, name, a.have.Service, after.problem, false)
		}
	}
	c.setStatus(name, after, v.mapped || err != nil)
}

func (c *controller) status(name kubename.Ref) status {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, known := c.statuses[name]; known {
		return s
	}
	return status{state: pending}
}

func (c *controller) setStatus(name kubename.Ref, s status, keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep {
		c.statuses[name] = s
	} else {
		delete(c.statuses, name)
	}
}
