package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func isVClusters(service *corev1.Service) bool {
	return service.Labels[vcluster.LabelControlledBy] == vcluster.ControlledByVCluster
}

func isReplica(service *corev1.Service) bool {
	return isVClusters(service) || service.Labels[vcluster.LabelControlledBy] == config.ControlledBy
}

func (e *exam) replicas() []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(e.Inside.Services), func(service *corev1.Service) bool { return !isReplica(service) })
}

func (e *exam) checkReplicas() {
	for _, replica := range e.replicas() {
		ref := kubename.Of(replica)
		object, degraded := inside("Service", ref), replica.Annotations[config.AnnotationDegraded]
		remedy := fmt.Sprintf("Check the source %q on the host, the Events, %s, and endpoint-sync's log.",
			replica.Annotations[config.AnnotationSource], kubectlOn(e.Inside, "describe service", ref))
		if isVClusters(replica) {
			degraded, remedy = "", e.takeOverRemedy(ref)
			// A sidecar in any other state has its own finding, or was told to hand the replicas back.
			if slices.Contains([]settings.State{"", settings.Serving, settings.StandingDown}, e.syncer.sidecar) {
				e.report(Warning, ReplicaNotTakenOver, object, "vCluster's own replication still manages this replica.").fix("%s", remedy)
			}
		} else if e.syncer.absent {
			remedy = e.syncer.unservedRemedy()
			e.report(Warning, ReplicaNotServed, object,
				"endpoint-sync made this replica, and nothing serves it any more, so it no longer follows its source.").fix("%s", remedy)
		}
		detail := ""
		if degraded != "" {
			detail = fmt.Sprintf(": %q", degraded)
		}
		if replica.Spec.Type != corev1.ServiceTypeExternalName && len(readyBackends(e.Inside.Slices[ref])) == 0 {
			e.report(Error, ReplicaWithoutEndpoints, object, "This replica has no ready endpoints%s.", detail).fix("%s", remedy)
		} else if degraded != "" {
			e.report(Warning, ReplicaDegraded, object, "This replica is not what its mapping asks for%s.", detail).fix("%s", remedy)
		}
	}
}

// takeOverRemedy says how endpoint-sync comes to serve one of vCluster's own replicas.
func (e *exam) takeOverRemedy(replica kubename.Ref) string {
	const byChart = "run `vclusterdns values --chart-values FILE`, and install the chart with that file. " +
		"Keep the mapping in vcluster.yaml until then, or vCluster deletes the replica."
	switch e.syncer.sidecar {
	case settings.StandingDown:
		return "The sidecar takes it over once the chart's endpoint-sync is uninstalled."
	case settings.Serving:
		return "Its Events say why the sidecar leaves it: " + kubectlOn(e.Inside, "describe service", replica) + ". " +
			"A headless or dual-stack source needs this under rbac.clusterRole.extraRules in vcluster.yaml: " +
			"`{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}`."
	case settings.Released:
		return "To let the sidecar serve it again, take --release out of its args in vcluster.yaml."
	case "":
		if e.syncer.chart {
			return "To let the chart's endpoint-sync take it over, " + byChart
		}
		return "To let endpoint-sync take it over, " + addSidecar + ". The mappings stay where they are. Or, to use the chart, " + byChart
	default:
		return "The sidecar takes it over once its own finding is mended."
	}
}

func (e *exam) checkReplicaEgress() {
	replicas, namespace := e.replicas(), e.VCluster.Namespace
	if len(replicas) == 0 {
		return
	}
	policies, err := e.Host.Policies.List(namespace, "")
	e.notCheckedIf(err, onHost("NetworkPolicy", kubename.Ref{Namespace: namespace}))
	egress := workloadEgress(policies, e.VCluster)
	if egress.isolatedBy == "" {
		return
	}
	podNamespaces := map[string]string{}
	for _, list := range e.Host.Slices {
		for _, b := range readyBackends(list) {
			podNamespaces[b.address] = cmp.Or(b.podNamespace, podNamespaces[b.address])
		}
	}
	for _, replica := range replicas {
		object := inside("Service", kubename.Of(replica))
		destinations, err := e.destinations(kubename.Of(replica), podNamespaces)
		e.notCheckedIf(err, object)
		// One open port is enough: keeping the others shut, such as metrics, is a policy's purpose.
		if len(destinations) > 0 && !slices.ContainsFunc(destinations, egress.allows) {
			e.report(Error, ReplicaBlocked, object,
				"This replica resolves, but the host's NetworkPolicy %s/%s keeps the vCluster's pods from what is behind it, such as %s.",
				namespace, egress.isolatedBy, destinations[0].address).
				fix("Add to policies.networkPolicy.workload.egress in vcluster.yaml: %s", destinations[0].egressRule())
		}
	}
}

// destinations are where traffic to a replica ends up. Network policies apply after the host has
// turned a ClusterIP into a backend's address. podNamespaces says by its address where a backend runs.
func (e *exam) destinations(replica kubename.Ref, podNamespaces map[string]string) ([]destination, error) {
	var backends []backend
	var destinations []destination
	for _, endpoint := range readyBackends(e.Inside.Slices[replica]) {
		address, _ := netip.ParseAddr(endpoint.address)
		source := e.Host.Index.ServiceAt(address)
		switch {
		case source == nil:
			backends = append(backends, endpoint)
		case len(readyBackends(e.Host.Slices[source.Ref])) > 0:
			backends = append(backends, readyBackends(e.Host.Slices[source.Ref])...)
		default:
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Labels: e.Host.Service(source.Ref).Spec.Selector}}
			namespace := e.Host.Namespaces[pod.Namespace]
			destinations = append(destinations, destination{address: address, future: true, pod: pod, namespace: namespace})
		}
	}
	for _, b := range backends {
		address, err := netip.ParseAddr(b.address)
		if err != nil {
			continue // A slice of type FQDN has names, which no policy selects.
		}
		pod, err := e.podAt(podNamespaces[b.address], b.address)
		if err != nil {
			return nil, err
		}
		namespace := e.Host.Namespaces[podNamespaces[b.address]]
		destinations = append(destinations, destination{address: address, ports: b.ports, pod: pod, namespace: namespace})
	}
	return destinations, nil
}

// podAt returns nil for an address that no pod of the namespace has, or if there is no namespace.
func (e *exam) podAt(namespace, address string) (*corev1.Pod, error) {
	if namespace == "" {
		return nil, nil
	}
	pods, err := e.Host.Pods.List(namespace, "")
	for _, pod := range pods {
		if pod.Status.PodIP == address || slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: address}) {
			return pod, nil
		}
	}
	return nil, err
}
