package routes

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

func TestAChangedServiceQueuesOnlyTheRoutesThatLookedItUp(t *testing.T) {
	c := newController()
	defer c.queue.ShutDown()
	c.planner = plan.New(&index.Index{}, "cluster.local.", nil)
	ref := func(name string) kubename.Ref { return kubename.Ref{Namespace: "team", Name: name} }
	put := func(name, service string) {
		c.put(routeKey{plan.Ingress, ref(name)}, &plan.Route{Ref: ref(name), Backends: []plan.Backend{{Target: plan.Target{Service: service, Port: 80}}}})
	}
	for _, step := range []struct {
		name string
		do   func()
		want []string
	}{
		{"new routes", func() { put("a", "web"); put("b", "web"); put("c", "db") }, []string{"a", "b", "c"}},
		{"a change of status alone", func() { put("a", "web") }, nil},
		{"their Service", func() { c.serviceChanged(ref("web")) }, []string{"a", "b"}},
		{"another Service", func() { c.serviceChanged(ref("cache")) }, nil},
		{"a new backend", func() { put("b", "db") }, []string{"b"}},
		{"the old backend", func() { c.serviceChanged(ref("web")) }, []string{"a"}},
		{"a list of another kind", func() { c.retain(plan.HTTPRoute, nil); c.serviceChanged(ref("db")) }, []string{"b", "c"}},
		{"a list that lacks one", func() { c.retain(plan.Ingress, sets.New(ref("a"), ref("c"))); c.serviceChanged(ref("db")) }, []string{"c"}},
	} {
		step.do()
		var got []string
		for c.queue.Len() > 0 {
			key, _ := c.queue.Get()
			if err := c.reconcile(t.Context(), key); err != nil {
				t.Fatal(err)
			}
			c.queue.Done(key)
			got = append(got, key.Name)
		}
		if slices.Sort(got); !slices.Equal(got, step.want) {
			t.Errorf("%s: queued %v, want %v", step.name, got, step.want)
		}
	}
	if c.retain(plan.Ingress, nil); len(c.dependents) > 0 {
		t.Errorf("with no routes, it still holds %v", c.dependents)
	}
}
