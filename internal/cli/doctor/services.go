package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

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
		remedy := fmt.Sprintf("See why vCluster does not sync it, in its Events, %s, and in the syncer's log, %s.", kubectl(e.Inside, ref.Namespace, "describe service %s", ref.Name), e.syncerLog())
		switch holder := e.Host.Index.Service(name); {
		case holder == nil:
		case holder.Origin != nil:
			problem = fmt.Sprintf("Its host name translates to %s, which is already the twin of %s.", name, holder.Origin.Virtual)
			remedy = "Rename one of the two Services."
		default:
			problem = fmt.Sprintf("The host Service %s has its twin's name, but not its twin's labels and annotations.", name)
			remedy = "Rename the Service, or have the owner of the host Service remove it."
		}
		e.report(Error, MissingTwin, inside("Service", ref), problem, remedy)
	}
}

func (e *exam) syncerLog() string {
	return kubectl(e.Host, e.VCluster.Namespace, "logs -l %s --tail=100", labels.FormatLabels(e.VCluster.ControlPlaneLabels()))
}

// checkEndpoints finds a Service that has ready endpoints on one side only.
func (e *exam) checkEndpoints() {
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		twin := e.twin(ref)
		if twin == nil || service.Spec.Type == corev1.ServiceTypeExternalName || isReplica(service) {
			continue
		}
		all := e.Inside.Slices[ref]
		own := slices.DeleteFunc(slices.Clone(all), func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelManagedBy] == config.RescueSliceManager
		})
		switch hasOwn, twinHas := len(readyBackends(own)) > 0, len(readyBackends(e.Host.Slices[twin.Ref])) > 0; {
		case hasOwn && !twinHas:
			remedy := "Compare its pods with their copies on the host, " + kubectl(e.Host, twin.Namespace, "get pod -l %s=%s,%s=%s", vcluster.LabelManagedBy, e.VCluster.Name, vcluster.LabelNamespace, ref.Namespace)
			if len(service.Spec.Selector) == 0 {
				remedy = "It has no selector, so vCluster has to copy its endpoints. Check sync.toHost.endpoints and sync.toHost.endpointSlices in vcluster.yaml"
			}
			e.report(Error, TwinWithoutEndpoints, inside("Service", ref),
				fmt.Sprintf("It has ready endpoints, while its twin %s, which carries its traffic, has none.", twin.Ref), remedy+", and read the syncer's log, "+e.syncerLog()+".")
		case twinHas && !hasOwn && len(service.Spec.Selector) > 0:
			rescued, meanwhile := len(readyBackends(all)) > 0, "The chart's endpointSync.rescueEndpoints publishes the twin's meanwhile."
			if rescued {
				meanwhile = "Meanwhile endpoint-sync publishes the twin's."
			}
			e.report(errorIf(twin.IsHeadless() && !rescued), LostEndpoints, inside("Service", ref), fmt.Sprintf("vCluster gives it no ready endpoints, while its twin %s has some.", twin.Ref),
				fmt.Sprintf("Check that its pods exist and are ready inside, and the log of vCluster's control plane, %s. %s", e.syncerLog(), meanwhile))
		}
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
	if e.Mode.HasTwins() {
		e.checkQuotasOf(ctx, e.Host, e.VCluster.Namespace, onHost,
			"Raise it under policies.resourceQuota.quota in vcluster.yaml, or wherever this quota is set. Every twin counts.")
	}
	e.checkQuotasOf(ctx, e.Inside, "", inside, "Raise it, or delete what is unused. Replicas count too.")
}

func (e *exam) checkQuotasOf(ctx context.Context, cluster *snapshot.Cluster, namespace string, object func(string, kubename.Ref) Object, remedy string) {
	quotas, err := cluster.Quotas.List(ctx, namespace, "")
	if err != nil {
		e.notChecked(object("ResourceQuota", kubename.Ref{Namespace: namespace}), err)
	}
	for _, quota := range quotas {
		for _, resource := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			switch resource {
			case corev1.ResourceServices, "count/services", "count/endpoints", "count/endpointslices.discovery.k8s.io":
				if used, hard := quota.Status.Used[resource], quota.Status.Hard[resource]; used.Cmp(hard) >= 0 {
					e.report(Warning, QuotaUsedUp, object("ResourceQuota", kubename.Of(quota)),
						fmt.Sprintf("%s is used up (%s of %s), so the next one is refused.", resource, used.String(), hard.String()), remedy)
				}
			default:
			}
		}
	}
}
