package faults

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

// startIdle starts a server that is asked only what the test asks it.
func startIdle(t *testing.T, account *lab.Account, corefile string) server {
	t.Helper()
	return server{launch(t, account, corefile), &flow{t: t}}
}

func TestTheREADMEListsEveryMetricWithItsLabels(t *testing.T) {
	t.Parallel()
	readme := lab.ReadPage(t, "../plugin/vclusterdns/README.md").Text
	documented := map[string][]string{}
	for _, match := range regexp.MustCompile(`(`+ourMetrics+`\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(readme, -1) {
		documented[match[1]] = slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(match[2], ",", "")))
	}

	s := start(t, newAccount(t), corefile(inside))
	if s.metric(ourMetrics+"synced", "scope="+inside, "api="+api.URL) != 1 {
		t.Error("a server that is ready has not synced")
	}
	exported := map[string][]string{}
	for _, s := range (servers{s, startIdle(t, newAccount(t), corefile("host quiet"))}) {
		metrics, err := s.Metrics(t.Context())
		lab.Check(t, err)
		for name, family := range metrics {
			if !strings.HasPrefix(name, ourMetrics) {
				continue
			}
			exported[name] = nil
			for _, label := range family.GetMetric()[0].GetLabel() {
				exported[name] = append(exported[name], label.GetName())
			}
		}
	}
	if diff := cmp.Diff(documented, exported); diff != "" {
		t.Errorf("(-README +exported):\n%s", diff)
	}
}

func TestEveryOutcomeIsCounted(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	loop, dangling := unique("loop"), unique("dangling")
	put(t, quiet.alias(loop, quiet.name(loop)), quiet.alias(dangling, quiet.name("absent")))
	// Nothing listens at this host_dns.
	plain := startIdle(t, account, corefile(inside, patient,
		fmt.Sprint("host_dns 127.0.0.1:", lab.Port(t)), "map service shared/billing host-service prod/billing"))
	fallingThrough := startIdle(t, account, strings.Replace(corefile(inside, patient), "fallthrough ", "fallthrough cluster.local ", 1))
	unpermitted, err := api.NewAccount(t.Context(), "kube-system", unique("unpermitted"))
	lab.Check(t, err)
	unsynced := startIdle(t, unpermitted, corefile(inside, "startup_timeout 0s"))

	for _, test := range []struct {
		outcome string
		server  server
		question
	}{
		{"found", plain, a(quiet.name("front"))},
		{"nodata", plain, question{quiet.name("web"), dns.TypeAAAA}},
		{"nxdomain", plain, a(quiet.name("absent"))},
		{"dangling", plain, a(quiet.name(dangling))},
		{"loop", plain, a(quiet.name(loop))},
		{"passed_on", plain, a("www.example.org.")},
		{"outside", plain, a(quiet.name("partner"))},
		{"host_failed", plain, a("billing.shared.svc.cluster.local.")},
		{"refused", plain, question{"cluster.local.", dns.TypeAXFR}},
		{"next_plugin", fallingThrough, a(quiet.name(dangling))},
		{"not_synced", unsynced, a(quiet.name("web"))},
	} {
		count := func() float64 { return test.server.metric(ourMetrics+"answers_total", "outcome="+test.outcome) }
		before := count()
		got := summary(t.Context(), test.server.Addr, test.question)
		if after := count(); before != 0 || after != 1 {
			t.Errorf("%s got %q, and %s went from %g to %g", test.question, got, test.outcome, before, after)
		}
	}
}

func TestTheIndexIsCounted(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	v := tenant{vcluster.ID{Namespace: unique("counted"), Name: "vc"}}
	notReady := v.slice("db", 1, "10.244.4.3", "10.244.4.4")
	notReady.Endpoints[0].Conditions.Ready = new(false)
	put(t, v.namespace(), v.service("db", corev1.ClusterIPNone), v.alias("one", "db"), v.alias("two", "db"), v.alias("three", "db"),
		v.slice("db", 0, "10.244.4.1", "10.244.4.2"), notReady)

	s := startIdle(t, account, corefile("host "+v.Namespace, patient))
	for kind, want := range map[string]float64{"services": 4, "endpointslices": 2, "endpoints": 3, "namespaces": 1} {
		if got := s.metric(ourMetrics+"index_objects", "kind="+kind, "scope=host "+v.Namespace); got != want {
			t.Errorf("%g %s, want %g", got, kind, want)
		}
	}
}
