package vcluster

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestRemovingOneTenantCostsTheOtherNothing(t *testing.T) {
	v, leaving := shared(t, dropIn), install(t, "team-c/leaving")
	v.openStore(t)
	leaving.openStore(t)
	const namespaces = "resolver: {namespaces: [team-a, team-c]}"
	release, onHost := installResolver(t, namespaces), v.hostClient(t)
	onHost.wantPage(t, leaving.shortOnHost(), storePage)

	wantNoLoss(t, "a removal, a restart and an upgrade", onHost.during(t, v.shortOnHost(), func() {
		leaving.remove(t)
		hostKubectl(t, "-n", release.Namespace, "rollout", "restart", "deployment", "-l", release.Selector())
		waitForRollout(t, release)
		// The values still list the namespace that has gone.
		release.Upgrade(t, resolverValues, namespaces, "resolver: {ttl: 6}")
		waitForRollout(t, release)
	}))
	onHost.wantNoName(t, leaving.shortOnHost())
}

// waitForRollout waits until the old pods have gone too.
func waitForRollout(t *testing.T, release lab.Release) {
	t.Helper()
	hostKubectl(t, "-n", release.Namespace, "rollout", "status", "deployment", "-l", release.Selector(), "--timeout", lab.Patience.String())
	lab.Eventually(t, func() error {
		pods, err := env.Host.Client.CoreV1().Pods(release.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: release.Selector()})
		if err == nil && len(pods.Items) != 2 {
			return fmt.Errorf("%s has %d pods", release.Name, len(pods.Items))
		}
		return err
	})
}
