package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	annotationUID       = "vcluster.loft.sh/object-uid"
	annotationName      = "vcluster.loft.sh/object-name"
	annotationNamespace = "vcluster.loft.sh/object-namespace"
	labelManagedBy      = "vcluster.loft.sh/managed-by"
	labelNamespace      = "vcluster.loft.sh/namespace"
	labelControlledBy   = "vcluster.loft.sh/controlled-by"
)

var errPaused = errors.New("the syncer is paused")

// syncer stands in for vCluster's syncer.
type syncer struct {
	vcluster *VCluster
	id       vcluster.ID
	owner    metav1.OwnerReference

	services  *copier[*corev1.Service]
	pods      *copier[*corev1.Pod]
	endpoints *copier[*corev1.Endpoints]
	slices    *copier[*discoveryv1.EndpointSlice]

	// lastSync has a syncedLabels for each slice that has been synced since the last restart.
	lastSync sync.Map

	mu     sync.Mutex // held while writing
	paused atomic.Bool
}

func newSyncer(v *VCluster, owner *corev1.Service) *syncer {
	s := &syncer{
		vcluster: v, id: v.ID,
		owner: metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: owner.Name, UID: owner.UID, Controller: new(false)},
	}
	s.services = newCopier(s, servicesOf)
	s.services.toHost, s.services.special, s.services.refused = s.twin, s.serviceStep, s.twinRefused
	s.pods = newCopier(s, podsOf)
	s.pods.toHost, s.pods.special = s.hostPod, s.podStep
	s.endpoints = newCopier(s, endpointsOf)
	s.endpoints.toHost, s.endpoints.serviceName = s.hostEndpoints, (*corev1.Endpoints).GetName
	s.slices = newCopier(s, slicesOf)
	s.slices.ownWay, s.slices.serviceName = s.sliceStep, handMadeSliceService
	return s
}

func (s *syncer) start() error {
	return errors.Join(
		s.pods.run(func(*corev1.Pod) {}),
		s.endpoints.run(func(*corev1.Endpoints) {}),
		s.slices.run(func(*discoveryv1.EndpointSlice) {}),
		s.services.run(func(service *corev1.Service) {
			if service.Spec.Type == corev1.ServiceTypeExternalName {
				return
			}
			s.endpoints.queue.Add(kubename.Of(service))
			s.slices.enqueue(func(slice *discoveryv1.EndpointSlice) bool {
				return s.slices.serviceOf(slice) == kubename.Of(service)
			})
		}),
	)
}

func (s *syncer) pause(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused.Store(paused || s.vcluster.lab.options.NoSyncer)
}

func (s *syncer) settle(ctx context.Context) error {
	if s.paused.Load() {
		return nil
	}
	services, err := s.services.virtual.list(ctx, "")
	if err != nil {
		return err
	}
	return errors.Join(s.services.settle(ctx, nil), s.pods.settle(ctx, nil), s.endpoints.settle(ctx, services),
		s.slices.settle(ctx, services))
}

func (s *syncer) hostRef(virtual kubename.Ref) kubename.Ref {
	return kubename.Ref{Namespace: s.id.Namespace, Name: copyName(virtual.Name, virtual.Namespace, s.id.Name)}
}

// copyName is vCluster's rule for the name of a copy on the host. It is written again here so that
// a wrong name in the product fails tests; the recorded twins check this one.
func copyName(name, namespace, vclusterName string) string {
	whole := fmt.Sprintf("%s-x-%s-x-%s", name, namespace, vclusterName)
	if len(whole) <= 63 {
		return whole
	}
	return strings.ReplaceAll(fmt.Sprintf("%.52s-%.5x", whole, sha256.Sum256([]byte(whole))), ".-", "-")
}

// origin returns the virtual object that a host object is this syncer's copy of.
func (s *syncer) origin(host metav1.Object) (kubename.Ref, bool) {
	annotations := host.GetAnnotations()
	origin := kubename.Ref{Namespace: annotations[annotationNamespace], Name: annotations[annotationName]}
	return origin, host.GetLabels()[labelManagedBy] == s.id.Name && s.hostRef(origin) == kubename.Of(host)
}

// mayBeContested reports whether two virtual names could translate to this one: it is hashed, or
// has a separator to spare.
func mayBeContested(hostName string) bool {
	return len(hostName) >= 62 || strings.Count(hostName, "-x") > 2
}

// stamp gives a copy its name, labels, annotations and owner.
func (s *syncer) stamp(host *metav1.ObjectMeta, virtual metav1.Object, kind string) {
	ref := s.hostRef(kubename.Of(virtual))
	host.Namespace, host.Name = ref.Namespace, ref.Name
	host.OwnerReferences = []metav1.OwnerReference{s.owner}
	host.Labels = s.hostLabels(virtual.GetLabels(), virtual.GetNamespace())
	host.Annotations = map[string]string{}
	maps.Copy(host.Annotations, virtual.GetAnnotations())
	if keys := slices.Sorted(maps.Keys(host.Annotations)); len(keys) > 0 {
		host.Annotations["vcluster.loft.sh/managed-annotations"] = strings.Join(keys, "\n")
	}
	maps.Copy(host.Annotations, map[string]string{
		annotationName:                           virtual.GetName(),
		annotationNamespace:                      virtual.GetNamespace(),
		annotationUID:                            string(virtual.GetUID()),
		"vcluster.loft.sh/object-kind":           kind,
		"vcluster.loft.sh/object-host-name":      ref.Name,
		"vcluster.loft.sh/object-host-namespace": ref.Namespace,
	})
}

func (s *syncer) hostLabels(virtual map[string]string, namespace string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, virtual)
	labels[labelManagedBy], labels[labelNamespace] = s.id.Name, namespace
	return labels
}
