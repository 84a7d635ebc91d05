package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// checkDNSEgress finds a policy that means to allow DNS, by port 53, and does not: it sees the port
// of the vCluster's DNS pods, not their Service's.
func (e *exam) checkDNSEgress(ctx context.Context) {
	service := e.Inside.Service(vcluster.DNSService())
	if service == nil {
		return
	}
	port := int32(vcluster.DNSPort)
	for _, p := range service.Spec.Ports {
		if p.Port == 53 && p.TargetPort.IntVal != 0 {
			port = p.TargetPort.IntVal
		}
	}
	synced := e.checkHostDNSEgress(ctx, port)
	if e.hostOnly {
		return
	}
	policies, err := e.Inside.Policies.List(ctx, "", "")
	if err != nil {
		e.skip("the NetworkPolicies inside", err)
	}
	to := dnsDestination(e.Inside, service.Namespace, map[string]string{vcluster.DNSPodLabel: vcluster.DNSPodApp}, port)
	for _, policy := range policies {
		if !synced[kubename.Of(policy)] && blocksDNS(policy, policies, policy.Spec.PodSelector.MatchLabels, to) {
			e.report(Warning, DNSBlocked, inside("NetworkPolicy", kubename.Of(policy)),
				dnsBlockedText(port)+" The host has no copy of it, so it will bite once sync.toHost.networkPolicies is on.", allowDNS(e.Inside, kubename.Of(policy), tenantsDNSPeer(), port))
		}
	}
}

// checkHostDNSEgress returns the virtual policies that the host has a copy of.
func (e *exam) checkHostDNSEgress(ctx context.Context, port int32) map[kubename.Ref]bool {
	policies, err := e.Host.Policies.List(ctx, e.VCluster.Namespace, "")
	if err != nil {
		e.skip("the NetworkPolicies on the host", err)
	}
	// A real pod also has its namespace's labels. Without one, CoreDNS may be embedded in the control plane.
	podLabels := e.VCluster.DNSPodLabels()
	if pods, _ := e.Host.Pods.List(ctx, e.VCluster.Namespace, labels.FormatLabels(podLabels)); len(pods) > 0 {
		podLabels = pods[0].Labels
	} else {
		maps.Copy(podLabels, e.VCluster.ControlPlaneLabels())
	}
	to, synced := dnsDestination(e.Host, e.VCluster.Namespace, podLabels, port), map[kubename.Ref]bool{}
	for _, policy := range policies {
		virtual := kubename.Ref{Namespace: policy.Annotations[vcluster.AnnotationNamespace], Name: policy.Annotations[vcluster.AnnotationName]}
		isCopy := policy.Labels[vcluster.LabelManagedBy] == e.VCluster.Name && e.VCluster.ObjectName(virtual) == policy.Name
		synced[virtual] = synced[virtual] || isCopy
		clients := map[string]string{vcluster.LabelManagedBy: e.VCluster.Name}
		if policy.Spec.PodSelector.MatchLabels[vcluster.LabelManagedBy] == e.VCluster.Name {
			clients = policy.Spec.PodSelector.MatchLabels
		} else if !selects(&policy.Spec.PodSelector, clients) {
			continue
		}
		switch {
		case !blocksDNS(policy, policies, clients, to):
		case isCopy:
			e.report(Error, DNSBlocked, inside("NetworkPolicy", virtual), dnsBlockedText(port), allowDNS(e.Inside, virtual, tenantsDNSPeer(), port))
		default:
			peer := fmt.Sprintf(`{"podSelector":{"matchLabels":{%q:%q,%q:%q}}}`, vcluster.DNSPodLabel, vcluster.DNSPodApp, vcluster.LabelManagedBy, e.VCluster.Name)
			e.report(Error, DNSBlocked, onHost("NetworkPolicy", kubename.Of(policy)), dnsBlockedText(port), allowDNS(e.Host, kubename.Of(policy), peer, port))
		}
	}
	return synced
}

func dnsDestination(cluster *snapshot.Cluster, namespace string, podLabels map[string]string, port int32) destination {
	return destination{
		anyAddress: true, namespace: cluster.Namespaces[namespace], ports: udpPort(port),
		pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: podLabels}},
	}
}

func udpPort(number int32) []discoveryv1.EndpointPort {
	return []discoveryv1.EndpointPort{{Port: &number, Protocol: new(corev1.ProtocolUDP)}}
}

// blocksDNS reports whether a policy opens port 53, while none opens the way to DNS for pods with these labels.
func blocksDNS(policy *networkingv1.NetworkPolicy, all []*networkingv1.NetworkPolicy, clients map[string]string, to destination) bool {
	opens53 := slices.ContainsFunc(policy.Spec.Egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		return slices.ContainsFunc(rule.Ports, destination{ports: udpPort(53)}.hasPort)
	})
	// The DNS pods' own port 53 is that of their upstream.
	if !opens53 || !limitsEgress(policy) || clients[vcluster.DNSPodLabel] == vcluster.DNSPodApp {
		return false
	}
	open := egress{namespace: policy.Namespace}
	for _, other := range all {
		if other == policy || other.Namespace == policy.Namespace && limitsEgress(other) && selects(&other.Spec.PodSelector, clients) {
			open.rules = append(open.rules, other.Spec.Egress...)
		}
	}
	return !open.allows(to)
}

func dnsBlockedText(port int32) string {
	return fmt.Sprintf("It allows port 53, but a policy sees the port of the vCluster's DNS pods, %d, and no rule allows that. The pods that it selects resolve no name.", port)
}

func tenantsDNSPeer() string {
	return fmt.Sprintf(`{"namespaceSelector":{"matchLabels":{%q:%q}},"podSelector":{"matchLabels":{%q:%q}}}`,
		corev1.LabelMetadataName, vcluster.DNSService().Namespace, vcluster.DNSPodLabel, vcluster.DNSPodApp)
}

func allowDNS(cluster *snapshot.Cluster, policy kubename.Ref, peer string, port int32) string {
	rule := fmt.Sprintf(`{"to":[%s],"ports":[{"protocol":"UDP","port":%d},{"protocol":"TCP","port":%[2]d}]}`, peer, port)
	return "Add a rule: " + kubectl(cluster, policy.Namespace, `patch networkpolicy %s --type=json -p '[{"op":"add","path":"/spec/egress/-","value":%s}]'`, policy.Name, rule)
}
