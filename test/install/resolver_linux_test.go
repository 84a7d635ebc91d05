package install

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	serverBlock = regexp.MustCompile(`(?ms)^  \S+:53 .*?^  }\n`)
	podSettings = regexp.MustCompile(`(?m)^  dnsPolicy: .*\n(?:  .*\n)+`)
)

// startResolver installs the resolver and runs its pod, beside a host's CoreDNS with a stock Corefile
// and the server block from the notes. Each is the other's upstream, as in a cluster.
func startResolver(t *testing.T, values ...string) (resolver, hostDNS *runningPod, notes string) {
	t.Helper()
	n := newPodNetwork(t, env.Host)
	notes = hostRelease.install(t, values...)
	resolver = runPod(t, n, env.Host, hostRelease.pod(t, "resolver"))
	block := strings.Replace(serverBlock.FindString(notes), "10.96.0.53", fmt.Sprint("127.0.0.1:", resolver.port("dns")), 1)
	hostDNS = runPod(t, n, env.Host, coreDNSPod(t, env.Host, 53, hostCorefile("", block)))
	resolver.waitReady(t)
	lab.Check(t, n.get(t.Context(), resolver.port("metrics"), "/metrics"))
	return resolver, hostDNS, notes
}

func TestResolverOfTheInstallGuide(t *testing.T) {
	resolver, hostDNS, notes := startResolver(t, example(t, "guides/resolve-on-the-host.md", "resolver:"))
	answers := map[string]string{
		checkOnHost:                      checkOnHostAnswer,
		"cache.team-a.svc.cluster.local": "NOERROR 10.96.2.2",
		// The host forwards these here, so sending them back would loop.
		"gone.team-a.svc.cluster.local":    "NXDOMAIN -",
		"a.b.c.d.team-a.svc.cluster.local": "NXDOMAIN -",
		// Only the host's DNS knows these.
		"postgres.databases.svc.cluster.local":          "NOERROR 10.96.2.1",
		"site-x-default-x-dev.team-a.svc.cluster.local": "NOERROR www.example.org. 192.0.2.80",
		// No allowHost opens this.
		"db-x-default-x-dev.team-a.svc.cluster.local": "NXDOMAIN postgres-x-databases-x-dev.team-a.svc.cluster.local.",
	}
	resolver.wantAnswers(t, answers)
	hostDNS.wantAnswers(t, answers)
	if strings.Contains(resolver.Log(), "forbidden") {
		t.Error("the resolver lacks a permission")
	}

	if diff := cmp.Diff(strings.Fields(example(t, "guides/resolve-on-the-host.md", "team-a.svc.cluster.local:53")), strings.Fields(serverBlock.FindString(notes))); diff != "" {
		t.Errorf("the server block (-guide +notes):\n%s", diff)
	}
	var guide, printed corev1.PodSpec
	lab.Check(t, yaml.UnmarshalStrict([]byte(example(t, "guides/resolve-on-the-host.md", "dnsPolicy:")), &guide))
	lab.Check(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(podSettings.FindString(notes), "POD_NS", "ingress-nginx")), &printed))
	if diff := cmp.Diff(guide, printed); diff != "" {
		t.Errorf("the pod settings (-guide +notes):\n%s", diff)
	}
}

func TestResolverWithEveryRule(t *testing.T) {
	resolver, hostDNS, _ := startResolver(t, example(t, "reference/chart.md", "resolver:"), "resolver: {virtualDomains: [dev.internal, cluster.local], ttl: 17, upstream: [127.0.0.1]}")
	const web = "NOERROR web-x-shop-x-dev.team-a.svc.cluster.local. 10.96.1.1"
	answers := map[string]string{
		checkOnHost:                                       checkOnHostAnswer,
		"www.example.org":                                 "NOERROR 192.0.2.80",
		"web.shop.svc.cluster.local":                      web,
		"gone.shop.svc.cluster.local":                     "NXDOMAIN -",
		"custom-x-default-x-dev.team-a.svc.cluster.local": web,
		"db-x-default-x-dev.team-a.svc.cluster.local":     "NOERROR postgres.databases.svc.cluster.local. 10.96.2.1",
	}
	resolver.wantAnswers(t, answers)
	hostDNS.wantAnswers(t, answers)
	reply, err := resolver.network.ask(t.Context(), "udp", resolver.port("dns"), checkOnHost)
	lab.Check(t, err)
	if ttl := reply.Answer[0].Header().Ttl; ttl != 17 {
		t.Errorf("the TTL is %d, want 17", ttl)
	}
}
