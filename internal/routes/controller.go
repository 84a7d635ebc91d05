package routes

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

const (
	workersPerTenant = 4
	// quietRetries take about 25 seconds. They are usual while a pod is not yet behind its Service.
	quietRetries = 10
)

var (
	errNotAdmitted = errors.New("the API server did not have it reviewed; check that it can reach this webhook")
	errBehind      = errors.New("the host's Services are not being watched")
)

// state is a label of route_webhook_routes.
type state string

const (
	uncounted state = ""
	asWritten state = "as_written"
	rewritten state = "rewritten"
	pending   state = "pending"
	tooLarge  state = "too_large"
)

// routeAPI reaches the host's routes of one kind. Its methods return nil for one that is gone.
type routeAPI interface {
	read(context.Context, kubename.Ref) (*plan.Route, error)
	// readmit sends an empty patch, and returns the route as it is stored afterwards.
	readmit(context.Context, kubename.Ref) (*plan.Route, error)
}

// routeController sends a stored route through admission again when its backends are not as planned.
// It never rewrites one itself: if admission were out of reach, the syncer would undo that for ever.
// Its patch is empty, so replicas need no leader.
//
// The watches, which all tenants share, only queue routes. Each tenant's own workers plan them.
type routeController struct {
	planner *plan.Planner
	// current reports whether the planner's index is up to date.
	current      func() bool
	api          func(plan.Kind) routeAPI
	queue        *controller.Queue[*entry]
	dependencies controller.Dependencies[*entry]

	mu sync.Mutex
	// tenants are by host namespace.
	tenants map[string]*tenant
}

func newRouteController() *routeController {
	for _, s := range []state{asWritten, rewritten, pending, tooLarge} {
		routeStates.WithLabelValues(string(s))
	}
	queue := controller.NewQueue(controller.QueueOptions[*entry]{
		Workers: workersPerTenant, Tenant: func(e *entry) string { return e.Namespace },
		FirstRetry: 25 * time.Millisecond, MaxRetry: 10 * time.Second,
	})
	return &routeController{queue: queue, tenants: map[string]*tenant{}}
}

// put takes a route from the watch. nil removes it.
func (c *routeController) put(key routeKey, route *plan.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if route == nil {
		c.remove(key)
		return
	}
	t := c.tenants[key.Namespace]
	if t == nil {
		t = newTenant()
		c.tenants[key.Namespace] = t
	}
	e := t.routes[key]
	if e == nil {
		e = &entry{routeKey: key, tenant: t}
		t.routes[key] = e
	}
	if !reflect.DeepEqual(e.route, route) {
		e.keep(route)
		c.queue.Add(e)
	}
}

// retain removes the routes of a kind that are not named.
func (c *routeController) retain(kind plan.Kind, names sets.Set[kubename.Ref]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tenants {
		for key := range t.routes {
			if key.kind == kind && !names.Has(key.Ref) {
				c.remove(key)
			}
		}
	}
}

// remove leaves it to a worker to forget the route's state and dependencies. The caller holds mu.
func (c *routeController) remove(key routeKey) {
	t := c.tenants[key.Namespace]
	if t == nil || t.routes[key] == nil {
		return
	}
	e := t.routes[key]
	e.drop()
	e.deleted = true
	c.queue.Add(e)
	delete(t.routes, key)
	if len(t.routes) == 0 {
		delete(c.tenants, key.Namespace)
	}
}

func (c *routeController) serviceChanged(service kubename.Ref) {
	for _, name := range []kubename.Ref{service, everyService(service.Namespace)} {
		for _, e := range c.dependencies.Dependents(name) {
			c.queue.Add(e)
		}
	}
}

// namespaceChanged is for a namespace that the selector has begun or ceased to match.
func (c *routeController) namespaceChanged(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tenants[namespace]; t != nil {
		for _, e := range t.routes {
			c.queue.Add(e)
		}
	}
}

