package pods

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// resolver is the address that the docs give its Service.
const resolver = "10.96.0.53:53"

var (
	serverBlock = regexp.MustCompile(`(?ms)(?:^  \S+:53 .*?^  }\n)+`)
	podSettings = regexp.MustCompile(`(?m)^  dnsPolicy: .*\n(?:  .*\n)+`)
)

// installResolver installs the resolver, and gives the host's stock CoreDNS the server block from the
// notes. Each is then the other's upstream. It waits until both give the answers.
func installResolver(t *testing.T, answers map[string]string, values ...string) (notes string) {
	t.Helper()
	lab.Hold(t, &theResolver)
	release := lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "vclusterdns"}
	notes = release.Install(t, append(values, "resolver: {image: "+node.Image("coredns")+"}")...)
	// The block stays until the next of these tests replaces it. No other test asks for a name that it forwards.
	lab.Check(t, env.SetHostDNS(t.Context(), serverBlock.FindString(notes)))
	wantAnswers(t, resolver, answers)
	wantAnswers(t, node.HostDNS+":53", answers)
	pods, err := env.Host.ReadyPods(t.Context(), release.Namespace, release.Selector(), 2)
	lab.Check(t, err)
	wantHealthy(t, &pods[0])
	return notes
}

func TestResolverOfTheInstallGuide(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		checkOnHost:                      checkOnHostAnswer,
		"cache.team-a.svc.cluster.local": "NOERROR 10.96.0.202",
		// Where the host forwards these here, sending them back would loop.
		"gone-x-shop-x-dev.team-a.svc.cluster.local": "NXDOMAIN -",
		"gone.team-a.svc.cluster.local":              "NXDOMAIN -",
		"a.b.c.d.team-a.svc.cluster.local":           "NXDOMAIN -",
		"postgres.databases.svc.cluster.local":       "NOERROR 10.96.0.201",
		// Only the host's DNS knows this.
		"site-x-default-x-dev.team-a.svc.cluster.local": "NOERROR www.example.org. 192.0.2.80",
		// No allowHost opens this.
		"db-x-default-x-dev.team-a.svc.cluster.local": "NXDOMAIN postgres-x-databases-x-dev.team-a.svc.cluster.local.",
	}
	notes := installResolver(t, answers, lab.ReadPage(t, "guides/resolve-on-the-host.md").Example("resolver:"))

	if diff := cmp.Diff(strings.Fields(lab.ReadPage(t, "guides/resolve-on-the-host.md").Example("svc.cluster.local:53")),
		strings.Fields(serverBlock.FindString(notes))); diff != "" {
		t.Errorf("the server block (-guide +notes):\n%s", diff)
	}
	var guide, printed corev1.PodSpec
	lab.Check(t, yaml.UnmarshalStrict([]byte(lab.ReadPage(t, "guides/resolve-on-the-host.md").Example("dnsPolicy:")), &guide))
	lab.Check(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(podSettings.FindString(notes), "POD_NS", "ingress-nginx")), &printed))
	if diff := cmp.Diff(guide, printed); diff != "" {
		t.Errorf("the pod settings (-guide +notes):\n%s", diff)
	}
}

func TestResolverOfListedNamespaces(t *testing.T) {
	t.Parallel()
	installResolver(t, map[string]string{
		checkOnHost: checkOnHostAnswer,
		// The resolver sends these to the host's DNS, which must not forward them.
		"postgres.databases.svc.cluster.local":         "NOERROR 10.96.0.201",
		"web-x-shop-x-dev.databases.svc.cluster.local": "NXDOMAIN -",
	}, lab.ReadPage(t, "guides/resolve-on-the-host.md").Example("resolver:"), "resolver: {namespaces: [team-a]}")
}

func TestResolverWithEveryRule(t *testing.T) {
	t.Parallel()
	const web = "NOERROR web-x-shop-x-dev.team-a.svc.cluster.local. 10.96.0.101"
	answers := map[string]string{
		checkOnHost:                                       checkOnHostAnswer,
		"www.example.org":                                 "NOERROR 192.0.2.80",
		"web.shop.svc.cluster.local":                      web,
		"gone.shop.svc.cluster.local":                     "NXDOMAIN -",
		"custom-x-default-x-dev.team-a.svc.cluster.local": web,
		"db-x-default-x-dev.team-a.svc.cluster.local":     "NOERROR postgres.databases.svc.cluster.local. 10.96.0.201",
	}
	installResolver(t, answers, lab.ReadPage(t, "reference/chart.md").Example("resolver:"),
		"resolver: {virtualDomains: [dev.internal, cluster.local], ttl: 17, upstream: ["+node.HostDNS+"]}")
	reply, err := lab.Query(t.Context(), "udp", resolver, checkOnHost, dns.TypeA)
	lab.Check(t, err)
	if ttl := reply.Answer[0].Header().Ttl; ttl != 17 {
		t.Errorf("the TTL is %d, want 17", ttl)
	}
}
