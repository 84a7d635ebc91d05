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
			"shop/web":   "clusterIP: 10.96.1.1",
			"shop/front": st.AliasTo("web.shop"),
			"shop/gone":  st.AliasTo("nothing.shop.svc.cluster.local"),
			"shop/ring":  st.AliasTo("ring.shop.svc"),
			"shop/mail":  st.AliasTo("mail.example.org"),
			"shop/empty": "clusterIP: None",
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
		chains = append(chains, strings.Join(append([]string{string(chain.Side), strings.Join(names, " > "), "=", chain.End}, chain.Records...), " "))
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
		{name: "10.96.1.1", chains: "inside 1.1.96.10.in-addr.arpa = found web.shop.; host 1.1.96.10.in-addr.arpa = found web-x-shop-x-dev.team."},
		{name: "front", chains: "inside front.shop > web.shop = found 10.96.1.1; host front-x-shop-x-dev.team > web-x-shop-x-dev.team = found 10.96.1.1"},
		{name: "mail", chains: "inside mail.shop > mail.example.org = outside; host mail-x-shop-x-dev.team > mail.example.org = outside", says: "its upstream"},
		{name: "replica", chains: "inside replica.shop = found 10.96.1.2", says: "shop/replica has no host name"},
		{name: "gone", chains: "inside gone.shop > nothing.shop = dangling; host gone-x-shop-x-dev.team > nothing-x-shop-x-dev.team = dangling",
			says: "NXDOMAIN: nothing.shop.svc.cluster.local does not exist", broken: true},
		{name: "ring", chains: "inside ring.shop > ring.shop = loop; host ring-x-shop-x-dev.team > ring-x-shop-x-dev.team = loop",
			says: "SERVFAIL: the chain comes back to ring.shop", broken: true},
		{name: "empty", chains: "inside empty.shop = nxdomain; host empty-x-shop-x-dev.team = nxdomain", says: "has no ready endpoints", broken: true},
		{name: "new", chains: "inside new.shop = found 10.96.1.3; host new-x-shop-x-dev.team = nxdomain", says: "has not made a twin of shop/new", broken: true},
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
