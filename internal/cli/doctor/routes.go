package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// checkRoutes finds a backend that is an alias or a replica, and that nothing serves.
func (e *exam) checkRoutes(ctx context.Context) {
	router := e.Router(ctx)
	for _, kind := range plan.Kinds() {
		routes, err := router.OnHost(ctx, kind)
		switch {
		case errors.Is(err, snapshot.ErrNoKind):
		case err != nil && kind == plan.Ingress:
			e.notChecked(onHost(string(kind), kubename.Ref{Namespace: e.VCluster.Namespace}), err)
		case err != nil:
			e.skip(string(kind)+"s on the host", err)
		case kind != plan.Ingress:
			e.checkUnsyncedRoutes(ctx, router, kind, routes)
		}
		for _, route := range routes {
			for _, backend := range route.Backends {
				switch object := onHost(string(kind), route.Host); {
				case backend.Served:
				case backend.Replica != nil:
					e.reportReplicaBackend(object, backend)
				case backend.IsAlias():
					e.reportAliasBackend(router, route, backend)
				}
			}
		}
	}
}

// checkUnsyncedRoutes looks at the Gateway routes that vCluster holds back until each backend has a twin.
func (e *exam) checkUnsyncedRoutes(ctx context.Context, router *explain.Router, kind plan.Kind, synced []explain.Route) {
	objects, err := e.Inside.Routes(ctx, kind, "")
	if err != nil && !errors.Is(err, snapshot.ErrNoKind) {
		e.skip(string(kind)+"s inside", err)
	}
	onHost := map[kubename.Ref]bool{}
	for _, route := range synced {
		onHost[route.Virtual] = true
	}
	for _, object := range objects {
		if onHost[kubename.Of(object)] || hasParent(object) {
			continue
		}
		for _, backend := range router.Unsynced(kind, object).Backends {
			if backend.Replica != nil {
				e.reportReplicaBackend(inside(string(kind), kubename.Of(object)), backend)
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

func (e *exam) reportReplicaBackend(object Object, backend explain.Backend) {
	problem := fmt.Sprintf("Its backend is the replica %s, which the host has no Service for.", backend.Replica)
	remedy := fmt.Sprintf("Add `routable: true` to the mapping with `to: %s` under endpointSync.fromHost in the chart's values. That lets the tenant publish the source.", backend.Replica)
	if backend.IsAlias() {
		problem = fmt.Sprintf("Its backend, the alias %s, leads to the replica %s, which the host has no Service for.", backend.Service, backend.Replica)
		remedy += " The alias needs route-webhook too."
	}
	if service := e.Inside.Service(backend.Replica.Ref); service.Labels[vcluster.LabelControlledBy] == vcluster.ControlledByVCluster {
		remedy = "Let endpoint-sync take the replica over first. " + remedy
	} else if !isReplica(service) {
		return // another controller's Service, which no mapping can make routable
	}
	e.report(Error, RouteToReplica, object, problem, remedy)
}

func (e *exam) reportAliasBackend(router *explain.Router, route explain.Route, backend explain.Backend) {
	alias, object := backend.Decision.Service, onHost(string(route.Kind), route.Host)
	problem := fmt.Sprintf("Its backend %s is not served: %s.", backend.Service, backend.Why)
	remedy := e.webhookRemedy(router, route, backend)
	switch {
	case route.Kind != plan.Ingress:
		e.report(Error, RouteToAlias, object, problem, remedy)
	case backend.Resolves && backend.Decision.Current == backend.Decision.Written:
		refuses := strings.Contains(route.Class, "traefik") || strings.Contains(route.Class, "contour")
		e.report(errorIf(refuses), IngressToAlias, object, problem+" It works only with a controller that is set to follow aliases.",
			fmt.Sprintf("%s If yours is, give `--ignore %s:%s`.", remedy, IngressToAlias, route.Host))
	default:
		result := "finds nothing"
		if reached := e.AsControllerReads(alias, e.Host.Settings.Config); reached != nil {
			result = "reaches the host's " + reached.String()
		}
		problem += fmt.Sprintf(" A controller that follows aliases resolves the text %s on the host, and %s.", explain.ExternalName(alias), result)
		e.report(Error, IngressToAlias, object, problem, remedy+e.dnsRemedy(alias))
	}
}

func (e *exam) webhookRemedy(router *explain.Router, route explain.Route, backend explain.Backend) string {
	switch d := backend.Decision; {
	case route.Virtual.Name == "":
		return "Write the route inside the vCluster, or name the twin at the end of the chain."
	case d.Verdict != plan.Rewritten && d.Current == d.Written:
		return fmt.Sprintf("Make the alias lead to a Service of the vCluster that has the port: `vclusterdns explain %s %s` shows its chain.", strings.ToLower(string(route.Kind)), route.Virtual)
	case router.Webhook == nil:
		return "Install route-webhook: add `routes: {enabled: true, image: IMAGE}` to the chart's values."
	default:
		webhook := router.Webhook.Deployment
		return "route-webhook puts it right once it runs and the API server reaches it. Read its log: " + kubectl(e.Host, webhook.Namespace, "logs deployment/%s", webhook.Name) + "."
	}
}

// dnsRemedy is for a controller that resolves the text of a target.
func (e *exam) dnsRemedy(alias *index.Service) string {
	config := e.Host.Settings.Config
	meant := e.TargetOnHost(alias, config)
	if meant.Service == nil {
		return ""
	}
	remedy := fmt.Sprintf(" Or, for a controller that follows aliases, set the externalName of %s to %s, which vclusterdns resolves inside too.",
		alias.Origin.Virtual, strings.TrimSuffix(meant.Name, "."))
	if meant.Service.Origin == nil {
		return remedy
	}
	virtual := meant.Service.Origin.Virtual.Namespace
	_, taken := config.Expose[virtual]
	config.Expose = map[string]vcluster.ID{virtual: e.VCluster}
	if !taken && virtual != "svc" && e.AsControllerReads(alias, config) == meant.Service {
		remedy += fmt.Sprintf(" Or add `expose %s %s` to the host's vclusterdns block, or to resolver.expose in the chart.", e.VCluster, virtual)
		if len(config.Namespaces) > 0 {
			remedy += " That needs `host` without a list of namespaces."
		}
	}
	return remedy
}
