package doctor

import (
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// checkRoutes finds a backend that is an alias or a replica, and that nothing serves.
func (e *exam) checkRoutes() {
	router := e.Router()
	for _, kind := range plan.Kinds() {
		routes, err := router.OnHost(kind)
		switch {
		case kind == plan.Ingress:
			e.notCheckedIf(err, onHost(string(kind), kubename.Ref{Namespace: e.VCluster.Namespace}))
		case err != nil:
			e.skipIf(err, string(kind)+"s on the host")
		default:
			e.checkUnsyncedRoutes(router, kind, routes)
		}
		for _, route := range routes {
			e.checkRoute(router, route)
		}
	}
}

func (e *exam) checkRoute(router *snapshot.Router, route snapshot.Route) {
	object := onHost(string(route.Kind), route.Host)
	if route.TooLarge {
		// Without an alias it needs no webhook yet, so that matters only where one is installed.
		hasAlias := slices.ContainsFunc(route.Backends, snapshot.Backend.IsAlias)
		if hasAlias || router.Webhook != nil && route.Virtual.Name != "" {
			e.report(errorIf(hasAlias), RouteTooLarge, object,
				"It has %d backends, and route-webhook's limit is %d. It stays as vCluster wrote it, so no alias in it is served.",
				len(route.Backends), plan.MaxBackends).
				fix("Split it into routes that are within the limit.")
		}
	}
	for _, backend := range route.Backends {
		switch {
		case backend.Served:
		case len(backend.Grants) > 0 && route.Virtual.Name != "":
			d := backend.Decision
			e.reportMissingGrants(object, "Its backend "+backend.Service, d.Current != d.Written, d.MissingGrants())
			if router.Webhook == nil {
				e.reportAliasBackend(router, route, backend)
			}
		case backend.Replica != nil:
			e.reportReplicaBackend(object, backend)
		case backend.IsAlias() && !route.TooLarge:
			e.reportAliasBackend(router, route, backend)
		}
	}
}

// checkUnsyncedRoutes looks at the Gateway routes that vCluster holds back until each backend has a twin.
func (e *exam) checkUnsyncedRoutes(router *snapshot.Router, kind plan.Kind, synced []snapshot.Route) {
	routes, err := router.Unsynced(kind, "", synced)
	e.skipIf(err, string(kind)+"s inside")
	for _, route := range routes {
		for _, backend := range route.Backends {
			if backend.Replica != nil && !hasParent(route.Object) {
				e.reportReplicaBackend(inside(string(kind), route.Virtual), backend)
			}
		}
	}
}

// hasParent reports whether a controller, which must be the tenant's own, has taken a route up.
func hasParent(object plan.Object) bool {
	switch route := object.(type) {
	case *gatewayv1.HTTPRoute:
		return len(route.Status.Parents) > 0
	case *gatewayv1.TLSRoute:
		return len(route.Status.Parents) > 0
	default:
		return false
	}
}

func (e *exam) reportReplicaBackend(object Object, backend snapshot.Backend) {
	replica := e.Inside.Service(backend.Replica.Ref)
	if !isReplica(replica) {
		return // This is another controller's Service, which no mapping can make routable.
	}
	subject := "Its backend is"
	if backend.IsAlias() {
		subject = "Its backend, the alias " + backend.Service + ", leads to"
	}
	f := e.report(Error, RouteToReplica, object, "%s the replica %s, which the host has no Service for.", subject, backend.Replica)
	if isVClusters(replica) {
		f.fix("Let endpoint-sync take the replica over first.")
	}
	f.fix("Add `routable: true` to the mapping with `to: %s` %s. That lets the tenant publish the source.",
		backend.Replica, e.syncer.whereRoutable())
	if backend.IsAlias() {
		f.fix("The alias needs route-webhook too.")
	}
}

func (e *exam) reportAliasBackend(router *snapshot.Router, route snapshot.Route, backend snapshot.Backend) {
	d := backend.Decision
	object := onHost(string(route.Kind), route.Host)
	f := e.report(Error, IngressToAlias, object, "Its backend %s is not served: %s.", backend.Service, backend.Why)
	switch {
	case route.Virtual.Name == "":
		f.fix("Write the route inside the vCluster, or name the twin at the end of the chain.")
	case slices.Contains([]plan.Verdict{plan.KindLeftOut, plan.NamespaceLeftOut}, d.Verdict):
		f.fix("Change that setting in the chart's values, or make the route name a Service that is no alias.")
	case d.Verdict == plan.NamedByRule || d.Verdict == plan.Authenticates:
		f.fix("Make the route name a Service that is no alias, and give that one the rule.")
	case d.Verdict != plan.Rewritten && d.Verdict != plan.LacksGrant:
		f.fix("Make the alias lead to a Service of the vCluster that has the port: `vclusterdns explain %s %s` shows its chain.",
			strings.ToLower(string(route.Kind)), route.Virtual)
	case router.Webhook == nil:
		f.fix("Install route-webhook: add `routes: {enabled: true, image: IMAGE}` to the chart's values.").causedBy(backend.Why)
	default:
		f.fix("route-webhook puts it right once it runs and the API server reaches it. Read its log: %s.",
			kubectl(e.Host, router.Webhook.Namespace, "logs deployment/%s", router.Webhook.Deployment.Name)).causedBy(backend.Why)
	}

	switch {
	case route.Kind != plan.Ingress:
		f.Check = RouteToAlias
	case backend.Resolves && d.Current == d.Written:
		controller, err := router.Controller(route)
		e.skipIf(err, "which controller an Ingress's class has")
		f.Severity = errorIf(strings.Contains(controller, "traefik") || strings.Contains(controller, "contour"))
		f.Problem += " It works only with a controller that is set to follow aliases."
		f.fix("If yours is, give `--ignore %s:%s`.", IngressToAlias, route.Host)
	default:
		e.addDNSAdvice(f, d.Service)
	}
}

// addDNSAdvice is for a controller that resolves the text of a target.
func (e *exam) addDNSAdvice(f *Finding, alias *index.Service) {
	config, result := e.Host.Settings.Config, "finds nothing"
	if reached := e.AsControllerReads(alias, config); reached != nil {
		result = "reaches the host's " + reached.String()
	}
	f.Problem += fmt.Sprintf(" A controller that follows aliases resolves the text %s on the host, and %s.",
		snapshot.ExternalName(alias), result)
	meant := e.TargetOnHost(alias, config)
	if meant.Service == nil {
		return
	}
	f.fix("Or, for a controller that follows aliases, set the externalName of %s to %s, which vclusterdns resolves inside too.",
		alias.Origin.Virtual, strings.TrimSuffix(meant.Name, "."))
	if meant.Service.Origin == nil {
		return
	}
	namespace := meant.Service.Origin.Virtual.Namespace
	_, taken := config.Expose[namespace]
	config.Expose = map[string]vcluster.ID{namespace: e.VCluster}
	if !taken && namespace != "svc" && e.AsControllerReads(alias, config) == meant.Service {
		f.fix("Or add `expose %s %s` to the host's vclusterdns block, or to resolver.expose in the chart.", e.VCluster, namespace)
		if len(config.Namespaces) > 0 {
			f.fix("That needs `host` without a list of namespaces.")
		}
	}
}