func (c *routeController) run(ctx context.Context) {
	c.queue.Run(ctx, func(ctx context.Context, e *entry) error {
		err := c.reconcile(ctx, e)
		if err == nil {
			return nil
		}
		retries := c.queue.NumRequeues(e)
		if retries == quietRetries {
			slog.Error("cannot update a route, and will keep trying", "kind", e.kind, "route", e.Ref, "error", err)
		}
		if retries >= quietRetries {
			failures.Inc()
		}
		return err
	})
}

func (c *routeController) reconcile(ctx context.Context, e *entry) error {
	reconciles.Inc()
	next, err := c.check(ctx, e)
	if err != nil {
		return err
	}
	e.setState(next)
	if next != pending {
		return nil
	}
	if !c.current() {
		return errBehind
	}
	writes.Inc()
	stored, err := c.api(e.kind).readmit(ctx, e.Ref)
	if err != nil || stored == nil {
		return err
	}
	if !c.planner.Plan(stored).Settled {
		return errNotAdmitted
	}
	slog.Info("updated a route", "kind", e.kind, "route", e.Ref)
	return nil
}

// check plans a route, tracks what the plan depends on, and returns the route's state.
func (c *routeController) check(ctx context.Context, e *entry) (state, error) {
	c.mu.Lock()
	route, deleted, asWrittenTooLarge := e.route, e.deleted, e.asWrittenTooLarge
	c.mu.Unlock()
	switch {
	case deleted || c.planner.LeftOut(e.kind, e.Namespace) != "":
		c.forget(e)
		return uncounted, nil
	case asWrittenTooLarge:
		c.forget(e)
		return tooLarge, nil
	case route == nil:
		var err error
		route, err = c.read(ctx, e)
		if err != nil || route == nil {
			return uncounted, err
		}
	}

	var p plan.Plan
	c.dependencies.Track(e, func() []kubename.Ref {
		p = c.planner.Plan(route)
		c.mu.Lock()
		defer c.mu.Unlock()
		return e.dependOn(p.Depends)
	})
	e.askForGrant(p)
	switch {
	case !p.Settled:
		return pending, nil
	case p.TooLarge:
		return tooLarge, nil
	case p.Record != "":
		return rewritten, nil
	}
	return asWritten, nil
}

// read fetches a route that is not kept in memory.
func (c *routeController) read(ctx context.Context, e *entry) (*plan.Route, error) {
	if err := e.tenant.reads.Wait(ctx); err != nil {
		return nil, err
	}
	return c.api(e.kind).read(ctx, e.Ref)
}

func (c *routeController) forget(e *entry) {
	c.dependencies.Forget(e)
	c.mu.Lock()
	defer c.mu.Unlock()
	e.dependOn(nil)
}

// askForGrant logs the first grant that a route lacks, once. When that is given, the next one is the first.
func (e *entry) askForGrant(p plan.Plan) {
	for _, d := range p.Decisions {
		missing := d.MissingGrants()
		if len(missing) == 0 {
			continue
		}
		grant := missing[0]
		if grant.Service != e.awaited {
			slog.Warn("a route's alias leads into another namespace without a grant, so it is not served", "kind", e.kind, "route", e.Ref,
				"vcluster", grant.Service.Origin.VCluster, "grant", "kubectl "+grant.Arguments())
		}
		e.awaited = grant.Service
		return
	}
	e.awaited = nil
}

// setState counts the route in route_webhook_routes.
func (e *entry) setState(next state) {
	if next == e.state {
		return
	}
	if e.state != uncounted {
		routeStates.WithLabelValues(string(e.state)).Dec()
	}
	if next != uncounted {
		routeStates.WithLabelValues(string(next)).Inc()
	}
	if next == tooLarge {
		slog.Warn("a route has too many backends, so it stays as vCluster wrote it; split it",
			"kind", e.kind, "route", e.Ref, "limit", plan.MaxBackends)
	}
	e.state = next
}
