package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// newMeta is the metadata of something that we write under the name.
func (o Objects) newMeta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: o.Name.Namespace, Name: o.Name.Name,
		Labels: map[string]string{vcluster.LabelControlledBy: config.ControlledBy}, Annotations: map[string]string{},
	}
	if o.VCluster != "" {
		meta.Labels[config.LabelVCluster] = o.VCluster
	}
	return meta
}

// Draft returns a copy of the Service, or a new one, for a plan to change. It has our labels, and
// says what its source and its problem are.
func (o Objects) Draft(source kubename.Ref, problem Event) *corev1.Service {
	service := &corev1.Service{ObjectMeta: o.newMeta()}
	if o.Service != nil {
		ours := service.Labels
		service = o.Service.DeepCopy()
		for key, value := range ours {
			metav1.SetMetaDataLabel(&service.ObjectMeta, key, value)
		}
	}
	Annotate(service, config.AnnotationSource, source.String())
	Annotate(service, config.AnnotationDegraded, problem.String())
	return service
}

// HandedBack returns a copy of the Service with vCluster's label, and none of our labels and annotations.
func (o Objects) HandedBack() *corev1.Service {
	service := o.Service.DeepCopy()
	metav1.SetMetaDataLabel(&service.ObjectMeta, vcluster.LabelControlledBy, vcluster.ControlledByVCluster)
	delete(service.Labels, config.LabelVCluster)
	maps.DeleteFunc(service.Annotations, func(key, _ string) bool { return slices.Contains(config.Annotations(), key) })
	return service
}

// Annotate sets an annotation of a draft or, for an empty value, removes it.
func Annotate(service *corev1.Service, key, value string) {
	if value == "" {
		delete(service.Annotations, key)
		return
	}
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, key, value)
}

// SetOwner makes a draft on the host go when the vCluster does, as the twins do. owner is the
// Service that is named after the vCluster. While that is nil, the draft keeps the owner that it has.
func SetOwner(service, owner *corev1.Service) {
	if owner == nil || ownedBy(service, owner) {
		return
	}
	service.OwnerReferences = slices.DeleteFunc(service.OwnerReferences, func(earlier metav1.OwnerReference) bool {
		return earlier.Kind == "Service" && earlier.Name == owner.Name
	})
	service.OwnerReferences = append(service.OwnerReferences, OwnerReference(owner))
}

// OwnerReference names a Service as an owner.
func OwnerReference(service *corev1.Service) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}
}

// Orphan plans a host Service that is not created, because nothing would ever remove it.
func Orphan(vc vcluster.ID) Plan {
	return Plan{Problem: Eventf(OwnerMissing, "the vCluster's own Service %s is missing, so none is created on the host", vc)}
}

// WriteService turns the Service, which may be absent, into a draft.
func (o Objects) WriteService(want *corev1.Service) []Step {
	if o.Service == nil {
		return []Step{{Verb: Apply, Object: want}}
	}
	steps := PatchService(o.Service, want)
	if len(steps) == 0 && !Written(o.Service) {
		return []Step{{Verb: Apply, Object: want}} // It changes nothing, but marks the Service as ours to remove.
	}
	return steps
}

// PatchService turns a Service into another, unless the two are the same.
func PatchService(from, to *corev1.Service) []Step {
	if equality.Semantic.DeepEqual(from, to) {
		return nil
	}
	return []Step{{Verb: Patch, From: from, Object: to}}
}

// Addresses returns a Service's ClusterIPs. A headless Service, an alias and nil have none.
func Addresses(service *corev1.Service) []string {
	if service == nil || IsHeadless(service) {
		return nil
	}
	return service.Spec.ClusterIPs
}

// IsHeadless reports whether a Service's name answers with its endpoints.
func IsHeadless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }

// IsAlias reports whether a Service, which may be nil, is of type ExternalName.
func IsAlias(service *corev1.Service) bool {
	return service != nil && service.Spec.Type == corev1.ServiceTypeExternalName
}

// Headless is the spec of a headless Service with the ports of another, which may be nil.
func Headless(portsFrom *corev1.Service) corev1.ServiceSpec {
	none := corev1.ClusterIPNone
	return corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, ClusterIP: none, ClusterIPs: []string{none}, Ports: PortsOf(portsFrom)}
}

// PortsOf returns a Service's ports, without their node ports.
func PortsOf(service *corev1.Service) []corev1.ServicePort {
	if service == nil {
		return nil
	}
	ports := slices.Clone(service.Spec.Ports)
	for i := range ports {
		ports[i].NodePort = 0
	}
	return ports
}

// AskForFamilies asks the host for the IP families of another Service. It only prefers two, since a
// headless Service without a selector lists both in any cluster.
func AskForFamilies(spec *corev1.ServiceSpec, model *corev1.Service) {
	spec.IPFamilyPolicy, spec.IPFamilies = new(corev1.IPFamilyPolicyPreferDualStack), nil
	if len(model.Spec.IPFamilies) < 2 {
		spec.IPFamilyPolicy, spec.IPFamilies = new(corev1.IPFamilyPolicySingleStack), model.Spec.IPFamilies
	}
}
