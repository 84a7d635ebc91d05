package pods

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

func TestEndpointSyncOfTheInstallGuide(t *testing.T) {
	t.Parallel()
	lab.Hold(t, &theEndpointSync)
	chartValues := lab.TempFile(t, "")
	values(t, "networking: {replicateServices: {fromHost: [{from: databases/postgres, to: shop/postgres}]}}", "--chart-values", chartValues)
	written, err := os.ReadFile(chartValues)
	lab.Check(t, err)
	settings := []string{string(written), "endpointSync: {image: " + node.Image("endpoint-sync") + ", rescueEndpoints: true}"}
	release := lab.Release{Cluster: env.Host, Namespace: "team-a", Name: "dev-sync"}

	// With no pod of its own yet, nothing else can write a replica.
	release.Install(t, append(settings, "endpointSync: {replicas: 0}")...)
	deployment, err := env.Host.Client.AppsV1().Deployments("team-a").Get(t.Context(), "dev-endpoint-sync", metav1.GetOptions{})
	lab.Check(t, err)
	for _, tc := range []struct{ name, server, want string }{
		{"a server with another authority's certificate is refused", "https://10.96.0.1", "x509: certificate signed by unknown authority"},
		{"a name that the certificate lacks is refused", "https://dev.team-a.svc", "not dev.team-a.svc"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			spec := deployment.Spec.Template.Spec.DeepCopy()
			args := spec.Containers[0].Args
			args[slices.Index(args, "--virtual-server=https://dev.team-a")] = "--virtual-server=" + tc.server
			// It is killed, and a Lease left behind would hold up the next pod.
			spec.Containers[0].Args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--leader-elect" })
			waitLog(t, runPod(t, "team-a", *spec), tc.want)
			lab.Check(t, replicasAre(t.Context(), ""))
		})
	}

	// Helm's wait ends only if the second pod turns ready while it stands by.
	settings = append(settings, "endpointSync: {replicas: 2}")
	release.Upgrade(t, settings...)
	pods, err := env.Host.ReadyPods(t.Context(), "team-a", release.Selector(), 2)
	lab.Check(t, err)
	lab.Eventually(t, func() error { return replicasAre(t.Context(), "postgres=10.96.0.201") })
	for _, pod := range pods {
		wantHealthy(t, &pod)
	}

	release.Upgrade(t, append(settings, "endpointSync: {fromHost: [{from: cache, to: shop/cache}]}")...)
	lab.Eventually(t, func() error { return replicasAre(t.Context(), "cache=10.96.0.202") })
	after, err := env.Host.ReadyPods(t.Context(), "team-a", release.Selector(), 2)
	lab.Check(t, err)
	if !slices.EqualFunc(pods, after, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
		t.Error("a changed list replaced the pods")
	}

	release.Uninstall(t)
	lab.Check(t, replicasAre(t.Context(), "cache=10.96.0.202"))
	lab.Check(t, env.Host.Client.CoordinationV1().Leases("team-a").Delete(t.Context(), "dev-endpoint-sync", metav1.DeleteOptions{}))
}

// replicasAre compares the endpoints of the replicas in the namespace shop, as "SERVICE=ADDRESS ...".
func replicasAre(ctx context.Context, want string) error {
	list, err := dev.Client.DiscoveryV1().EndpointSlices("shop").List(ctx,
		metav1.ListOptions{LabelSelector: "vcluster.loft.sh/controlled-by=vclusterdns"})
	if err != nil {
		return err
	}
	var endpoints []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			endpoints = append(endpoints, slice.Labels[discoveryv1.LabelServiceName]+"="+endpoint.Addresses[0])
		}
	}
	slices.Sort(endpoints)
	if got := strings.Join(endpoints, " "); got != want {
		return fmt.Errorf("the replicas are %q, want %q", got, want)
	}
	return nil
}
