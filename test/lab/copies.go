package lab

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	sliceController     = "endpointslice-controller.k8s.io"
	mirroringController = "endpointslicemirroring-controller.k8s.io"
)

func (s *syncer) twin(virtual, host *corev1.Service) *corev1.Service {
	host = cmp.Or(host, &corev1.Service{})
	twin := host.DeepCopy()
	s.stamp(&twin.ObjectMeta, virtual, "/v1, Kind=Service")
	twin.Spec = *virtual.Spec.DeepCopy()
	if virtual.Spec.Selector != nil {
		twin.Spec.Selector = s.hostLabels(virtual.Spec.Selector, virtual.Namespace)
	}
	// Node ports are the host's to choose.
	if twin.Spec.HealthCheckNodePort != 0 {
		twin.Spec.HealthCheckNodePort = host.Spec.HealthCheckNodePort
	}
	for i, port := range twin.Spec.Ports {
		twin.Spec.Ports[i].NodePort = 0
		at := slices.IndexFunc(host.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name })
		if at >= 0 && port.NodePort != 0 {
			twin.Spec.Ports[i].NodePort = host.Spec.Ports[at].NodePort
		}
	}
	return twin
}

func (s *syncer) serviceStep(virtual, host *corev1.Service) step {
	if virtual.Spec.ClusterIP != "" && host.Spec.ClusterIP != "" && virtual.Spec.ClusterIP != host.Spec.ClusterIP {
		return s.services.removeCopy(kubename.Of(virtual), host) // an address cannot be edited
	}
	balanced := virtual.Spec.Type == corev1.ServiceTypeLoadBalancer && host.Spec.Type == corev1.ServiceTypeLoadBalancer
	if !balanced || equality.Semantic.DeepEqual(virtual.Status, host.Status) {
		return nil
	}
	return func(ctx context.Context) error {
		virtual = virtual.DeepCopy()
		virtual.Status = host.Status
		return s.services.virtual.update(ctx, virtual, "status")
	}
}

// twinRefused moves a virtual Service whose address is taken on the host, as vCluster does.
func (s *syncer) twinRefused(ctx context.Context, virtual *corev1.Service, refusal error) error {
	if !strings.Contains(refusal.Error(), "provided IP is already allocated") {
		return refusal
	}
	for _, host := range s.services.hostCache.all() {
		if _, ours := s.origin(host); ours && host.Spec.ClusterIP == virtual.Spec.ClusterIP {
			return refusal // that twin is about to go
		}
	}
	// Only by way of an alias can a Service change its address and stay the same object.
	services := s.vcluster.Client.CoreV1().Services(virtual.Namespace)
	moved := virtual.DeepCopy()
	moved.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "moving.invalid"}
	moved, err := services.Update(ctx, moved, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	moved.Spec, moved.ResourceVersion = *virtual.Spec.DeepCopy(), ""
	moved.Spec.ClusterIP, moved.Spec.ClusterIPs = "", nil
	return s.services.virtual.update(ctx, moved)
}

func (s *syncer) hostPod(virtual, host *corev1.Pod) *corev1.Pod {
	pod := host.DeepCopy()
	if pod == nil {
		pod = &corev1.Pod{Spec: *virtual.Spec.DeepCopy()}
		pod.Spec.Subdomain, pod.Spec.NodeName = "", NodeName
	}
	s.stamp(&pod.ObjectMeta, virtual, "/v1, Kind=Pod")
	return pod
}

// podStep copies the kubelet's work back to the virtual pod.
func (s *syncer) podStep(virtual, host *corev1.Pod) step {
	if host.Status.PodIP == "" {
		return nil
	}
	return reportPod(s.vcluster.Client, virtual, podIPs(host), podReady(host))
}

func (s *syncer) hostEndpoints(virtual, host *corev1.Endpoints) *corev1.Endpoints {
	endpoints := cmp.Or(host.DeepCopy(), &corev1.Endpoints{})
	s.stamp(&endpoints.ObjectMeta, virtual, "/v1, Kind=Endpoints")
	endpoints.Subsets = virtual.DeepCopy().Subsets
	for _, subset := range endpoints.Subsets {
		for _, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			s.retarget(address.TargetRef)
		}
	}
	return endpoints
}

// hostSlice has a fault of vCluster's: the label that names the Service is translated
// when the copy is created, and any later sync puts the tenant's own value back.
func (s *syncer) hostSlice(virtual, host *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	untranslated := cmp.Or(host.DeepCopy(), &discoveryv1.EndpointSlice{})
	s.stamp(&untranslated.ObjectMeta, virtual, "discovery.k8s.io/v1, Kind=EndpointSlice")
	virtual = virtual.DeepCopy()
	untranslated.AddressType, untranslated.Ports, untranslated.Endpoints = virtual.AddressType, virtual.Ports, virtual.Endpoints
	for _, endpoint := range untranslated.Endpoints {
		s.retarget(endpoint.TargetRef)
	}
	translated := untranslated.DeepCopy()
	translated.Labels[discoveryv1.LabelServiceName] = s.hostRef(s.slices.serviceOf(virtual)).Name

	isNew := host == nil || host.Annotations[annotationName] == ""
	if isNew || equality.Semantic.DeepEqual(translated, host) {
		return translated
	}
	return untranslated
}

// resyncSlices is what a restart does to the copies of slices: each gets the tenant's own label back.
func (s *syncer) resyncSlices(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	virtuals, err := s.slices.virtual.list(ctx, "")
	if err != nil {
		return err
	}
	hosts, err := s.slices.host.list(ctx, s.id.Namespace)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		origin, isCopy := s.origin(host)
		if !isCopy || virtuals[origin] == nil || handMadeSliceService(virtuals[origin]) == "" {
			continue
		}
		host.Labels[discoveryv1.LabelServiceName] = handMadeSliceService(virtuals[origin])
		if err := s.slices.host.update(ctx, host); err != nil {
			return err
		}
	}
	return nil
}

// handMadeSliceService names no Service for a slice of Kubernetes' own: the host makes its own too.
func handMadeSliceService(slice *discoveryv1.EndpointSlice) string {
	if manager := slice.Labels[discoveryv1.LabelManagedBy]; manager == sliceController || manager == mirroringController {
		return ""
	}
	return slice.Labels[discoveryv1.LabelServiceName]
}

func (s *syncer) retarget(target *corev1.ObjectReference) {
	if target != nil && target.Kind == "Pod" {
		pod := s.hostRef(kubename.Ref{Namespace: target.Namespace, Name: target.Name})
		*target = corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
}
