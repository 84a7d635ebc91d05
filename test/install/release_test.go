package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	resolverObjects = []string{
		"ClusterRole /vclusterdns:resolver:vclusterdns:vclusterdns",
		"ClusterRoleBinding /vclusterdns:resolver:vclusterdns:vclusterdns",
		"ConfigMap vclusterdns/vclusterdns-resolver",
		"Deployment vclusterdns/vclusterdns-resolver",
		"PodDisruptionBudget vclusterdns/vclusterdns-resolver",
		"Service vclusterdns/vclusterdns-resolver",
		"ServiceAccount vclusterdns/vclusterdns-resolver",
	}
	syncObjects = []string{
		"ConfigMap team-a/dev-endpoint-sync",
		"Deployment team-a/dev-endpoint-sync",
		"Role databases/vclusterdns:endpoint-sync:team-a:dev",
		"Role team-a/vclusterdns:endpoint-sync:team-a:dev",
		"RoleBinding databases/vclusterdns:endpoint-sync:team-a:dev",
		"RoleBinding team-a/vclusterdns:endpoint-sync:team-a:dev",
		"ServiceAccount team-a/dev-endpoint-sync",
	}
	protectionObjects = []string{
		"ValidatingAdmissionPolicy /vclusterdns-delete-protection",
		"ValidatingAdmissionPolicyBinding /vclusterdns-delete-protection",
	}
	policyObjects = []string{"NetworkPolicy team-a/dev-endpoint-sync", "NetworkPolicy vclusterdns/vclusterdns-resolver"}
)

func wantObjects(t *testing.T, r release, parts ...[]string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(slices.Concat(parts...))), r.objects(t)); diff != "" {
		t.Errorf("the release's objects (-want +got):\n%s", diff)
	}
}

func TestLongEachPartInstallsAlone(t *testing.T) {
	useLab(t, &theRelease, &theProtection)
	for _, tc := range []struct {
		name, values, notes string
		objects             []string
	}{
		{"nothing", "", "Nothing is installed", nil},
		{"resolver", resolverValues, "dnsPolicy: None", resolverObjects},
		{"endpoint-sync", syncValues, "Services replicated into team-a/dev: 1", syncObjects},
		{"delete protection", protectionValues, "Delete the Service inside its vCluster", protectionObjects},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wantText(t, hostRelease.install(t, tc.values), tc.notes)
			wantObjects(t, hostRelease, tc.objects)
		})
	}
}

func TestLongInstallUpgradeRollBackAndUninstall(t *testing.T) {
	useLab(t, &theRelease, &theProtection)
	everything := resolverValues + syncValues + protectionValues + "networkPolicy: {enabled: true}"
	const address = "resolver: {service: {clusterIP: 10.96.0.53}}"
	hostRelease.install(t, everything, address)
	wantObjects(t, hostRelease, resolverObjects, syncObjects, protectionObjects, policyObjects)
	first := hostRelease.pod(t, "resolver")

	t.Run("the pods were admitted at the restricted level", func(t *testing.T) {
		for _, pod := range []*corev1.Pod{first, hostRelease.pod(t, "endpoint-sync")} {
			looser := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "looser"}, Spec: *pod.Spec.DeepCopy()}
			looser.Spec.SecurityContext.SeccompProfile = nil
			_, err := env.Host.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), looser,
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			wantError(t, err, `violates PodSecurity "restricted`)
		}
	})
	t.Run("the Service and the budget select the pods", func(t *testing.T) {
		wantOutput(t, "10.96.0.53", "service/vclusterdns-resolver", "{.spec.clusterIP}")
		wantOutput(t, "true true ", "endpoints/vclusterdns-resolver", `{range .subsets[0].addresses[*]}true {end}`)
		wantOutput(t, "1053 1053 9153", "endpoints/vclusterdns-resolver", `{.subsets[0].ports[?(@.name=="dns")].port} {.subsets[0].ports[?(@.name=="dns-tcp")].port} {.subsets[0].ports[?(@.name=="metrics")].port}`)
		wantOutput(t, "2 1", "pdb/vclusterdns-resolver", "{.status.currentHealthy} {.status.disruptionsAllowed}")
	})
	t.Run("a second release for the vCluster is refused", func(t *testing.T) {
		_, err := syncRelease.helm(t, "install", []string{syncValues})
		wantError(t, err, "cannot be imported into the current release")
	})
	t.Run("the resolver is refused beside a vCluster", func(t *testing.T) {
		_, err := syncRelease.helm(t, "install", []string{resolverValues})
		wantError(t, err, "namespace team-a holds a vCluster")
	})

	hostRelease.upgrade(t, resolverValues, address, "resolver: {ttl: 30}")
	wantObjects(t, hostRelease, resolverObjects)
	if hostRelease.pod(t, "resolver").Labels["pod-template-hash"] == first.Labels["pod-template-hash"] {
		t.Error("a new Corefile did not roll the pods")
	}

	hostRelease.must(t, "rollback", nil, "--wait")
	wantObjects(t, hostRelease, resolverObjects, syncObjects, protectionObjects, policyObjects)

	hostRelease.uninstall(t)
	wantObjects(t, hostRelease)
}

