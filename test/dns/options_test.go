package dns_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// dnsPod makes a pod with these options, and returns the flags of a drop-in that takes it for its own.
func dnsPod(t *testing.T, name string, options ...string) []string {
	t.Helper()
	const pod = `{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: %s, annotations: {vclusterdns/options: %q}},
spec: {containers: [{name: coredns, image: example.invalid/vcluster-coredns}]}}`
	one.apply(t, fmt.Sprintf(pod, name, strings.Join(options, "\n")))
	return []string{"-drop-in", "-pod", "kube-system/" + name}
}

func TestTheDropInTakesOptionsFromItsPod(t *testing.T) {
	t.Parallel()
	hostDNS := host.start(t, serverWith(stock))
	server := one.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(kubernetesWith("ttl 30")), Args: dnsPod(t, "with-options",
		"map service b/own-twin host-service vcluster/svc-a-x-a-x-vcluster",
		"map hostname broken.example ip nowhere",
		"map hostname *.corp.example hostname *.example.org",
		"}",
		"host_dns "+hostDNS.Addr,
		"ttl 7",
	)})
	check(t, server, "own-twin.b~ A => NOERROR 10.96.235.165", "www.corp.example. A => NOERROR www.example.org. 192.0.2.80", shortTargetRow)
	if ttl := query(t, server, "svc-a.a.svc.cluster.local", dns.TypeA).Answer[0].Header().Ttl; ttl != 7 {
		t.Errorf("the TTL is %d, though the pod's option wins over the Corefile's", ttl)
	}
	lab.Check(t, expectMetric(t, server, "coredns_vclusterdns_option_errors", 2))
	for _, want := range []string{"vclusterdns/options:2: map hostname wants", "vclusterdns/options:4: "} {
		if strings.Count(server.Log(), want) != 1 {
			t.Errorf("the log does not say %q once:\n%s", want, server.Log())
		}
	}
}

func TestADropInThatCannotReadItsPodWarnsAndGoesOn(t *testing.T) {
	t.Parallel()
	account, err := one.NewAccount(t.Context(), "kube-system", "no-pods", lab.Grant{Rules: []rbacv1.PolicyRule{
		lab.Rule("", "services namespaces", "list watch"), lab.Rule("discovery.k8s.io", "endpointslices", "list watch"),
	}})
	lab.Check(t, err)
	for why, server := range map[string]*lab.DNSServer{
		"forbidden": cluster{one.Cluster, account.Kubeconfig}.startWith(t, lab.CoreDNSOptions{
			Corefile: serverWith(stock), Args: dnsPod(t, "unread", "map hostname a.example ip 192.0.2.1"),
		}),
		"no such pod": one.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(stock), Args: []string{"-drop-in", "-pod", "a/absent"}}),
	} {
		check(t, server, shortTargetRow, "a.example. A => NXDOMAIN -")
		if log := server.Log(); !strings.Contains(log, "[WARNING] drop-in: going on without vclusterdns/options") || !strings.Contains(log, why) {
			t.Errorf("the log does not say %q:\n%s", why, log)
		}
	}
}
