package doctor

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func (e *exam) checkTwins() {
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		needsTwin := service.DeletionTimestamp == nil && vcluster.Synced(service.Labels, service.Annotations)
		// The API's Service never has a twin, and checkDNS reports a missing one of the DNS Service.
		if !needsTwin || e.Twin(ref) != nil || ref == vcluster.APIService() || ref == vcluster.DNSService() {
			continue
		}
		object, name := inside("Service", ref), e.VCluster.HostService(ref)
		holder := e.Host.Index.Service(name)
		switch {
		case holder == nil:
			e.report(Error, MissingTwin, object, "Its twin %s does not exist, so the host neither resolves nor routes it.", name).
				fix("See why vCluster does not sync it, in its Events, %s, and in the syncer's log, %s.",
					kubectlOn(e.Inside, "describe service", ref), e.syncerLog())
		case holder.Origin != nil:
			e.report(Error, MissingTwin, object, "Its name translates to %s, which is already the twin of %s.",
				name, holder.Origin.Virtual).
				fix("Rename one of the two Services.")
		default:
			e.report(Error, MissingTwin, object,
				"The host Service %s has its twin's name, but not its twin's labels and annotations.", name).
				fix("Rename the Service, or have the owner of the host Service remove it.")
		}
	}
}

func (e *exam) syncerLog() string {
	return kubectl(e.Host, e.VCluster.Namespace, "logs -l %s --tail=100", e.ControlPlaneSelector())
}

// checkEndpoints finds a Service that has ready endpoints on one side only.
func (e *exam) checkEndpoints() {
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		twin := e.Twin(ref)
		if twin == nil || service.Spec.Type == corev1.ServiceTypeExternalName || isReplica(service) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(e.Inside.Slices[ref]), func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelManagedBy] == config.RescueSliceManager
		})
		hasSelector := len(service.Spec.Selector) > 0
		hasOwn, twinHas := len(readyBackends(own)) > 0, len(readyBackends(e.Host.Slices[twin.Ref])) > 0
		switch {
		case hasOwn && !twinHas:
			remedy := "It has no selector, so vCluster has to copy its endpoints. " +
				"Check sync.toHost.endpoints and sync.toHost.endpointSlices in vcluster.yaml"
			if hasSelector {
				remedy = "Compare its pods with their copies on the host, " + kubectl(e.Host, twin.Namespace, "get pod -l %s=%s,%s=%s",
					vcluster.LabelManagedBy, e.VCluster.Name, vcluster.LabelNamespace, ref.Namespace)
			}
			e.report(Error, TwinWithoutEndpoints, inside("Service", ref),
				"It has ready endpoints, while its twin %s, which carries its traffic, has none.", twin.Ref).
				fix("%s, and read the syncer's log, %s.", remedy, e.syncerLog())
		case twinHas && !hasOwn && hasSelector:
			rescued := len(readyBackends(e.Inside.Slices[ref])) > 0
			meanwhile := "The sidecar's --rescue-endpoints, or the chart's endpointSync.rescueEndpoints, publishes the twin's meanwhile."
			if rescued {
				meanwhile = "Meanwhile endpoint-sync publishes the twin's."
			}
			e.report(errorIf(twin.IsHeadless() && !rescued), LostEndpoints, inside("Service", ref),
				"vCluster gives it no ready endpoints, while its twin %s has some.", twin.Ref).
				fix("Check that its pods exist and are ready inside, and the log of vCluster's control plane, %s. %s",
					e.syncerLog(), meanwhile)
		}
	}
}

// checkSlices finds the host's copies of a tenant's slices that kube-proxy, which goes by their
// label, gives to another Service than we do.
func (e *exam) checkSlices() {
	for _, stray := range e.Host.Strays {
		labelled := e.Host.Index.Service(stray.Labelled)
		writer := vcluster.ID{Namespace: stray.Namespace, Name: stray.VCluster}
		if writer != e.VCluster || labelled == nil && stray.Twin == nil {
			continue
		}
		// kube-proxy serves only a Service that has a ClusterIP.
		diverts, starves := labelled != nil && len(labelled.Addrs) > 0, stray.Twin != nil && len(stray.Twin.Addrs) > 0
		ready := len(readyBackends([]*discoveryv1.EndpointSlice{stray.EndpointSlice})) > 0
		f := e.report(errorIf(ready && (diverts || starves)), UntranslatedSlice, onHost("EndpointSlice", kubename.Of(stray)),
			"A tenant wrote this slice, and vCluster left its label %s untranslated, as %s.",
			discoveryv1.LabelServiceName, quote(stray.Labelled.Name))
		if diverts {
			f.Problem += " kube-proxy goes by the label, " +
				"so it sends traffic for the host's Service " + labelled.String() + " to the tenant's addresses."
		} else {
			f.Problem += " kube-proxy goes by the label, and so ignores the slice."
		}
		if starves {
			f.Problem += fmt.Sprintf(" The ClusterIP of %s gets no backend from it.", stray.Twin.Origin.Virtual)
		} else if stray.Twin != nil {
			f.Problem += fmt.Sprintf(" On the host, only vclusterdns gives its addresses to the twin of %s.", stray.Twin.Origin.Virtual)
		}
		if e.syncer.running {
			f.fix("endpoint-sync takes such a copy over. If it is of this release, read its log: %s.", e.syncer.log)
		} else {
			f.fix("endpoint-sync takes such a copy over, and needs no mapping: %s, or install the chart's.", addSidecar)
		}
		f.fix("Do not edit or delete the copy: vCluster would do the same to the tenant's slice.")
	}
}

// backend is one ready address in an EndpointSlice.
type backend struct {
	address      string
	podNamespace string // It is empty if the endpoint names no pod.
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

// checkQuotas finds a quota that refuses the next Service, or its endpoints.
func (e *exam) checkQuotas() {
	counted := []corev1.ResourceName{"count/endpoints", "count/endpointslices.discovery.k8s.io", "count/services", "services"}
	check := func(cluster *snapshot.Cluster, namespace string, object func(string, kubename.Ref) Object, remedy string) {
		quotas, err := cluster.Quotas.List(namespace, "")
		e.notCheckedIf(err, object("ResourceQuota", kubename.Ref{Namespace: namespace}))
		for _, quota := range quotas {
			for _, resource := range counted {
				used := quota.Status.Used[resource]
				if hard, limited := quota.Status.Hard[resource]; limited && used.Cmp(hard) >= 0 {
					e.report(Warning, QuotaUsedUp, object("ResourceQuota", kubename.Of(quota)),
						"%s is used up (%s of %s), so the next one is refused.", resource, &used, &hard).fix("%s", remedy)
				}
			}
		}
	}
	if e.Mode.HasTwins() {
		check(e.Host, e.VCluster.Namespace, onHost,
			"Raise it under policies.resourceQuota.quota in vcluster.yaml, or wherever this quota is set. Every twin counts.")
	}
	check(e.Inside, "", inside, "Raise it, or delete what is unused. Replicas count too.")
}
