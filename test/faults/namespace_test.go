package faults

import (
	"fmt"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

func grantIn(namespace string) lab.Grant {
	return lab.Grant{Namespace: namespace, Rules: lab.CoreDNSGrant().Rules}
}

func (s server) waitForNamespace(name string, want float64) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		if got := s.metric(ourMetrics+"namespace_readable", "host_namespace="+name); got != want {
			return fmt.Errorf("namespace_readable of %s is %g, want %g", name, got, want)
		}
		return nil
	})
}

func TestAMissingNamespaceAffectsOnlyItsOwnNames(t *testing.T) {
	api := ownCluster(t)
	account := newAccount(t)
	lab.Check(t, account.Revoke(t.Context(), lab.CoreDNSGrant()))
	lab.Check(t, account.Grant(t.Context(), grantIn(quiet.Namespace)))
	gone := tenant{vcluster.ID{Namespace: unique("gone"), Name: "vc"}}
	denial := "in namespace " + gone.Namespace + ", or that namespace does not exist"

	s := start(t, account, corefile("host quiet "+gone.Namespace))
	all := servers{s}
	all.hold(a(gone.name("web")), failure)
	s.waitForNamespace(gone.Namespace, 0)
	s.waitForNamespace(quiet.Namespace, 1)
	all.waitForMetric("api_up", 1)
	all.seeChange()
	all.wantLogged("missing permission to list services "+denial, 1)

	// It hides neither an outage nor its end, and is not told again.
	for outages := 1; outages <= 2; outages++ {
		api.Kill()
		all.waitForMetric("api_up", 0)
		all.wantLogged(unreachable, outages)
		restartAPI(t)
		all.waitForMetric("api_up", 1)
	}
	all.wantLogged("missing permission", 2)

	// Nor does it make a reload that has to list wait in vain.
	s.reload(corefile("host quiet "+gone.Namespace+" "+unique("absent"), patient))

	// One that could read nothing at all would lose every answer.
	s.refuse(corefile("host "+gone.Namespace, patient))

	ip := uniqueIP()
	all.allow(a(gone.name("web")), "NOERROR "+ip)
	put(t, gone.namespace(), gone.service("web", ip))
	lab.Eventually(t, func() error { return account.Grant(t.Context(), grantIn(gone.Namespace)) })
	all.catchUp()
	s.waitForNamespace(gone.Namespace, 1)
	all.wantLogged("namespace "+gone.Namespace+" "+recovered, 1)
}

func TestTheLastNamespaceMayBeMissingToo(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	lab.Check(t, account.Revoke(t.Context(), lab.CoreDNSGrant()))
	s := startIdle(t, account, corefile("host quiet", "startup_timeout 0s"))
	lab.Check(t, s.WaitReady(t.Context()))
	for q, want := range map[question]string{a(quiet.name("web")): failure, a("www.example.org."): "NOERROR 192.0.2.80"} {
		if got := summary(t.Context(), s.Addr, q); got != want {
			t.Errorf("%s: got %q, want %q", q, got, want)
		}
	}
	servers{s}.waitForMetric("api_up", 0)
}
