package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	sourceAddress = "10.96.2.2"
	replicaName   = sourceName + "." + sourceNamespace + ".svc.cluster.local"
	none          = "<none>"
)

// serviceRow is what `kubectl get services,endpoints` shows of a Service.
type serviceRow struct{ kind, clusterIP, loadBalancer, endpoints string }

func readService(ctx context.Context, c *lab.Cluster) (serviceRow, error) {
	service, err := c.Client.CoreV1().Services(sourceNamespace).Get(ctx, sourceName, metav1.GetOptions{})
	if err != nil {
		return serviceRow{}, err
	}
	endpoints, err := c.Client.CoreV1().Endpoints(sourceNamespace).Get(ctx, sourceName, metav1.GetOptions{})
	if err != nil {
		return serviceRow{}, err
	}
	var balancers, backends []string
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		balancers = append(balancers, cmp.Or(ingress.IP, ingress.Hostname))
	}
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			for _, port := range subset.Ports {
				backends = append(backends, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	return serviceRow{
		kind: string(service.Spec.Type), clusterIP: service.Spec.ClusterIP,
		loadBalancer: cmp.Or(strings.Join(balancers, ","), none), endpoints: cmp.Or(strings.Join(backends, ","), none),
	}, nil
}

// replicated returns nil once the replica, its Endpoints and a slice exist.
func replicated(ctx context.Context, inside *lab.Cluster) error {
	if _, err := readService(ctx, inside); err != nil {
		return err
	}
	ofReplica := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + sourceName}
	found, err := inside.Client.DiscoveryV1().EndpointSlices(sourceNamespace).List(ctx, ofReplica)
	if err == nil && len(found.Items) == 0 {
		return fmt.Errorf("the replica %s/%s has no EndpointSlice", sourceNamespace, sourceName)
	}
	return err
}

func showReplica(ctx context.Context, out io.Writer, l *lab.Lab) error {
	source, err := readService(ctx, l.Host)
	if err != nil {
		return err
	}
	replica, err := readService(ctx, l.VClusters[0].Cluster)
	if err != nil {
		return err
	}
	return compareReplica(out, source, replica)
}

func compareReplica(out io.Writer, source, replica serviceRow) error {
	fmt.Fprintf(out, "\n3. endpoint-sync replicates the host's LoadBalancer Service %s/%s into the vCluster:\n\n",
		sourceNamespace, sourceName)
	err := printTable(out, [][]string{
		{"SERVICE", "TYPE", "CLUSTER-IP", "LOAD-BALANCER", "ENDPOINTS"},
		{"source, on host", source.kind, source.clusterIP, source.loadBalancer, source.endpoints},
		{"replica, inside", replica.kind, replica.clusterIP, replica.loadBalancer, replica.endpoints},
	})
	if want := (serviceRow{"ClusterIP", "None", none, sourceAddress + ":80"}); replica != want {
		return fmt.Errorf("wrong replica: got %v, want %v", replica, want)
	}
	return err
}

func showReplicaAddress(ctx context.Context, out io.Writer, a asker, s servers) error {
	fmt.Fprintln(out)
	return a.show(ctx, out, s.inside.ours, replicaName, "NOERROR "+sourceAddress)
}
