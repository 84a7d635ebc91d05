package routes

import (
	"context"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

func labelTeamA(t *testing.T, label string) {
	t.Helper()
	_, err := env.Host.Kubectl(context.WithoutCancel(t.Context()), "label", "--overwrite", "namespace", "team-a", label)
	lab.Check(t, err)
}

// followsTheSelector checks a webhook that leaves out the namespaces with the label routes=off.
func followsTheSelector(t *testing.T, w *routelab.Webhook) {
	t.Helper()
	n := shop(t)
	labelTeamA(t, "routes=off")
	defer labelTeamA(t, "routes-")
	wantMetric(t, w, 0, "route_webhook_routes")
	patches := metric(t, w, "route_webhook_writes_total")

	n.alias("alias", "green")
	n.ingress("new", "alias:80")
	n.want("new", "alias:80")
	wantMetric(t, w, patches, "route_webhook_writes_total")

	labelTeamA(t, "routes=on")
	n.want("shop", "green:80")
	n.want("new", "green:80")
}

// The API server sends it every review here, as under a webhook configuration that has no selector.
func TestANamespaceThatIsLeftOutIsNeitherRewrittenNorPatched(t *testing.T) {
	lab.Check(t, account.Grant(t.Context(), lab.Grant{Rules: []rbacv1.PolicyRule{lab.Rule("", "namespaces", "list watch")}}))
	followsTheSelector(t, start(t, "--namespace-selector", "routes!=off"))
}

func TestAKindThatIsLeftOutIsNeitherRewrittenNorPatched(t *testing.T) {
	n := newTenant(t)
	n.services("web")
	n.alias("alias", "web")
	n.ingress("before", "alias:80")
	n.want("before", "alias:80")

	w := start(t, "--kinds", "HTTPRoute,TLSRoute")
	n.ingress("after", "alias:80")
	n.want("after", "alias:80")
	n.want("before", "alias:80")
	wantMetric(t, w, 0, "route_webhook_routes")
	wantMetric(t, w, 0, "route_webhook_writes_total")
}

func TestAChainCanBeKeptInItsNamespace(t *testing.T) {
	first := start(t)
	n, other := newTenant(t), newTenant(t)
	n.services("web")
	other.services("web")
	n.alias("near", "web")
	n.alias("far", "web."+other.namespace)
	n.ingress("before", "near:80", "far:80")
	n.wantRecord("before", true)
	lab.Eventually(t, func() error {
		route, err := n.host().Get(t.Context(), n.hostName("before"), metav1.GetOptions{})
		if err == nil && !strings.Contains(routelab.Backends(route), other.hostName("web")) {
			return fmt.Errorf("by default, the route has the backends %s", routelab.Backends(route))
		}
		return err
	})
	n.stopSyncer()
	first.Kill()

	start(t, "--cross-namespace=false")
	n.want("before", "web:80", "far:80")
	n.startSyncer()
	n.ingress("after", "near:80", "far:80")
	n.want("after", "web:80", "far:80")
}

func TestLongTheChartsSelectorReachesAdmissionAndTheController(t *testing.T) {
	reinstall := func(ctx context.Context, more ...string) {
		_, err := env.Host.Helm(ctx, "uninstall", "vclusterdns", "--namespace", routelab.Namespace)
		lab.Check(t, err)
		account, err = install(ctx, env.Host, more...)
		lab.Check(t, err)
	}
	t.Cleanup(func() { reinstall(context.Background()) })
	const values = `routes: {kinds: [Ingress], namespaceSelector: {matchExpressions: [{key: routes, operator: NotIn, values: ["off"]}]}}`
	reinstall(t.Context(), "-f", lab.TempFile(t, values))
	deployment, err := env.Host.Client.AppsV1().Deployments(routelab.Namespace).Get(t.Context(), routelab.Name, metav1.GetOptions{})
	lab.Check(t, err)

	w := start(t, append(deployment.Spec.Template.Spec.Containers[0].Args, "--lameduck=0")...)
	followsTheSelector(t, w)
	wantMetric(t, w, 1, "route_webhook_api_up")
}
