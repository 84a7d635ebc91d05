package routes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// fakeHost has routes and no Services, so a route is settled unless it has a record.
type fakeHost struct {
	*routeController
	// frozen is a namespace whose requests get no answer.
	frozen string

	mu       sync.Mutex
	routes   map[kubename.Ref]*plan.Route
	requests []string
}

func newFakeHost() *fakeHost {
	h := &fakeHost{routeController: newRouteController(), routes: map[kubename.Ref]*plan.Route{}}
	h.planner = plan.New(&index.Index{}, plan.Config{HostDomain: "cluster.local."})
	h.current = func() bool { return true }
	h.api = func(plan.Kind) routeAPI { return h }
	return h
}

func parseRef(text string) kubename.Ref {
	namespace, name, _ := strings.Cut(text, "/")
	return kubename.Ref{Namespace: namespace, Name: name}
}

func (h *fakeHost) store(name, record string, services ...string) {
	route := &plan.Route{Ref: parseRef(name), Kind: plan.Ingress, Record: record}
	for _, service := range services {
		route.Backends = append(route.Backends, plan.Backend{Target: plan.Target{Service: service, Port: 80}})
	}
	h.mu.Lock()
	h.routes[route.Ref] = route
	h.mu.Unlock()
	h.put(routeKey{plan.Ingress, route.Ref}, route)
}

func (h *fakeHost) read(_ context.Context, ref kubename.Ref) (*plan.Route, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, "read "+ref.String())
	return h.routes[ref], nil
}

func (h *fakeHost) readmit(ctx context.Context, ref kubename.Ref) (*plan.Route, error) {
	if ref.Namespace == h.frozen {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, "patch "+ref.String())
	return &plan.Route{Ref: ref, Kind: plan.Ingress}, nil
}

// drain reconciles what is queued, and returns the names.
func (h *fakeHost) drain(t *testing.T) []string {
	var names []string
	for h.queue.Len() > 0 {
		e, _ := h.queue.Get()
		if err := h.reconcile(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		h.queue.Done(e)
		if !e.deleted {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return names
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i)
	}
	return names
}

func TestAChangedServiceQueuesOnlyTheRoutesThatLookedItUp(t *testing.T) {
	h := newFakeHost()
	defer h.queue.ShutDown()
	put := func(name, service string) { h.store("team/"+name, "", service) }
	changed := func(name string) { h.serviceChanged(parseRef("team/" + name)) }
	for _, step := range []struct {
		name string
		do   func()
		want []string
	}{
		{"new routes", func() { put("a", "web"); put("b", "web"); put("c", "db") }, []string{"a", "b", "c"}},
		{"a change of status alone", func() { put("a", "web") }, nil},
		{"their Service", func() { changed("web") }, []string{"a", "b"}},
		{"another Service", func() { changed("cache") }, nil},
		{"a new backend", func() { put("b", "db") }, []string{"b"}},
		{"the old backend", func() { changed("web") }, []string{"a"}},
		{"their namespace", func() { h.namespaceChanged("team") }, []string{"a", "b", "c"}},
		{"a list of another kind", func() { h.retain(plan.HTTPRoute, nil); changed("db") }, []string{"b", "c"}},
		{"a list that lacks one", func() { h.retain(plan.Ingress, sets.New(parseRef("team/c"))); changed("db") }, []string{"c"}},
		{"an empty list", func() { h.retain(plan.Ingress, nil) }, nil},
	} {
		step.do()
		if got := h.drain(t); !slices.Equal(got, step.want) {
			t.Errorf("%s: queued %v, want %v", step.name, got, step.want)
		}
	}
	if left := h.dependencies.Dependents(parseRef("team/db")); len(left)+len(h.tenants)+len(h.requests) > 0 {
		t.Errorf("with no routes, it still holds %v and %v, and it sent %v", left, h.tenants, h.requests)
	}
}

func TestRoutesPastATenantsBudgetAreReadInsteadOfKept(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := newFakeHost()
		defer h.queue.ShutDown()
		// Each backend costs twice: once in the route, and once as a dependency.
		names := numbered("route", tenantBudget/(2*plan.MaxBackends)+1)
		last := names[len(names)-1]
		for _, name := range names {
			h.store("big/"+name, "", numbered(name, plan.MaxBackends)...)
			h.drain(t)
		}
		big := h.tenants["big"]
		if want := []string{"read big/" + last}; big.spent != tenantBudget || !slices.Equal(h.requests, want) {
			t.Fatalf("it has spent %d and sent %v, want the whole budget and %v", big.spent, h.requests, want)
		}

		for _, step := range []struct {
			name string
			do   func()
			want []string
		}{
			{"any Service of that tenant", func() { h.serviceChanged(parseRef("big/" + last + "-7")) }, []string{"read big/" + last}},
			{"another tenant's route", func() { h.store("small/shop", "", "web") }, nil},
			{"another tenant's Service", func() { h.serviceChanged(parseRef("small/web")) }, nil},
			{"a route that is too large", func() { h.store("big/huge", "", numbered("web", plan.MaxBackends+1)...) }, nil},
			{"a route that is wrong", func() { h.store("big/shop", "stale", "web") }, []string{"read big/shop", "patch big/shop"}},
			{"no routes", func() { h.retain(plan.Ingress, nil) }, nil},
		} {
			h.requests = nil
			step.do()
			h.drain(t)
			if !slices.Equal(h.requests, step.want) {
				t.Errorf("%s: sent %v, want %v", step.name, h.requests, step.want)
			}
		}
		if big.spent != 0 {
			t.Errorf("with no routes, the tenant has still spent %d", big.spent)
		}
	})
}

func TestOneTenantsRequestsDoNotHoldUpAnothers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := newFakeHost()
		h.frozen = "slow"
		for _, name := range numbered("slow/route", 100) {
			h.store(name, "stale", "web")
		}
		h.store("quick/shop", "stale", "web")
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		h.run(ctx)
		if want := []string{"patch quick/shop"}; !slices.Equal(h.requests, want) {
			t.Errorf("sent %v, want %v", h.requests, want)
		}
	})
}
