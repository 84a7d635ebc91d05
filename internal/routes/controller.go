package routes

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

const (
	workers = 8
	// quietRetries take about 25 seconds. They are usual while a pod is not yet behind its Service.
	quietRetries = 10
)

var (
	errNotAdmitted = errors.New("the API server did not have it reviewed; check that it can reach this webhook")
	errBehind      = errors.New("the host's Services are not being watched")
)

type routeKey struct {
	kind plan.Kind
	kubename.Ref
}

// state is a label of route_webhook_routes.
type state string

const (
	asWritten state = "as_written"
	rewritten state = "rewritten"
	pending   state = "pending"
)

type cachedRoute struct {
	route   *plan.Route
	depends []kubename.Ref
	state   state
}

// controller sends a stored route through admission again when its backends are not as planned.
// It never rewrites one itself: if admission were out of reach, the syncer would undo that for ever.
// Its patch is empty, so replicas need no leader.
type controller struct {
	planner *plan.Planner
	current func() bool
	// readmit returns the route as it is stored afterwards.
	readmit func(context.Context, routeKey) (*plan.Route, error)
	queue   workqueue.TypedRateLimitingInterface[routeKey]

	mu     sync.Mutex
	routes map[routeKey]*cachedRoute
	// dependents holds, for a host Service's name, the routes whose plans looked it up.
	dependents map[kubename.Ref]sets.Set[routeKey]
}

func newController() *controller {
	for _, s := range []state{asWritten, rewritten, pending} {
		routeStates.WithLabelValues(string(s))
	}
	return &controller{
		routes: map[routeKey]*cachedRoute{}, dependents: map[kubename.Ref]sets.Set[routeKey]{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedMaxOfRateLimiter(
			workqueue.NewTypedItemExponentialFailureRateLimiter[routeKey](25*time.Millisecond, 10*time.Second),
			&workqueue.TypedBucketRateLimiter[routeKey]{Limiter: rate.NewLimiter(50, 500)},
		)),
	}
}

// put stores a route. nil removes it.
func (c *controller) put(key routeKey, route *plan.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.routes[key]
	switch {
	case route == nil && cached != nil:
		c.track(key, nil, "")
		delete(c.routes, key)
	case route == nil:
	case cached == nil:
		c.routes[key] = &cachedRoute{route: route}
		c.queue.Add(key)
	case !reflect.DeepEqual(cached.route, route):
		cached.route = route
		c.queue.Add(key)
	}
}

// retain removes the routes of a kind that are not named.
func (c *controller) retain(kind plan.Kind, names sets.Set[kubename.Ref]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.routes {
		if key.kind == kind && !names.Has(key.Ref) {
			c.track(key, nil, "")
			delete(c.routes, key)
		}
	}
}

func (c *controller) serviceChanged(service kubename.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.dependents[service] {
		c.queue.Add(key)
	}
}

// track replaces what a cached route depends on, and its state. The caller holds mu.
func (c *controller) track(key routeKey, depends []kubename.Ref, next state) {
	cached := c.routes[key]
	for _, service := range cached.depends {
		if c.dependents[service].Delete(key).Len() == 0 {
			delete(c.dependents, service)
		}
	}
	for _, service := range depends {
		if c.dependents[service] == nil {
			c.dependents[service] = sets.Set[routeKey]{}
		}
		c.dependents[service].Insert(key)
	}
	if cached.state != "" {
		routeStates.WithLabelValues(string(cached.state)).Dec()
	}
	if next != "" {
		routeStates.WithLabelValues(string(next)).Inc()
	}
	cached.depends, cached.state = depends, next
}

func (c *controller) run(ctx context.Context) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for c.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	running.Wait()
}

func (c *controller) next(ctx context.Context) bool {
	key, stopped := c.queue.Get()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer c.queue.Done(key)
	err := c.reconcile(ctx, key)
	if err == nil {
		c.queue.Forget(key)
		return true
	}
	retries := c.queue.NumRequeues(key)
	if retries == quietRetries {
		slog.Error("cannot update a route, and will keep trying", "kind", key.kind, "route", key.Ref, "error", err)
	}
	if retries >= quietRetries {
		failures.Inc()
	}
	c.queue.AddRateLimited(key)
	return true
}

func (c *controller) reconcile(ctx context.Context, key routeKey) error {
	reconciles.Inc()
	if c.settled(key) {
		return nil
	}
	if !c.current() {
		return errBehind
	}
	writes.Inc()
	stored, err := c.readmit(ctx, key)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case stored != nil && !c.planner.Plan(stored).Settled:
		return errNotAdmitted
	}
	slog.Info("updated a route", "kind", key.kind, "route", key.Ref)
	return nil
}

// settled plans under the lock, so a Service that changes meanwhile finds the route among its dependents.
func (c *controller) settled(key routeKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.routes[key]
	if cached == nil {
		return true
	}
	p := c.planner.Plan(cached.route)
	next := asWritten
	if !p.Settled {
		next = pending
	} else if p.Record != "" {
		next = rewritten
	}
	c.track(key, p.Depends, next)
	return p.Settled
}
