package dns_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

type scenarioRow struct{ name, qtype, want string }

func scenarioRows(t *testing.T, side string) []scenarioRow {
	t.Helper()
	table, err := lab.ScenarioFile("answers.tsv")
	lab.Check(t, err)
	var rows []scenarioRow
	for line := range strings.Lines(string(table)) {
		if cells := strings.Split(strings.TrimSpace(line), "\t"); cells[0] == side {
			rows = append(rows, scenarioRow{cells[1], cells[2], cells[3] + " " + cells[4]})
		}
	}
	if len(rows) == 0 {
		t.Fatalf("answers.tsv has no row for %s", side)
	}
	return rows
}

func TestEveryAnswerOfTheScenarioByDig(t *testing.T) {
	t.Parallel()
	lab.Need(t, "dig")
	for side, server := range map[string]*lab.DNSServer{
		"inside": one.start(t, serverWith(ours(insideOne))),
		"host":   host.start(t, serverWith(ours("host"))),
	} {
		for _, row := range scenarioRows(t, side) {
			for _, transport := range []string{"+notcp", "+tcp"} {
				reply, err := lab.Dig(t.Context(), server.Addr, row.name, row.qtype, transport)
				lab.Check(t, err)
				if err := lab.Expect(reply.Msg, row.want); err != nil {
					t.Errorf("%s: dig %s %s %s: %v", side, transport, row.name, row.qtype, err)
				}
				answered := slices.ContainsFunc(reply.Answer, func(r dns.RR) bool {
					return dns.TypeToString[r.Header().Rrtype] == row.qtype
				})
				switch {
				case reply.Rcode == dns.RcodeServerFailure && !strings.Contains(reply.Output, "EDE: 0 (Other): (alias loop"):
					t.Errorf("%s: a loop has no Extended DNS Error:\n%s", side, reply.Output)
				case reply.Rcode != dns.RcodeServerFailure && !answered && len(reply.Ns) != 1:
					t.Errorf("%s: a denial has no SOA:\n%s", side, reply.Output)
				}
			}
		}
	}
}

func TestTheOverlayGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	for side, server := range map[string]*lab.DNSServer{
		"inside": one.start(t, serverWith(ours(insideOne), stock)),
		"host":   host.start(t, serverWith(ours("host"), stock)),
	} {
		for _, row := range scenarioRows(t, side) {
			check(t, server, row.name+" "+row.qtype+" => "+row.want)
		}
		for _, outcome := range []string{"found", "passed_on"} {
			if metric(t, server, "coredns_vclusterdns_answers_total", "outcome="+outcome) == 0 {
				t.Errorf("%s: no question was %s", side, outcome)
			}
		}
	}
}

func TestStockFailsOnOneSideOrTheOther(t *testing.T) {
	t.Parallel()
	check(t, one.start(t, serverWith(stock)),
		"svc-b.b~ A => NOERROR svc-a.a~ 10.96.235.165",
		"translated.b~ A => NOERROR -")
	check(t, host.start(t, serverWith(stock)),
		"svc-b-x-b-x-vcluster.vcluster~ A => NOERROR -",
		"translated-x-b-x-vcluster.vcluster~ A => NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165")
}

func TestShowHostNames(t *testing.T) {
	t.Parallel()
	check(t, one.start(t, serverWith(ours(insideOne, "show_host_names"))),
		"svc-b.b~ A => NOERROR svc-b-x-b-x-vcluster.vcluster~ svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165",
		"svc-b.b~ CNAME => NOERROR svc-b-x-b-x-vcluster.vcluster~",
		"db-0.db.a~ A => NOERROR db-0.db-x-a-x-vcluster.vcluster~ 10.244.0.20",
		"_http._tcp.svc-a.a~ SRV => NOERROR 80:svc-a.a~")
}

