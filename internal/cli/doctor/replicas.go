package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func isReplica(service *corev1.Service) bool {
	owner := service.Labels[vcluster.LabelControlledBy]
	return owner == vcluster.ControlledByVCluster || owner == config.ControlledBy
}

func (e *exam) checkReplicas() {
	const takeOver = "Let endpoint-sync take it over: vclusterdns values --chart-values FILE, then install the chart with that file. " +
		"Keep the mapping in vcluster.yaml until then, or vCluster deletes the replica."
	for _, service := range e.Inside.Services {
		if !isReplica(service) {
			continue
		}
		ref := kubename.Of(service)
		empty := service.Spec.Type != corev1.ServiceTypeExternalName && len(readyBackends(e.Inside.Slices[ref])) == 0
		degraded := service.Annotations[config.AnnotationDegraded]
		remedy := fmt.Sprintf("Check the source %q on the host, the Events, %s, and endpoint-sync's log.",
			service.Annotations[config.AnnotationSource], kubectl(e.Inside, ref.Namespace, "describe service %s", ref.Name))
		if service.Labels[vcluster.LabelControlledBy] == vcluster.ControlledByVCluster {
			degraded, remedy = "", takeOver
			e.report(Warning, ReplicaNotTakenOver, inside("Service", ref), "vCluster's own replication still manages this replica.", takeOver)
		}
		switch {
		case empty && degraded != "":
			e.report(Error, ReplicaWithoutEndpoints, inside("Service", ref), fmt.Sprintf("This replica has no ready endpoints: %q.", degraded), remedy)
		case empty:
			e.report(Error, ReplicaWithoutEndpoints, inside("Service", ref), "This replica has no ready endpoints.", remedy)
		case degraded != "":
			e.report(Warning, ReplicaDegraded, inside("Service", ref), fmt.Sprintf("This replica is not what its mapping asks for: %q.", degraded), remedy)
		}
	}
}

func (e *exam) checkReplicaEgress(ctx context.Context) {
	if !slices.ContainsFunc(e.Inside.Services, isReplica) {
		return
	}
	namespace := e.VCluster.Namespace
	policies, err := e.Host.Policies.List(ctx, namespace, "")
	if err != nil {
		e.notChecked(onHost("NetworkPolicy", kubename.Ref{Namespace: namespace}), err)
		return
	}
	egress := workloadEgress(policies, e.VCluster)
	if egress.isolatedBy == "" {
		return
	}
	namespaces := podNamespaces(e.Host)
	for _, service := range e.Inside.Services {
		if !isReplica(service) {
			continue
		}
		ref := kubename.Of(service)
		destinations, err := e.destinations(ctx, ref, namespaces)
		if err != nil {
			e.notChecked(inside("Service", ref), err)
		}
		// One open port is enough: keeping the others shut, such as metrics, is a policy's purpose.
		if len(destinations) > 0 && !slices.ContainsFunc(destinations, egress.allows) {
			e.report(Error, ReplicaBlocked, inside("Service", ref),
				fmt.Sprintf("This replica resolves, but the host's NetworkPolicy %s/%s keeps the vCluster's pods from what is behind it, such as %s.",
					namespace, egress.isolatedBy, destinations[0].address),
				"Add to policies.networkPolicy.workload.egress in vcluster.yaml: "+destinations[0].egressRule())
		}
	}
}

// destinations are where traffic to a replica ends up. Network policies apply after the host has
// turned a ClusterIP into a backend's address.
func (e *exam) destinations(ctx context.Context, replica kubename.Ref, podNamespaces map[string]string) ([]destination, error) {
	var backends []backend
	var destinations []destination
	for _, endpoint := range readyBackends(e.Inside.Slices[replica]) {
		address, _ := netip.ParseAddr(endpoint.address)
		switch source := e.Host.Index.ServiceAt(address); {
		case source == nil:
			endpoint.podNamespace = podNamespaces[endpoint.address]
			backends = append(backends, endpoint)
		case len(readyBackends(e.Host.Slices[source.Ref])) == 0:
			destinations = append(destinations, e.futureBackend(source.Ref, address))
		default:
			backends = append(backends, readyBackends(e.Host.Slices[source.Ref])...)
		}
	}
	for _, b := range backends {
		address, err := netip.ParseAddr(b.address)
		if err != nil {
			continue // a slice of type FQDN
		}
		d := destination{address: address, ports: b.ports}
		if b.podNamespace != "" {
			if d.pod, err = e.podAt(ctx, b.podNamespace, b.address); err != nil {
				return nil, err
			}
			d.namespace = e.Host.Namespaces[b.podNamespace]
		}
		destinations = append(destinations, d)
	}
	return destinations, nil
}

// futureBackend stands for the pods of a Service that has none yet.
func (e *exam) futureBackend(source kubename.Ref, clusterIP netip.Addr) destination {
	service := e.Host.Service(source)
	return destination{
		address: clusterIP, future: true, namespace: e.Host.Namespaces[source.Namespace],
		pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Labels: service.Spec.Selector}},
	}
}

// podNamespaces says by its address where a Service's backend runs.
func podNamespaces(host *snapshot.Cluster) map[string]string {
	namespaces := map[string]string{}
	for _, list := range host.Slices {
		for _, b := range readyBackends(list) {
			namespaces[b.address] = cmp.Or(b.podNamespace, namespaces[b.address])
		}
	}
	return namespaces
}

func (e *exam) podAt(ctx context.Context, namespace, address string) (*corev1.Pod, error) {
	pods, err := e.Host.Pods.List(ctx, namespace, "")
	for _, pod := range pods {
		if pod.Status.PodIP == address || slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: address}) {
			return pod, nil
		}
	}
	return nil, err
}
