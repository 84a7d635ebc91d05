package routes

import (
	"fmt"
	"os"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestAnAliasReachesAReplicaWhileItIsRoutable(t *testing.T) {
	share(t)
	n := newTenant(t)
	hostService(t, "default", "billing")
	mapping := "networking: {replicateServices: {fromHost: [{from: default/billing, to: " + n.namespace + "/billing, routable: %t}]}}"
	config := lab.TempFile(t, fmt.Sprintf(mapping, true))
	listen, err := lab.FreeAddr()
	lab.Check(t, err)
	lab.Run(t, lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{
		"--config", config, "--vcluster", "team-a/dev", "--listen", listen,
		"--host-kubeconfig", env.Host.Kubeconfig, "--virtual-kubeconfig", dev.Kubeconfig,
	}})
	n.alias("alias", "billing")
	n.ingress("shop", "billing:80", "alias:80")
	n.want("shop", "billing:80", "billing:80")

	lab.Check(t, os.WriteFile(config, fmt.Appendf(nil, mapping, false), 0o600))
	n.want("shop", "billing:80", "alias:80")
	_, err = env.Host.Client.CoreV1().Services("team-a").Get(t.Context(), n.hostName("billing"), metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		t.Errorf("the twin is still there: %v", err)
	}
}