func TestAnOutsideTargetEntersTheServerFromTheTop(t *testing.T) {
	t.Parallel()
	one.apply(t, namespace("outside"),
		alias("outside/listed", "printer.office.example"),
		alias("outside/stub", "db.corp.example"),
		alias("outside/pod", "10-244-0-10.a.pod.cluster.local"),
		alias("outside/unknown", "nowhere.example.org"),
		alias("outside/refused", "refused.corp.example"),
		alias("outside/round", "round.corp.example"))
	corefile := serverWith(ours(insideOne, "pods insecure"), "hosts /dev/null {\n192.0.2.9 printer.office.example\nfallthrough\n}") + `
corp.example:53 {
	template IN A {
		match ^db\.
		answer "{{ .Name }} 60 IN A 192.0.2.33"
		fallthrough
	}
	template IN A {
		match ^round\.
		answer "{{ .Name }} 60 IN CNAME round.outside.svc.cluster.local."
		fallthrough
	}
	template IN A {
		rcode REFUSED
	}
}`
	withAndWithoutUDPBatch(t, func(t *testing.T, batch bool) {
		check(t, one.startWith(t, lab.CoreDNSOptions{Corefile: corefile, NoUDPBatch: !batch}),
			"listed.outside~ A => NOERROR printer.office.example. 192.0.2.9",
			"stub.outside~ A => NOERROR db.corp.example. 192.0.2.33",
			"pod.outside~ A => NOERROR 10-244-0-10.a.pod.cluster.local. 10.244.0.10",
			"unknown.outside~ A => NXDOMAIN nowhere.example.org.",
			"refused.outside~ A => REFUSED refused.corp.example.",
			"round.outside~ A => SERVFAIL -")
	})
}

func TestFallthroughOffersADanglingTargetToTheNextPlugins(t *testing.T) {
	t.Parallel()
	hostDNS := host.start(t, serverWith(stock))
	corefile := serverWith(ours(insideOne, "fallthrough cluster.local"))
	server := one.startWith(t, lab.CoreDNSOptions{Corefile: corefile, Upstream: hostDNS.Addr})
	check(t, server,
		"billing.prod~ A => NOERROR 10.96.2.1",
		"escape.b~ A => NOERROR billing.prod~ 10.96.2.1",
		"dangling.b~ A => NXDOMAIN gone.a~",
		"svc-a.a~ A => NOERROR 10.96.235.165")
}

func TestAHostResolverNeedsOnlyRolesInTheNamespacesThatItWatches(t *testing.T) {
	t.Parallel()
	account, err := host.NewAccount(t.Context(), "default", "narrow", lab.Grant{Namespace: "vcluster", Rules: lab.CoreDNSGrant().Rules})
	lab.Check(t, err)
	narrow := cluster{host.Cluster, account.Kubeconfig}
	hostDNS := host.start(t, serverWith(stock))
	server := narrow.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(ours("host vcluster")), Upstream: hostDNS.Addr})
	check(t, server,
		"svc-b-x-b-x-vcluster.vcluster~ A => NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165",
		"gone.vcluster~ A => NXDOMAIN -",
		"billing.prod~ A => NOERROR 10.96.2.1",
		"1.2.96.10.in-addr.arpa. PTR => NOERROR billing.prod~")
	if log := server.Log(); strings.Contains(log, "[ERROR]") {
		t.Errorf("the log has an error:\n%s", log)
	}
}

// This test counts the cluster's Services, so it does not run in parallel.
func TestMetricsCountAnswersAndTheIndex(t *testing.T) {
	server := two.start(t, serverWith(ours(insideTwo)))
	check(t, server,
		"search.shop~ A => NOERROR 10.96.3.1",
		"private.shop~ A => NOERROR 10.96.3.2",
		"search.shop~ AAAA => NOERROR -",
		"gone.shop~ A => NXDOMAIN -",
		"www.example.org. A => NOERROR 192.0.2.80")
	for outcome, want := range map[string]float64{"found": 2, "nodata": 1, "nxdomain": 1, "passed_on": 1, "loop": 0} {
		lab.Check(t, expectMetric(t, server, "coredns_vclusterdns_answers_total", want, "outcome="+outcome))
	}
	services, err := two.Client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{})
	lab.Check(t, err)
	lab.Check(t, expectMetric(t, server, "coredns_vclusterdns_index_objects", float64(len(services.Items)), "kind=services"))
	lab.Check(t, expectMetric(t, server, "coredns_vclusterdns_api_up", 1))
	if metric(t, server, "coredns_vclusterdns_last_contact_timestamp_seconds") == 0 {
		t.Error("the time of last contact is not set")
	}
}
