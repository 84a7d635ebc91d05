package routes

import (
	"context"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// grant sets the namespaces whose aliases may lead to a Service.
func (n *tenant) grant(service, namespaces string) {
	n.t.Helper()
	_, err := n.v.Kubectl(n.t.Context(), "-n", n.namespace, "annotate", "--overwrite", "service", service, "vclusterdns/allow-aliases-from="+namespaces)
	lab.Check(n.t, err)
}

// wantBackend waits until the host's copy of a route has one backend, which may be of another namespace.
func (n *tenant) wantBackend(name, hostName string) {
	n.t.Helper()
	n.wait(name, func(route *unstructured.Unstructured) error {
		if got := routelab.Backends(route); got != hostName+":80" {
			return fmt.Errorf("the host's %s has the backends %q, want %s", name, got, hostName)
		}
		return nil
	})
}

func TestAnAliasIntoAnotherNamespaceNeedsAGrant(t *testing.T) {
	w := share(t)
	front, db := newTenant(t), newTenant(t)
	db.services("admin")
	front.alias("alias", "admin."+db.namespace)
	front.ingress("shop", "alias:80")
	command := fmt.Sprintf("kubectl -n %s annotate --overwrite service admin vclusterdns/allow-aliases-from=%s", db.namespace, front.namespace)
	lab.Eventually(t, func() error {
		if !strings.Contains(w.Log(), command) {
			return fmt.Errorf("the log lacks %q", command)
		}
		return nil
	})
	front.want("shop", "alias:80")

	_, err := dev.Kubectl(t.Context(), strings.Fields(command)[1:]...)
	lab.Check(t, err)
	front.wantBackend("shop", db.hostName("admin"))
	db.grant("admin", "someone-else")
	front.want("shop", "alias:80")
	db.grant("admin", "*")
	front.wantBackend("shop", db.hostName("admin"))
}

func TestCrossNamespaceNeedsNoGrantUntilItIsTurnedOff(t *testing.T) {
	first := start(t, "--cross-namespace=true")
	n, other := newTenant(t), newTenant(t)
	other.services("web")
	n.alias("far", "web."+other.namespace)
	n.ingress("shop", "far:80")
	n.wantBackend("shop", other.hostName("web"))
	n.stopSyncer()
	first.Kill()

	start(t)
	n.want("shop", "far:80")
}

func TestAnAccessRuleKeepsItsBackend(t *testing.T) {
	share(t)
	n := shop(t)
	n.annotate("shop", "alb.ingress.kubernetes.io/conditions."+n.hostName("alias"), `[{"field":"source-ip"}]`)
	n.want("shop", "alias:front")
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
