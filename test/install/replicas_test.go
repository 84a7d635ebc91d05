package install

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

var replicas = metav1.ListOptions{LabelSelector: vcluster.LabelControlledBy + "=vclusterdns"}

// replicasAre compares the endpoints of the replicas in the namespace shop, as "SERVICE=ADDRESS ...".
func replicasAre(ctx context.Context, want string) error {
	list, err := dev.Client.DiscoveryV1().EndpointSlices("shop").List(ctx, replicas)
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

func removeReplicasAfter(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		lab.Check(t, dev.Client.CoreV1().RESTClient().Delete().Namespace("shop").Resource("services").Param("labelSelector", replicas.LabelSelector).Do(ctx).Error())
		lab.Check(t, dev.Client.DiscoveryV1().EndpointSlices("shop").DeleteCollection(ctx, metav1.DeleteOptions{}, replicas))
	})
}
