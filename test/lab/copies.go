package lab

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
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

func (s *syncer) retarget(target *corev1.ObjectReference) {
	if target != nil && target.Kind == "Pod" {
		pod := s.hostRef(kubename.Ref{Namespace: target.Namespace, Name: target.Name})
		*target = corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
}
