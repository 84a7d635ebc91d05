package explain_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

func shop() st.Clusters {
	return st.Clusters{
		Synced: map[string]string{
			"shop/web":   "clusterIP: 10.96.1.1, ports: [{port: 80, protocol: TCP}]",
			"shop/front": st.AliasTo("web.shop"),
			"shop/gone":  st.AliasTo("nothing.shop.svc.cluster.local"),
			"shop/ring":  st.AliasTo("ring.shop.svc"),
			"shop/mail":  st.AliasTo("mail.example.org"),
			"shop/empty": "clusterIP: None",
			"shop/admin": st.AliasTo("admin.db"),
			"db/admin":   "clusterIP: 10.96.1.4, ports: [{port: 80, protocol: TCP}]",
		},
		Inside: []string{
			st.Service("shop/replica", "labels: {vcluster.loft.sh/controlled-by: vclusterdns}", "clusterIP: 10.96.1.2"),
			st.Service("shop/new", "", "clusterIP: 10.96.1.3"),
		},
	}
}

// summary gives each chain as "SIDE NAME > NAME = END RECORDS", without the cluster domain.
func summary(report explain.Report) string {
	var chains []string
	for _, chain := range report.Chains {
		var names []string
		for _, hop := range chain.Hops {
			names = append(names, hop.Name)
		}
		chains = append(chains,
			strings.Join(append([]string{string(chain.Side), strings.Join(names, " > "), "=", chain.End}, chain.Records...), " "))
	}
	return strings.ReplaceAll(strings.Join(chains, "; "), ".svc.cluster.local", "")
}

func TestANameIsFollowedOnBothSides(t *testing.T) {
	const web = "inside web.shop = found 10.96.1.1; host web-x-shop-x-dev.team = found 10.96.1.1"
	taken := shop().Take(t)
	for _, test := range []struct {
		name, chains, says string
		broken             bool
	}{
		{name: "web", chains: web, says: "would need `expose`"},
		{name: "shop/web", chains: web},
		{name: "WEB.shop.svc.cluster.local.", chains: web},
		{name: "web-x-shop-x-dev", chains: "inside web-x-shop-x-dev.team = found 10.96.1.1; host web-x-shop-x-dev.team = found 10.96.1.1"},
		{name: "10.96.1.1",
			chains: "inside 1.1.96.10.in-addr.arpa = found web.shop.; host 1.1.96.10.in-addr.arpa = found web-x-shop-x-dev.team."},
		{name: "front",
			chains: "inside front.shop > web.shop = found 10.96.1.1; host front-x-shop-x-dev.team > web-x-shop-x-dev.team = found 10.96.1.1"},
		{name: "mail", chains: "inside mail.shop > mail.example.org = outside; host mail-x-shop-x-dev.team > mail.example.org = outside",
			says: "its upstream"},
		{name: "replica", chains: "inside replica.shop = found 10.96.1.2", says: "shop/replica has no translated name"},
		{name: "gone",
			chains: "inside gone.shop > nothing.shop = dangling; host gone-x-shop-x-dev.team > nothing-x-shop-x-dev.team = dangling",
			says:   "NXDOMAIN: nothing.shop.svc.cluster.local does not exist", broken: true},
		{name: "ring", chains: "inside ring.shop > ring.shop = loop; host ring-x-shop-x-dev.team > ring-x-shop-x-dev.team = loop",
			says: "SERVFAIL: the chain comes back to ring.shop", broken: true},
		{name: "empty", chains: "inside empty.shop = nxdomain; host empty-x-shop-x-dev.team = nxdomain", says: "has no ready endpoints", broken: true},
		{name: "new", chains: "inside new.shop = found 10.96.1.3; host new-x-shop-x-dev.team = nxdomain",
			says: "has not made a twin of shop/new", broken: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			question, err := explain.ParseQuestion(test.name, "shop", "A")
			if err != nil {
				t.Fatal(err)
			}
			report := explain.Explain(taken, question)
			if got := summary(report); got != test.chains || report.Broken() != test.broken || !strings.Contains(report.String(), test.says) {
				t.Errorf("got  %s\nwant %s, with %q and broken=%t, in:\n%s", got, test.chains, test.says, test.broken, report)
			}
		})
	}
}

func TestItSaysWhereNothingIsReady(t *testing.T) {
	for _, ready := range []bool{false, true} {
		clusters := shop()
		clusters.Host = []string{
			st.Service("prod/billing", "", "clusterIP: 10.96.2.1"), st.Slice("prod/billing", "10.244.0.2", ready),
			st.Slice("team/web-x-shop-x-dev", "10.244.0.1", ready),
		}
		clusters.Inside = append(clusters.Inside, st.Slice("shop/web", "10.244.0.1", ready), st.Slice("shop/replica", "10.96.2.1", true))
		for name, service := range map[string]string{"front": "shop/web", "replica": "prod/billing"} {
			question, err := explain.ParseQuestion(name, "shop", "A")
			if err != nil {
				t.Fatal(err)
			}
			text := explain.Explain(clusters.Take(t), question).String()
			if ready && strings.Contains(text, "nothing is ready") || !ready && strings.Count(text, service+", and nothing is ready there") != 1 {
				t.Errorf("with ready=%t, got:\n%s", ready, text)
			}
		}
	}
}

