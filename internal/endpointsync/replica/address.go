package replica

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Kubernetes cannot edit a ClusterIP, and vCluster would race us if we deleted a replica to make it
// again. So a replica is an alias for a moment each time that it asks for another address. If the API
// server refuses the request, the replica falls back on a spec that answers. The refusal is recorded
// in annotations, and the request is repeated only after a pause: see retry.go.

// betweenAddresses is the replica's target for that moment.
const betweenAddresses = "changing-address.vclusterdns.invalid"

func isBetweenAddresses(service *corev1.Service) bool {
	return plan.IsAlias(service) && service.Spec.ExternalName == betweenAddresses
}

// withAddress gives a headless replica the source's addresses, or says why not.
func (in input) withAddress(want shape) shape {
	request := string(in.mapping.Type) + " " + strings.Join(plan.Addresses(in.source.Service), ",")
	if in.holder != nil {
		want.problem = plan.Eventf(plan.AddressRefused,
			"the replica is headless, because the vCluster's %s has an address of %s", kubename.Of(in.holder), request)
		return want
	}
	if in.isRefused(request) {
		return in.refused(want, request, "the replica is headless")
	}
	return in.addressed(want, corev1.ServiceType(in.mapping.Type))
}

// withoutAddress leaves a replica headless, unless that is refused. It can then keep its address, but only
// while the source has that too, since the host may give an old one to someone else.
func (in input) withoutAddress(want shape) shape {
	const request = string(config.Headless)
	addresses := plan.Addresses(in.before)
	if len(addresses) == 0 || !slices.Equal(addresses, plan.Addresses(in.source.Service)) || !in.isRefused(request) {
		return want
	}
	return in.addressed(in.refused(want, request, "the replica keeps its address"), in.before.Spec.Type)
}

func (in input) addressed(want shape, kind corev1.ServiceType) shape {
	source := in.source.Service
	want.spec.ClusterIP, want.spec.ClusterIPs = source.Spec.ClusterIP, source.Spec.ClusterIPs
	// The API server does not infer the families on an update.
	want.spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	if len(source.Spec.ClusterIPs) > 1 {
		want.spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	for _, address := range source.Spec.ClusterIPs {
		want.spec.IPFamilies = append(want.spec.IPFamilies, corev1.IPFamily(plan.FamilyOf(address)))
	}
	if kind == corev1.ServiceTypeLoadBalancer {
		want.spec.Type, want.spec.AllocateLoadBalancerNodePorts = kind, new(false)
		want.ingress = source.Status.LoadBalancer.Ingress
	}
	return want
}

// isRefused reports whether a request has been refused, just now or on a record that still stands.
func (in input) isRefused(request string) bool {
	onRecord := in.have.Service != nil && in.have.Service.Annotations[config.AnnotationRefused] == request
	return in.refusal != nil || onRecord && !in.askAgain
}

// refused records a refusal. outcome is the start of the message for the user.
func (in input) refused(want shape, request, outcome string) shape {
	want.refused = request
	want.problem = plan.Eventf(plan.AddressRefused, "%s, because the vCluster refused %s", outcome, request)
	if in.refusal != nil {
		want.retry = retryAfter(in.refusal)
		want.problem.Message += ": " + in.refusal.Error()
		return want
	}
	annotations := in.have.Service.Annotations
	want.retry = retry(annotations[config.AnnotationRetry])
	if message, ok := strings.CutPrefix(annotations[config.AnnotationDegraded], string(plan.AddressRefused)+": "); ok {
		want.problem.Message = message
	}
	return want
}

// refusalIn returns the API server's reply if a plan failed in a request for an address, and otherwise
// nil. have is the replica as the plan left it.
func refusalIn(err error, have *corev1.Service) error {
	failure, ok := errors.AsType[*reconcile.StepError](err)
	if !ok {
		return nil
	}
	want, isService := failure.Step.Object.(*corev1.Service)
	if !isService || plan.IsAlias(want) {
		return nil
	}
	isNew := have == nil || want.Spec.Type != have.Spec.Type || !slices.Equal(plan.Addresses(want), plan.Addresses(have))
	// Whatever the failure, the replica must not be left between two addresses.
	if isBetweenAddresses(have) || len(plan.Addresses(want)) > 0 && isNew && refuses(failure.Err) {
		return failure.Err
	}
	return nil
}

// writeService turns the replica into a draft with the wanted spec and status.
func writeService(have plan.Objects, draft *corev1.Service, want shape) []plan.Step {
	if have.Service == nil || !sameSpec(want.spec, draft.Spec) {
		draft.Spec = want.spec
	}
	steps, ingress := have.WriteService(draft), draft.Status.LoadBalancer.Ingress
	if have.Service != nil && changesAddress(draft, have.Service) {
		alias := have.Service.DeepCopy()
		alias.Spec = aliasOf(betweenAddresses, alias)
		changing := plan.Eventf(plan.AddressChanging, "the Service is an alias for a moment, since a ClusterIP cannot be edited")
		plan.Annotate(alias, config.AnnotationDegraded, changing.String())
		steps, ingress = slices.Concat(plan.PatchService(have.Service, alias), plan.PatchService(alias, draft)), nil
	}
	if want.spec.Type == corev1.ServiceTypeLoadBalancer && !slices.EqualFunc(want.ingress, ingress, sameIngress) {
		from, to := draft.DeepCopy(), draft.DeepCopy()
		from.Status.LoadBalancer.Ingress, to.Status.LoadBalancer.Ingress = ingress, want.ingress
		steps = append(steps, plan.Step{Verb: plan.PatchStatus, From: from, Object: to})
	}
	return steps
}

// changesAddress reports whether a ClusterIP would have to be edited. A second one may come and go.
func changesAddress(want, have *corev1.Service) bool {
	return !plan.IsAlias(want) && !plan.IsAlias(have) && want.Spec.ClusterIP != have.Spec.ClusterIP ||
		len(want.Spec.ClusterIPs) > 1 && len(have.Spec.ClusterIPs) > 1 && want.Spec.ClusterIPs[1] != have.Spec.ClusterIPs[1]
}

// sameSpec leaves out what the API server fills in.
func sameSpec(a, b corev1.ServiceSpec) bool {
	for _, spec := range []*corev1.ServiceSpec{&a, &b} {
		spec.IPFamilies, spec.IPFamilyPolicy = nil, nil
		spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
		spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
		spec.InternalTrafficPolicy = cmp.Or(spec.InternalTrafficPolicy, new(corev1.ServiceInternalTrafficPolicyCluster))
	}
	return equality.Semantic.DeepEqual(a, b)
}

func sameIngress(a, b corev1.LoadBalancerIngress) bool {
	// Only some versions of Kubernetes have this field, and they give it a default.
	if a.IPMode == nil || b.IPMode == nil {
		a.IPMode, b.IPMode = nil, nil
	}
	return equality.Semantic.DeepEqual(a, b)
}
