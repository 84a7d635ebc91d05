package install

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const everyPod = resolverValues + syncValues + "routes: {enabled: true, image: registry.example.com/route-webhook:v1}\n"

func TestEveryPodTakesLabelsAndSpreadConstraints(t *testing.T) {
	t.Parallel()
	const settings = `{podLabels: {team: "007"}, topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]}`
	deployments := 0
	for name, object := range hostRelease.render(t, everyPod,
		fmt.Sprintf("{resolver: %[1]s, endpointSync: %[1]s, routes: %[1]s}", settings)) {
		if object.GetKind() != "Deployment" {
			continue
		}
		deployments++
		var deployment appsv1.Deployment
		lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &deployment, true))
		pod, selector := deployment.Spec.Template, deployment.Spec.Selector
		if pod.Labels["team"] != "007" || !labels.SelectorFromSet(selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			t.Errorf("%s has the pod labels %v", name, pod.Labels)
		}
		spread := pod.Spec.TopologySpreadConstraints
		if len(spread) != 1 || spread[0].TopologyKey != "zone" || !cmp.Equal(spread[0].LabelSelector, selector) {
			t.Errorf("%s is spread by %v", name, spread)
		}
	}
	if deployments != 3 {
		t.Errorf("got %d Deployments, want 3", deployments)
	}
}

func TestALabelThatSelectsThePodsCannotBeSet(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"resolver", "endpointSync", "routes"} {
		for _, label := range []string{"app.kubernetes.io/name", "vcluster.loft.sh/managed-by"} {
			_, err := hostRelease.helm(t, "template", []string{everyPod, fmt.Sprintf("%s: {podLabels: {%s: x}}", part, label)})
			wantError(t, err, "cannot set "+label)
		}
	}
}
