package routes

import (
	"slices"

	"golang.org/x/time/rate"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

const (
	// tenantBudget is how many backends, and names that they depend on, are kept in memory for one
	// tenant. That is about 5 MiB. Routes past it are served as well, but read from the API server.
	tenantBudget = 20_000
	// readsPerSecond paces the reads of one tenant's routes that are not kept.
	readsPerSecond = 50
)

// tenant holds the routes of one host namespace.
type tenant struct {
	routes map[routeKey]*entry
	reads  *rate.Limiter
	// spent is the part of tenantBudget that the routes take.
	spent int
}

func newTenant() *tenant {
	return &tenant{routes: map[routeKey]*entry{}, reads: rate.NewLimiter(readsPerSecond, readsPerSecond)}
}

type routeKey struct {
	kind plan.Kind
	kubename.Ref
}

// entry is what the controller knows of one route.
type entry struct {
	routeKey
	tenant *tenant
	// state and awaited belong to the worker that has the entry. The controller's mutex guards the fields below.
	state state
	// awaited is the Service whose grant the log has last asked for, or nil.
	awaited *index.Service

	// route is the route as last seen, if it is kept.
	route *plan.Route
	// asWrittenTooLarge says that the route is too large and has no record, so that nothing is to
	// be done. Such a route is neither kept nor read.
	asWrittenTooLarge bool
	deleted           bool
	// routeCost and dependsCost are the entry's shares of its tenant's budget.
	routeCost, dependsCost int
}

// keep holds on to a route, if the tenant's budget has room for it.
func (e *entry) keep(route *plan.Route) {
	e.drop()
	e.asWrittenTooLarge = route.TooLarge() && route.Record == ""
	cost := route.Size()
	if !e.asWrittenTooLarge && e.tenant.spend(cost) {
		e.route, e.routeCost = route, cost
	}
}

// drop lets go of the route.
func (e *entry) drop() {
	e.tenant.spent -= e.routeCost
	e.route, e.routeCost = nil, 0
}

// dependOn returns what to track for a route that depends on these Services: the Services, if the
// budget has room for them, and otherwise their whole namespaces.
func (e *entry) dependOn(services []kubename.Ref) []kubename.Ref {
	e.tenant.spent -= e.dependsCost
	e.dependsCost = 0
	if e.tenant.spend(len(services)) {
		e.dependsCost = len(services)
		return services
	}
	var namespaces []kubename.Ref
	for _, service := range services {
		if all := everyService(service.Namespace); !slices.Contains(namespaces, all) {
			namespaces = append(namespaces, all)
		}
	}
	return namespaces
}

// everyService stands for all the Services of a namespace, among a route's dependencies.
func everyService(namespace string) kubename.Ref { return kubename.Ref{Namespace: namespace} }

func (t *tenant) spend(cost int) bool {
	if t.spent+cost > tenantBudget {
		return false
	}
	t.spent += cost
	return true
}
