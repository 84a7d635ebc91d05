package routes

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const maxBackends = 1000

func TestARoutePastTheLimitStaysAsVClusterWroteIt(t *testing.T) {
	w := share(t)
	n := newTenant(t)
	n.services("web")
	n.alias("alias", "web")
	times := func(count int, backend string) []string { return slices.Repeat([]string{backend}, count) }
	n.ingress("shop", times(maxBackends, "alias:80")...)
	n.want("shop", times(maxBackends, "web:80")...)

	n.ingress("shop", times(maxBackends+1, "alias:80")...)
	n.want("shop", times(maxBackends+1, "alias:80")...)
	n.wantRecord("shop", false)
	wantMetric(t, w, 1, "route_webhook_routes", "state=too_large")
	lab.Check(t, w.WaitLog(t.Context(), "route=team-a/"+n.hostName("shop")+" limit=1000"))

	n.ingress("shop", "alias:80")
	n.want("shop", "web:80")
	wantMetric(t, w, 0, "route_webhook_routes", "state=too_large")
}

// A tenant's budget holds 20,000 backends and names. The rest is read with the chart's permissions.
func TestLongRoutesPastATenantsBudgetFollowAChange(t *testing.T) {
	start(t)
	n := shop(t)
	const count = 24
	rest := func(route int) []string {
		var backends []string
		for i := range maxBackends - 1 {
			backends = append(backends, fmt.Sprintf("missing-%d-%d:80", route, i))
		}
		return backends
	}
	name := func(route int) string { return fmt.Sprint("large-", route) }
	for route := range count {
		n.ingress(name(route), append([]string{"alias:80"}, rest(route)...)...)
		n.wantRecord(name(route), true)
	}
	n.stopSyncer()
	n.alias("alias", "green")
	for route := range count {
		n.want(name(route), append([]string{"green:80"}, rest(route)...)...)
	}
}
