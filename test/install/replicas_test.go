package install

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

var replicas = metav1.ListOptions{LabelSelector: vcluster.LabelControlledBy + "=vclusterdns"}

func removeReplicasAfter(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		lab.Check(t, dev.Client.CoreV1().RESTClient().Delete().Namespace("shop").Resource("services").
			Param("labelSelector", replicas.LabelSelector).Do(ctx).Error())
		lab.Check(t, dev.Client.DiscoveryV1().EndpointSlices("shop").DeleteCollection(ctx, metav1.DeleteOptions{}, replicas))
	})
}
