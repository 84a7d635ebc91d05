package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// destination is a backend as a NetworkPolicy sees it. Outside the cluster it has no pod.
type destination struct {
	address   netip.Addr
	ports     []discoveryv1.EndpointPort
	pod       *corev1.Pod
	namespace *corev1.Namespace
	// future is set for a pod that does not run yet. Its address is its Service's, and its own address
	// and ports are unknown, so any rule that may turn out to fit it counts.
	future bool
	// anyAddress is set for a pod whose address is not known, though its ports are.
	anyAddress bool
}

func (d destination) egressRule() string {
	if d.pod == nil {
		return fmt.Sprintf("{to: [{ipBlock: {cidr: %q}}]}", netip.PrefixFrom(d.address, d.address.BitLen()))
	}
	return fmt.Sprintf("{to: [{namespaceSelector: {matchLabels: {%s: %q}}}]}", corev1.LabelMetadataName, d.pod.Namespace)
}

// egress is what the NetworkPolicies of a vCluster's host namespace let its pods reach.
type egress struct {
	namespace string
	// isolatedBy names a policy that limits every pod of the vCluster. Without one, all is open.
	isolatedBy string
	rules      []networkingv1.NetworkPolicyEgressRule
}

func workloadEgress(policies []*networkingv1.NetworkPolicy, vc vcluster.ID) egress {
	e := egress{namespace: vc.Namespace}
	for _, policy := range policies {
		if !limitsEgress(policy) {
			continue
		}
		everyPod := selects(&policy.Spec.PodSelector, map[string]string{vcluster.LabelManagedBy: vc.Name})
		if everyPod && e.isolatedBy == "" {
			e.isolatedBy = policy.Name
		}
		// A policy for only some of the vCluster's pods counts: those are the replica's clients.
		if everyPod || policy.Spec.PodSelector.MatchLabels[vcluster.LabelManagedBy] == vc.Name {
			e.rules = append(e.rules, policy.Spec.Egress...)
		}
	}
	return e
}

func limitsEgress(policy *networkingv1.NetworkPolicy) bool {
	return slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
}

func (e egress) allows(d destination) bool {
	return slices.ContainsFunc(e.rules, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		toPeer := slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return e.isPeer(peer, d) })
		toPort := d.future || slices.ContainsFunc(rule.Ports, d.hasPort)
		return (toPeer || len(rule.To) == 0) && (toPort || len(rule.Ports) == 0)
	})
}

func (e egress) isPeer(peer networkingv1.NetworkPolicyPeer, d destination) bool {
	switch {
	case peer.IPBlock != nil && (d.future || d.anyAddress) && isPrivate(peer.IPBlock.CIDR):
		return true
	case peer.IPBlock != nil && d.anyAddress:
		return strings.HasSuffix(peer.IPBlock.CIDR, "/0") && !slices.ContainsFunc(peer.IPBlock.Except, isPrivate)
	case peer.IPBlock != nil:
		return d.isIn(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, d.isIn)
	case d.pod == nil || d.namespace == nil:
		return false
	case peer.PodSelector != nil && !selects(peer.PodSelector, d.pod.Labels):
		return false
	case peer.NamespaceSelector == nil:
		return d.pod.Namespace == e.namespace
	default:
		return selects(peer.NamespaceSelector, d.namespace.Labels)
	}
}

func (d destination) isIn(cidr string) bool {
	prefix, err := netip.ParsePrefix(cidr)
	return err == nil && prefix.Contains(d.address)
}

func isPrivate(cidr string) bool {
	prefix, err := netip.ParsePrefix(cidr)
	return err == nil && prefix.Addr().IsPrivate()
}

func (d destination) hasPort(allowed networkingv1.NetworkPolicyPort) bool {
	return slices.ContainsFunc(d.ports, func(port discoveryv1.EndpointPort) bool {
		number := ptr.Deref(port.Port, 0)
		switch {
		case ptr.Deref(port.Protocol, corev1.ProtocolTCP) != ptr.Deref(allowed.Protocol, corev1.ProtocolTCP):
			return false
		case allowed.Port == nil:
			return true
		case allowed.Port.Type == intstr.String:
			return d.namesPort(allowed.Port.StrVal, number)
		default:
			return allowed.Port.IntVal <= number && number <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
		}
	})
}

func (d destination) namesPort(name string, number int32) bool {
	fits := func(p corev1.ContainerPort) bool { return p.Name == name && p.ContainerPort == number }
	hasPort := func(c corev1.Container) bool { return slices.ContainsFunc(c.Ports, fits) }
	return d.pod != nil && slices.ContainsFunc(d.pod.Spec.Containers, hasPort)
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}
