package pods

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// syncedIngress is vCluster's copy of an Ingress whose backend is the alias default/translated.
const syncedIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  namespace: team-a
  name: %[1]s-x-default-x-dev
  labels: {vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: default}
  annotations: {vcluster.loft.sh/object-name: %[1]s, vcluster.loft.sh/object-namespace: default}
spec: {defaultBackend: {service: {name: translated-x-default-x-dev, port: {number: 80}}}}
`

func TestRouteWebhookRunsFromTheChart(t *testing.T) {
	t.Parallel()
	lab.Hold(t, &theRouteWebhook)
	const end = "web-x-shop-x-dev"
	lab.Check(t, env.Host.Apply(t.Context(), fmt.Sprintf(syncedIngress, "early")))
	release := lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "routes"}
	release.Install(t, "routes: {enabled: true, image: "+node.Image("route-webhook")+"}")

	t.Run("a route from before the install is put right", func(t *testing.T) {
		lab.Eventually(t, func() error {
			ingress, err := env.Host.Client.NetworkingV1().Ingresses("team-a").Get(t.Context(),
				"early-x-default-x-dev", metav1.GetOptions{})
			if err == nil && ingress.Spec.DefaultBackend.Service.Name != end {
				return fmt.Errorf("the backend is %s", ingress.Spec.DefaultBackend.Service.Name)
			}
			return err
		})
	})
	// Nothing is stored in a dry run, so only admission can have changed it.
	t.Run("the API server reaches the webhook through its Service", func(t *testing.T) {
		manifest := lab.TempFile(t, fmt.Sprintf(syncedIngress, "late"))
		lab.Eventually(t, func() error {
			backend, err := env.Host.Kubectl(t.Context(), "create", "-f", manifest, "--dry-run=server", "-o", "jsonpath={..service.name}")
			if err == nil && backend != end {
				return fmt.Errorf("the backend is %s", backend)
			}
			return err
		})
	})

	pods, err := env.Host.ReadyPods(t.Context(), release.Namespace, release.Selector(), 2)
	lab.Check(t, err)
	for _, pod := range pods {
		wantHealthy(t, &pod)
	}
}
