package doctor_test

import (
	"slices"
	"strings"
	"testing"

	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

func TestRoutes(t *testing.T) {
	const route, nginx, traefik = " team/shop-x-shop-x-dev", "kubernetes.io/ingress.class: nginx", "kubernetes.io/ingress.class: traefik"
	replica := []string{st.Service("shop/db", ours, "clusterIP: None"), st.Slice("shop/db", "10.1.2.3", true)}
	with := func(host ...string) st.Clusters {
		return st.Clusters{Host: host, Inside: replica, Synced: specs{
			"shop/web": web, "shop/front": st.AliasTo("web.shop"), "shop/by-twin": st.AliasTo("web-x-shop-x-dev.team.svc.cluster.local"),
			"shop/mail": st.AliasTo("mail.example.org"), "shop/to-db": st.AliasTo("db.shop"),
		}}
	}
	unsynced := func(unserved ...string) st.Clusters {
		return st.Clusters{Inside: append(slices.Clone(replica), st.Route("HTTPRoute", "shop/shop", "", "db")), Unserved: unserved}
	}
	diagnose(t, []diagnosis{
		{"to a Service", with(st.SyncedRoute("Ingress", "shop", "", "web"), st.SyncedRoute("HTTPRoute", "shop", "", "web")), nil},
		{"an Ingress to an alias", with(st.SyncedRoute("Ingress", "shop", "", "front")),
			findings{"ingress-to-alias" + route: "Install route-webhook"}},
		{"an HTTPRoute to an alias", with(st.SyncedRoute("HTTPRoute", "shop", "", "front")),
			findings{"route-to-alias" + route: "Install route-webhook"}},
		{"that route-webhook has passed over", with(append(webhook("", st.Ready), st.SyncedRoute("Ingress", "shop", "", "front"))...),
			findings{"ingress-to-alias" + route: "logs deployment/webhook`"}},
		{"that route-webhook has rewritten", with(st.RewrittenRoute(t, "Ingress", "shop", "front", with())), nil},
		{"an HTTPRoute that it has rewritten", with(st.RewrittenRoute(t, "HTTPRoute", "shop", "front", with())), nil},
		{"to an outside name", with(st.SyncedRoute("HTTPRoute", "shop", "", "mail")),
			findings{"route-to-alias" + route: "the chain leaves the vCluster"}},
		{"by translated name, behind nginx", with(st.SyncedRoute("Ingress", "shop", nginx, "by-twin")), nil},
		{"by virtual name, behind nginx", with(st.SyncedRoute("Ingress", "shop", nginx, "front")),
			findings{"ingress-to-alias" + route: "`expose team/dev shop`"}},
		{"by translated name, behind Traefik", with(st.SyncedRoute("Ingress", "shop", traefik, "by-twin")),
			findings{"ingress-to-alias" + route: "Severity:error"}},
		{"by translated name, behind who knows what", with(st.SyncedRoute("Ingress", "shop", "", "by-twin")),
			findings{"ingress-to-alias" + route: "Severity:warning"}},
		{"to a replica", with(st.SyncedRoute("Ingress", "shop", "", "db")),
			findings{"route-to-replica" + route: "`routable: true` to the mapping with `to: shop/db`"}},
		{"to an alias to a replica", with(st.SyncedRoute("Ingress", "shop", "", "to-db")),
			findings{"route-to-replica" + route: "needs route-webhook too"}},
		{"to a routable replica", with(st.SyncedRoute("Ingress", "shop", "", "db"), st.Twin("team/dev", "shop/db", "clusterIP: 10.96.3.3")), nil},
		{"held back for a replica", unsynced(), findings{"route-to-replica shop/shop": "routable"}},
		{"on a host without the Gateway API", unsynced("httproutes", "tlsroutes"), nil},
	})
}

func TestAnIngressClassIsKnownByItsController(t *testing.T) {
	behind := func(name, controller, metadata, annotation string) st.Clusters {
		return st.Clusters{Synced: specs{"shop/web": web, "shop/front": st.AliasTo("web-x-shop-x-dev.team.svc.cluster.local")}, Host: []string{
			st.Object("networking.k8s.io/v1", "IngressClass", "/"+name, metadata, "spec: {controller: "+controller+"}"),
			st.SyncedRoute("Ingress", "shop", annotation, "front"),
		}}
	}
	const class, traefik = "kubernetes.io/ingress.class: ", "traefik.io/ingress-controller"
	refused := findings{"ingress-to-alias team/shop-x-shop-x-dev": "Severity:error"}
	forbidden := behind("traefik", traefik, "", class+"traefik")
	forbidden.Forbidden = []string{"ingressclasses"}
	diagnose(t, []diagnosis{
		{"Traefik as public", behind("public", traefik, "", class+"public"), refused},
		{"Traefik as nginx", behind("nginx", traefik, "", class+"nginx"), refused},
		{"Traefik as the default", behind("public", traefik, "annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}", ""), refused},
		{"nginx as public", behind("public", "k8s.io/ingress-nginx", "", class+"public"), nil},
		{"by its name, without the permission", forbidden, refused},
	})
}

func TestRoutesAreJudgedByTheWebhooksSettings(t *testing.T) {
	const route = " team/shop-x-shop-x-dev"
	with := func(args string, routes ...string) st.Clusters {
		return st.Clusters{Host: append(webhook(args, st.Ready), routes...), Synced: specs{
			"shop/web": web, "shop/api": "clusterIP: 10.96.1.2, ports: [{port: 8080, protocol: TCP}]",
			"shop/front": st.AliasTo("api") + ", ports: [{port: 80, targetPort: 8080, protocol: TCP}]",
		}}
	}
	toAlias := st.SyncedRoute("Ingress", "shop", "", "front")
	large := func(backend string, count int) string {
		more := strings.Repeat("{name: web-x-shop-x-dev, port: 80}, ", count-1)
		return strings.Replace(st.SyncedRoute("HTTPRoute", "shop", "", backend), "backendRefs: [", "backendRefs: ["+more, 1)
	}
	diagnose(t, []diagnosis{
		{"a targetPort, not yet replaced", with("", toAlias), findings{"ingress-to-alias" + route: "route-webhook has not replaced it"}},
		{"a targetPort, replaced", with("", st.RewrittenRoute(t, "Ingress", "shop", "front", with(""))), nil},
		{"a rule for the alias", with("", st.SyncedRoute("Ingress", "shop", "alb.ingress.kubernetes.io/conditions.front-x-shop-x-dev: '[]'", "front")),
			findings{"ingress-to-alias" + route: "would shed that access rule"}},
		{"kinds", with("--kinds=HTTPRoute", toAlias), findings{"ingress-to-alias" + route: "routes.kinds"}},
		{"namespaceSelector", with("--namespace-selector=a=b", toAlias), findings{"ingress-to-alias" + route: "routes.namespaceSelector"}},
		{"a namespaceSelector that fits", with("--namespace-selector=kubernetes.io/metadata.name=team", toAlias),
			findings{"ingress-to-alias" + route: "has not replaced it"}},
		{"at the limit", with("", large("web", plan.MaxBackends)), nil},
		{"past the limit", with("", large("front", plan.MaxBackends+1)), findings{"route-too-large" + route: "Severity:error"}},
		{"past it, with no alias", with("", large("web", plan.MaxBackends+1)), findings{"route-too-large" + route: "Severity:warning"}},
	})
}

func TestAnAliasIntoAnotherNamespace(t *testing.T) {
	const route, command = "missing-grant team/shop-x-shop-x-dev", "-n db annotate --overwrite service admin vclusterdns/allow-aliases-from="
	with := func(host ...string) st.Clusters {
		return st.Clusters{Host: host, Synced: specs{"db/admin": web, "shop/front": st.AliasTo("admin.db"), "other/front": st.AliasTo("admin.db")}}
	}
	toAlias, running := st.SyncedRoute("Ingress", "shop", "", "front"), webhook("", st.Ready)
	granted := strings.Replace(st.Twin("team/dev", "db/admin", web), "annotations: {", "annotations: {vclusterdns/allow-aliases-from: shop, ", 1)
	rewritten := st.RewrittenRoute(t, "Ingress", "shop", "front", with(granted))
	published := endpointSync("team/dev", "toHost: [{from: other/front, to: public}]", st.Ready)
	lagging := with(append(running, rewritten)...)
	lagging.Inside = []string{st.Service("db/admin", "annotations: {vclusterdns/allow-aliases-from: shop}", web)}
	diagnose(t, []diagnosis{
		{"with no grant", with(append(running, toAlias)...), findings{route: "`kubectl --context inside " + command + "shop`"}},
		{"with none, and no webhook", with(toAlias),
			findings{route: "Severity:error", "ingress-to-alias team/shop-x-shop-x-dev": "Install route-webhook"}},
		{"with a grant", with(append(running, granted, rewritten)...), nil},
		{"before an upgrade", with(append(running, rewritten)...), findings{route: "Severity:warning"}},
		{"with one that the twin lacks", lagging, findings{route: "has not reached the twin"}},
		{"with crossNamespace", with(append(webhook("--cross-namespace=true", st.Ready), rewritten)...), nil},
		{"from two namespaces", with(slices.Concat(running, published, []string{toAlias})...),
			findings{route: command + "other,shop`", "missing-grant team/public": command + "other,shop`"}},
	})
}
