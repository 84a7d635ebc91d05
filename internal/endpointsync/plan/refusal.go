package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Kubernetes cannot edit a ClusterIP, so a Service is an alias for a moment each time that it asks
// for another. If the API server refuses the request, the Service falls back on a spec that answers.
// The refusal is recorded in an annotation, and the request is repeated only when Retry says so.

// Retry tells a plan what became of a step that RequestsAddress.
type Retry struct {
	// Refusal is the API server's reply, if it has just refused such a step. Before is then the
	// Service as it was when the failed plan began, or nil if there was none.
	Refusal string
	Before  *corev1.Service
	// AskAgain is set when it is time to repeat a request that was refused.
	AskAgain bool
}

// fallsBack reports whether a request is refused, just now or on record. If so, it notes that in
// want. The request names what is asked for, and outcome is the start of the message for the user.
func (r Retry) fallsBack(want *desired, have Objects, request, outcome string) bool {
	message := outcome + " refused " + request
	switch {
	case r.Refusal != "":
		message += ": " + r.Refusal
	case have.Service == nil || r.AskAgain || have.Service.Annotations[config.AnnotationRefused] != request:
		return false
	default:
		degraded := have.Service.Annotations[config.AnnotationDegraded]
		if recorded, ok := strings.CutPrefix(degraded, Event{Reason: AddressRefused}.String()); ok {
			message = recorded
		}
	}
	want.service.Annotations[config.AnnotationRefused] = request
	want.problem = Event{Reason: AddressRefused, Message: message}
	want.refusal = message
	return true
}

// original returns the Service as it was before any request that has just been refused.
func (r Retry) original(have Objects) *corev1.Service {
	if r.Refusal != "" {
		return r.Before
	}
	return have.Service
}

// BetweenAddresses reports whether the Service is the alias through which it changes its ClusterIP.
func (o Objects) BetweenAddresses() bool {
	if o.Service == nil || o.Service.Spec.Type != corev1.ServiceTypeExternalName {
		return false
	}
	published := o.onHost() && !IsTwin(o.Service)
	return published || o.Service.Spec.ExternalName == betweenAddresses
}

// reconcile plans a host Service. If the host refuses it a new address, it keeps the type and the
// address that it had, and goes on following its source's ports and backends.
func (in HostInput) reconcile(want desired) Plan {
	original := in.original(in.Have)
	if original == nil || in.Refusal == "" && !changesAddress(want.service.Spec, original.Spec) {
		return reconcile(want, in.Have)
	}
	if !in.fallsBack(&want, in.Have, describeRequest(want.service.Spec), "the Service stays as it was, because the host") {
		return reconcile(want, in.Have)
	}

	if original.Spec.Type == corev1.ServiceTypeExternalName {
		// An earlier process stopped halfway, so what the Service was is not known. No quota counts this.
		want.service.Spec = withFamiliesOf(headless(want.service.Spec.Ports), want.service)
		want.problem.Message = strings.Replace(want.problem.Message, "stays as it was", "is headless", 1)
		return reconcile(want, in.Have)
	}
	want.service.Spec = keepAddress(want.service.Spec.Ports, original)
	if !in.Have.BetweenAddresses() {
		return reconcile(want, in.Have)
	}

	// The whole spec is put back: the ClusterIP, the node ports, and what an admin or a cloud had set.
	restored := in.Have
	restored.Service = in.Have.Service.DeepCopy()
	restored.Service.Spec = original.Spec
	restored.Service.ManagedFields = append(restored.Service.ManagedFields, metav1.ManagedFieldsEntry{
		Manager: config.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate,
	})
	p := reconcile(want, restored)
	p.Steps = slices.Insert(p.Steps, 0, Step{Verb: Reset, Object: original})
	return p
}

// describeRequest gives what of a host Service's spec decides its address, as in "LoadBalancer IPv4".
func describeRequest(spec corev1.ServiceSpec) string {
	switch {
	case spec.ClusterIP == corev1.ClusterIPNone:
		return string(config.Headless)
	case len(spec.IPFamilies) == 0:
		return string(spec.Type)
	}
	return fmt.Sprint(spec.Type, " ", spec.IPFamilies[0])
}

// keepAddress returns a spec with the given ports that needs no change to a Service's address.
func keepAddress(ports []corev1.ServicePort, service *corev1.Service) corev1.ServiceSpec {
	if len(Addresses(service)) == 0 {
		return withFamiliesOf(headless(ports), service)
	}
	if len(ports) == 0 {
		ports = portsOf(service) // Only a headless Service may have none.
	}
	return withFamiliesOf(corev1.ServiceSpec{Type: service.Spec.Type, Ports: ports}, service)
}

// dnsName is the name of a host Service in the host's DNS.
func dnsName(service *corev1.Service, domain string) string {
	ref := kubename.Of(service)
	return ref.Name + "." + ref.Namespace + ".svc." + domain
}
