package doctor

import (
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
func (e *exam) checkDNSEgress() {
	service := e.Inside.Service(vcluster.DNSService())
	if service == nil {
		return
	}
	port := e.DNSPort()
	synced := e.checkHostDNSEgress(port)
	policies, err := e.Inside.Policies.List("", "")
	e.skipIf(err, "the NetworkPolicies inside")
	to := dnsDestination(e.Inside, service.Namespace, map[string]string{vcluster.DNSPodLabel: vcluster.DNSPodApp}, port)
	for _, policy := range policies {
		if ref := kubename.Of(policy); !synced[ref] && blocksDNS(policy, policies, policy.Spec.PodSelector.MatchLabels, to) {
			f := e.reportDNSBlocked(Warning, inside("NetworkPolicy", ref), port)
			f.Problem += " The host has no copy of it, so it will bite once sync.toHost.networkPolicies is on."
		}
	}
}

// checkHostDNSEgress returns the virtual policies that the host has a copy of.
func (e *exam) checkHostDNSEgress(port int32) map[kubename.Ref]bool {
	policies, err := e.Host.Policies.List(e.VCluster.Namespace, "")
	e.skipIf(err, "the NetworkPolicies on the host")
	// A real pod also has its namespace's labels. Without one, CoreDNS may be embedded in the control plane.
	podLabels := e.VCluster.DNSPodLabels()
	if pods, _ := e.Host.Pods.List(e.VCluster.Namespace, labels.FormatLabels(podLabels)); len(pods) > 0 {
		podLabels = pods[0].Labels
	} else {
		maps.Copy(podLabels, e.VCluster.ControlPlaneLabels())
	}
	to, synced := dnsDestination(e.Host, e.VCluster.Namespace, podLabels, port), map[kubename.Ref]bool{}
	for _, policy := range policies {
		object := onHost("NetworkPolicy", kubename.Of(policy))
		marks := policy.Annotations
		virtual := kubename.Ref{Namespace: marks[vcluster.AnnotationNamespace], Name: marks[vcluster.AnnotationName]}
		if policy.Labels[vcluster.LabelManagedBy] == e.VCluster.Name && e.VCluster.ObjectName(virtual) == policy.Name {
			object, synced[virtual] = inside("NetworkPolicy", virtual), true
		}
		clients := policy.Spec.PodSelector.MatchLabels
		if clients[vcluster.LabelManagedBy] != e.VCluster.Name {
			clients = map[string]string{vcluster.LabelManagedBy: e.VCluster.Name}
			if !selects(&policy.Spec.PodSelector, clients) {
				continue
			}
		}
		if blocksDNS(policy, policies, clients, to) {
			e.reportDNSBlocked(Error, object, port)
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

func (e *exam) reportDNSBlocked(severity Severity, policy Object, port int32) *Finding {
	dnsPods := fmt.Sprintf(`%q:%q`, vcluster.DNSPodLabel, vcluster.DNSPodApp)
	cluster, peer := e.Host, fmt.Sprintf(`{"podSelector":{"matchLabels":{%s,%q:%q}}}`, dnsPods, vcluster.LabelManagedBy, e.VCluster.Name)
	if policy.Side == snapshot.Inside {
		cluster, peer = e.Inside, fmt.Sprintf(`{"namespaceSelector":{"matchLabels":{%q:%q}},"podSelector":{"matchLabels":{%s}}}`,
			corev1.LabelMetadataName, vcluster.DNSService().Namespace, dnsPods)
	}
	rule := fmt.Sprintf(`{"to":[%s],"ports":[{"protocol":"UDP","port":%d},{"protocol":"TCP","port":%[2]d}]}`, peer, port)
	return e.report(severity, DNSBlocked, policy, "It allows port 53, but a policy sees the port of the vCluster's DNS pods, %d, "+
		"and no rule allows that. The pods that it selects resolve no name.", port).
		fix("Add a rule: %s", kubectl(cluster, policy.Namespace,
			`patch networkpolicy %s --type=json -p '[{"op":"add","path":"/spec/egress/-","value":%s}]'`, policy.Name, rule))
}