func TestItSaysHowTheHostsCoreDNSReachesTheResolver(t *testing.T) {
	for blocks, want := range map[string]string{
		st.View: "forwards front-x-shop-x-dev.team.svc.cluster.local to 10.96.0.53, by the view twins in ConfigMap kube-system/coredns",
		"team.svc.cluster.local:53 {\n forward . 10.96.0.53\n}\n": "by the block team.svc.cluster.local:53",
		"": "does not forward front-x-shop-x-dev.team.svc.cluster.local",
	} {
		clusters := shop()
		clusters.Host = append(st.HostDNS("coredns", blocks), st.Resolver("host", st.Ready)...)
		question, err := explain.ParseQuestion("front", "shop", "A")
		if err != nil {
			t.Fatal(err)
		}
		if report := explain.Explain(clusters.Take(t), question); !strings.Contains(report.String(), want) {
			t.Errorf("want %q in:\n%s", want, report)
		}
	}
}

func TestARouteIsFollowedToEachBackend(t *testing.T) {
	for name, test := range map[string]struct {
		host, inside, kind, want string
		served                   bool
	}{
		"a Service": {host: st.SyncedRoute("Ingress", "r", "", "web"), kind: "ingress", want: "=> team/web-x-shop-x-dev:80: it is no alias", served: true},
		"an alias that is served": {host: st.RewrittenRoute(t, "HTTPRoute", "r", "front", shop()), kind: "httproute", served: true,
			want: "/spec/rules/0/backendRefs/0: shop/front, port 80\n  1. shop/front, an alias to web.shop\n  2. shop/web\n  => team/web-x-shop-x-dev:80: route-webhook has put"},
		"an alias that is not": {host: st.SyncedRoute("Ingress", "r", "", "front"), kind: "ing", want: "route-webhook is not installed"},
		"an alias with no grant": {host: st.SyncedRoute("Ingress", "r", "", "admin"), kind: "ingress",
			want: "To grant it: kubectl --context inside -n db annotate --overwrite service admin vclusterdns/allow-aliases-from=shop\n"},
		"an alias with a rule": {host: st.SyncedRoute("Ingress", "r", "alb.ingress.kubernetes.io/conditions.front-x-shop-x-dev: '[]'", "front"),
			kind: "ingress", want: "a rewrite would shed that access rule"},
		"a Service with no pod": {host: st.SyncedRoute("Ingress", "r", "", "web"), kind: "ingress", want: "shop/web, and nothing is ready", served: true},
		"a chain that dangles":  {host: st.SyncedRoute("Ingress", "r", "", "gone"), kind: "ingress", want: "a name that does not exist"},
		"a chain that loops":    {host: st.SyncedRoute("Ingress", "r", "", "ring"), kind: "ingress", want: "the chain loops"},
		"a replica":             {host: st.SyncedRoute("Ingress", "r", "", "replica"), kind: "ingress", want: "the replica shop/replica is not routable"},
		"not synced":            {inside: st.Route("TLSRoute", "shop/r", "", "web"), kind: "TLSRoute", want: "shop/web, port 80\n  => not served: the host has no copy"},
	} {
		t.Run(name, func(t *testing.T) {
			clusters := shop()
			if test.host != "" {
				clusters.Host = append(clusters.Host, test.host)
			} else {
				clusters.Inside = append(clusters.Inside, test.inside)
			}
			question, err := explain.ParseRouteQuestion(test.kind, "r", "shop")
			if err != nil {
				t.Fatal(err)
			}
			report, err := explain.ExplainRoute(clusters.Take(t), question)
			if err != nil || report.Broken() == test.served || !strings.Contains(report.String(), test.want) {
				t.Errorf("want %q and served=%t, got %v:\n%s", test.want, test.served, err, report)
			}
		})
	}
}

func TestABadQuestionIsRefused(t *testing.T) {
	for _, test := range []struct{ name, namespace, recordType, want string }{
		{"a b", "shop", "A", "NAME wants"},
		{".", "shop", "A", "NAME wants"},
		{strings.Repeat("a", 64), "shop", "A", "NAME wants"},
		{"web", "Shop!", "A", "--namespace wants"},
		{"web", "shop", "MX", "--type wants"},
	} {
		if _, err := explain.ParseQuestion(test.name, test.namespace, test.recordType); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
