package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func (e *exam) checkDNSService() {
	dns := vcluster.DNSService()
	restart := fmt.Sprintf("Restart vCluster's control plane, which creates it again: kubectl -n %s delete pod -l app=vcluster,release=%s. "+
		"Pods keep the old DNS address until they restart too. The chart's deleteProtection prevents the usual cause.", e.VCluster.Namespace, e.VCluster.Name)
	switch {
	case e.Inside.Index.Service(dns) == nil:
		e.report(MissingKubeDNS, inside("Service", dns), "It does not exist, so no pod in the vCluster resolves any name. Deleting its twin on the host has this effect.", restart)
	case e.twin(dns) == nil:
		e.report(MissingKubeDNS, inside("Service", dns),
			fmt.Sprintf("Its twin %s does not exist, so nothing answers at the pods' DNS address.", e.VCluster.HostService(dns)), restart)
	case len(readyBackends(e.Inside.Slices[dns])) == 0 && slices.ContainsFunc(e.Inside.Slices[dns], hasEndpoints):
		e.report(KubeDNSNotReady, inside("Service", dns), "None of its pods is ready, so no pod in the vCluster resolves any name.",
			"Read their events and logs: kubectl -n kube-system describe pod -l k8s-app=vcluster-kube-dns inside. "+
				"The usual causes are an image that cannot be pulled, and a Corefile with vclusterdns on an image without it.")
	}
}

func hasEndpoints(slice *discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 }

func (e *exam) checkTwins() {
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		if ref == vcluster.APIService() || ref == vcluster.DNSService() || service.DeletionTimestamp != nil ||
			!vcluster.Synced(service.Labels, service.Annotations) || e.twin(ref) != nil {
			continue
		}
		name := e.VCluster.HostService(ref)
		problem := fmt.Sprintf("Its twin %s does not exist, so the host neither resolves nor routes it.", name)
		remedy := fmt.Sprintf("See why vCluster does not sync it: kubectl -n %s describe service %s inside, and the syncer's log.", ref.Namespace, ref.Name)
		switch holder := e.Host.Index.Service(name); {
		case holder == nil:
		case holder.Origin != nil:
			problem = fmt.Sprintf("Its host name translates to %s, which is already the twin of %s.", name, holder.Origin.Virtual)
			remedy = "Rename one of the two Services."
		default:
			problem = fmt.Sprintf("The host Service %s has its twin's name, but not its twin's labels and annotations.", name)
			remedy = "Rename the Service, or have the owner of the host Service remove it."
		}
		e.report(MissingTwin, inside("Service", ref), problem, remedy)
	}
}

func (e *exam) checkLostEndpoints() {
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		twin := e.twin(ref)
		if twin == nil || len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		all := e.Inside.Slices[ref]
		own := slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelManagedBy] == config.RescueSliceManager
		})
		if len(readyBackends(own)) > 0 || len(readyBackends(e.Host.Slices[twin.Ref])) == 0 {
			continue
		}
		remedy := "Check that its pods exist and are ready inside, and the log of vCluster's control plane."
		if len(readyBackends(all)) > 0 {
			remedy += " Meanwhile endpoint-sync publishes the twin's."
		} else {
			remedy += " The chart's endpointSync.rescueEndpoints publishes the twin's meanwhile."
		}
		e.report(LostEndpoints, inside("Service", ref), fmt.Sprintf("vCluster gives it no ready endpoints, while its twin %s has some.", twin.Ref), remedy)
	}
}

// backend is one ready address in an EndpointSlice.
type backend struct {
	address      string
	podNamespace string // empty if no pod is named
	ports        []discoveryv1.EndpointPort
}

func readyBackends(list []*discoveryv1.EndpointSlice) []backend {
	var backends []backend
	for _, slice := range list {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) && len(endpoint.Addresses) > 0 {
				b := backend{address: endpoint.Addresses[0], ports: slice.Ports}
				if endpoint.TargetRef != nil {
					b.podNamespace = cmp.Or(endpoint.TargetRef.Namespace, slice.Namespace)
				}
				backends = append(backends, b)
			}
		}
	}
	return backends
}

func (e *exam) checkQuotas(ctx context.Context) {
	e.checkQuotasOf(ctx, e.Host, e.VCluster.Namespace, onHost,
		"Raise it under policies.resourceQuota.quota in vcluster.yaml, or wherever this quota is set. Every twin counts.")
	e.checkQuotasOf(ctx, e.Inside, "", inside, "Raise it, or delete what is unused. Replicas count too.")
}

func (e *exam) checkQuotasOf(ctx context.Context, cluster *snapshot.Cluster, namespace string, object func(string, kubename.Ref) Object, remedy string) {
	quotas, err := snapshot.List[*corev1.ResourceQuota](ctx, "resourcequotas", "", cluster.Client.CoreV1().ResourceQuotas(namespace).List)
	if err != nil {
		e.notChecked(object("ResourceQuota", kubename.Ref{Namespace: namespace}), err)
	}
	for _, quota := range quotas {
		for _, resource := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			switch resource {
			case corev1.ResourceServices, "count/services", "count/endpoints", "count/endpointslices.discovery.k8s.io":
				if used, hard := quota.Status.Used[resource], quota.Status.Hard[resource]; used.Cmp(hard) >= 0 {
					e.report(QuotaUsedUp, object("ResourceQuota", kubename.Of(quota)),
						fmt.Sprintf("%s is used up (%s of %s), so the next one is refused.", resource, used.String(), hard.String()), remedy)
				}
			default:
			}
		}
	}
}
