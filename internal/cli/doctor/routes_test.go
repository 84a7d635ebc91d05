package doctor_test

import (
	"slices"
	"testing"

	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

func TestRoutes(t *testing.T) {
	const route, nginx, traefik = " team/shop-x-shop-x-dev", "kubernetes.io/ingress.class: nginx", "kubernetes.io/ingress.class: traefik"
	replica := []string{st.Service("shop/db", ours, "clusterIP: None"), st.Slice("shop/db", "10.1.2.3", true)}
	with := func(host ...string) st.Clusters {
		return st.Clusters{Host: host, Inside: replica, Synced: specs{
			"shop/web": web, "shop/front": st.AliasTo("web.shop"), "shop/by-host-name": st.AliasTo("web-x-shop-x-dev.team.svc.cluster.local"),
			"shop/mail": st.AliasTo("mail.example.org"), "shop/to-db": st.AliasTo("db.shop"),
		}}
	}
	unsynced := func(unserved ...string) st.Clusters {
		return st.Clusters{Inside: append(slices.Clone(replica), st.Route("HTTPRoute", "shop/shop", "", "db")), Unserved: unserved}
	}
	diagnose(t, []diagnosis{
		{"to a Service", with(st.SyncedRoute("Ingress", "shop", "", "web"), st.SyncedRoute("HTTPRoute", "shop", "", "web")), nil},
		{"an Ingress to an alias", with(st.SyncedRoute("Ingress", "shop", "", "front")), findings{"ingress-to-alias" + route: "Install route-webhook"}},
		{"an HTTPRoute to an alias", with(st.SyncedRoute("HTTPRoute", "shop", "", "front")), findings{"route-to-alias" + route: "Install route-webhook"}},
		{"that route-webhook has passed over", with(append(webhook("", st.Ready), st.SyncedRoute("Ingress", "shop", "", "front"))...),
			findings{"ingress-to-alias" + route: "logs deployment/webhook`"}},
		{"that route-webhook has rewritten", with(st.RewrittenRoute(t, "Ingress", "shop", "front", with())), nil},
		{"an HTTPRoute that it has rewritten", with(st.RewrittenRoute(t, "HTTPRoute", "shop", "front", with())), nil},
		{"to an outside name", with(st.SyncedRoute("HTTPRoute", "shop", "", "mail")), findings{"route-to-alias" + route: "the chain leaves the vCluster"}},
		{"by host name, behind nginx", with(st.SyncedRoute("Ingress", "shop", nginx, "by-host-name")), nil},
		{"by virtual name, behind nginx", with(st.SyncedRoute("Ingress", "shop", nginx, "front")), findings{"ingress-to-alias" + route: "`expose team/dev shop`"}},
		{"by host name, behind Traefik", with(st.SyncedRoute("Ingress", "shop", traefik, "by-host-name")), findings{"ingress-to-alias" + route: "Severity:error"}},
		{"by host name, behind who knows what", with(st.SyncedRoute("Ingress", "shop", "", "by-host-name")), findings{"ingress-to-alias" + route: "Severity:warning"}},
		{"to a replica", with(st.SyncedRoute("Ingress", "shop", "", "db")), findings{"route-to-replica" + route: "`routable: true` to the mapping with `to: shop/db`"}},
		{"to an alias to a replica", with(st.SyncedRoute("Ingress", "shop", "", "to-db")), findings{"route-to-replica" + route: "needs route-webhook too"}},
		{"to a routable replica", with(st.SyncedRoute("Ingress", "shop", "", "db"), st.Twin("team/dev", "shop/db", "clusterIP: 10.96.3.3")), nil},
		{"held back for a replica", unsynced(), findings{"route-to-replica shop/shop": "routable"}},
		{"on a host without the Gateway API", unsynced("httproutes", "tlsroutes"), nil},
	})
}