func wantOutput(t *testing.T, want, object, jsonPath string) {
	t.Helper()
	lab.Eventually(t, func() error {
		output, err := kubectl(t, env.Host, "get", "-n", hostRelease.namespace, object, "-o", "jsonpath="+jsonPath)
		// A warning may come first.
		if got := output[strings.LastIndex(output, "\n")+1:]; err == nil && got != want {
			return fmt.Errorf("%s %s = %q, want %q", object, jsonPath, got, want)
		}
		return err
	})
}

func TestRolesGrantOnlyWhatIsNeeded(t *testing.T) {
	t.Parallel()
	const (
		watch = "services:[list watch] endpointslices:[list watch]"
		lead  = "endpointslices:[patch] leases:[create] leases[dev-endpoint-sync]:[get update]"
	)
	for _, tc := range []struct {
		name   string
		values []string
		want   map[string]string // by namespace
	}{
		{"resolver", []string{resolverValues}, map[string]string{"": watch + " namespaces:[list watch]"}},
		{"resolver for two namespaces", []string{resolverValues, "resolver: {namespaces: [team-a, team-b]}"},
			map[string]string{"team-a": watch, "team-b": watch}},
		{"endpoint-sync", []string{syncValues}, map[string]string{"databases": watch, "team-a": watch + " " + lead}},
		{"source without a namespace", []string{syncValues, "endpointSync: {fromHost: [{from: cache, to: shop/cache}]}"},
			map[string]string{"team-a": watch + " " + lead}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := map[string]string{}
			for _, object := range hostRelease.render(t, tc.values...) {
				if strings.HasSuffix(object.GetKind(), "Role") {
					var role rbacv1.Role
					lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
					got[role.Namespace] = describeRules(role.Rules)
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func describeRules(rules []rbacv1.PolicyRule) string {
	var words []string
	for _, rule := range rules {
		word := strings.Join(rule.Resources, ",")
		if len(rule.ResourceNames) > 0 {
			word += fmt.Sprint(rule.ResourceNames)
		}
		words = append(words, fmt.Sprint(word, ":", rule.Verbs))
	}
	return strings.Join(words, " ")
}

func TestNetworkPoliciesOpenThePortsThatThePodsUse(t *testing.T) {
	t.Parallel()
	objects := hostRelease.render(t, resolverValues+syncValues, `
resolver: {upstream: ["192.0.2.1", "2001:db8::54", "[2001:db8::1]:5353"]}
networkPolicy:
  enabled: true
  dnsFrom: [{ipBlock: {cidr: 10.244.0.0/16}}]
  extraEgress: [{ports: [{protocol: TCP, port: 16443}]}]`)
	const egress = "out UDP/53 TCP/53 TCP/443 TCP/6443 TCP/8443; out TCP/16443"
	for name, want := range map[string]string{
		"NetworkPolicy vclusterdns/vclusterdns-resolver": "in UDP/1053 TCP/1053 from 10.244.0.0/16; in TCP/9153; " + egress + "; out UDP/5353 TCP/5353",
		"NetworkPolicy team-a/dev-endpoint-sync":         "in TCP/8080; " + egress,
	} {
		var policy networkingv1.NetworkPolicy
		lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[name].Object, &policy, true))
		var rules []string
		for _, rule := range policy.Spec.Ingress {
			text := "in" + describePorts(rule.Ports)
			for _, peer := range rule.From {
				text += " from " + peer.IPBlock.CIDR
			}
			rules = append(rules, text)
		}
		for _, rule := range policy.Spec.Egress {
			rules = append(rules, "out"+describePorts(rule.Ports))
		}
		if got := strings.Join(rules, "; "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func describePorts(ports []networkingv1.NetworkPolicyPort) string {
	var text strings.Builder
	for _, port := range ports {
		fmt.Fprintf(&text, " %s/%s", *port.Protocol, port.Port)
	}
	return text.String()
}
