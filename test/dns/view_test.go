package dns_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheHostForwardsToTheResolverAsTheGuideSays(t *testing.T) {
	t.Parallel()
	const (
		twin     = "svc-b-x-b-x-vcluster.vcluster~ A => "
		resolved = twin + "NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165"
		// The Service that is named after the vCluster is the host's own, as its etcd's would be.
		own = "vcluster.vcluster~ A => "
		// A shortened name may have lost each -x-.
		shortened = "a-name-that-is-too-long-to-be-kept-whole-in-a-twins-0123456789.vcluster~ A => "
	)
	for key, withoutResolver := range map[string][]string{
		"svc.cluster.local:53": {
			twin + "SERVFAIL -", shortened + "SERVFAIL -", own + "NOERROR 10.96.224.238", "dev-etcd.vcluster~ A => NXDOMAIN -",
		},
		"team-a.svc.cluster.local:53": {twin + "SERVFAIL -", own + "SERVFAIL -"},
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			resolver := host.start(t, serverWith(ours("host")))
			example := lab.ReadPage(t, "guides/resolve-on-the-host.md").Example(key)
			block := strings.NewReplacer("team-a", "vcluster", "10.96.0.53", resolver.Addr).Replace(example)
			hostDNS := host.start(t, serverWith(stock)+block)
			check(t, hostDNS, resolved, own+"NOERROR 10.96.224.238", shortened+"NXDOMAIN -")
			lab.Check(t, resolver.Stop())
			check(t, hostDNS, withoutResolver...)
		})
	}
}
