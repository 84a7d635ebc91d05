package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	longName = "a-very-long-service-name-for-the-payments-team-reporting"
	// hashedTwin is the name that a real vCluster gave the twin of a/longName.
	hashedTwin = "a-very-long-service-name-for-the-payments-team-repor-90149b2cbe"
)

// explanation is the part of `explain -o json` that is checked.
type explanation struct {
	VirtualName string  `json:"virtualName"`
	HostName    string  `json:"hostName"`
	Chains      []chain `json:"chains"`
}

type chain struct {
	Side string `json:"side"`
	Hops []struct {
		Side string `json:"side"`
		Name string `json:"name"`
		Rule string `json:"rule"`
	} `json:"hops"`
	End     string   `json:"end"`
	Rcode   string   `json:"rcode"`
	Records []string `json:"records"`
}

// install puts each Corefile where the CLI looks for it, and serves it.
func install(t *testing.T, hostOptions []string, vclusterYAML string, flags ...string) map[string]*lab.DNSServer {
	t.Helper()
	host := serve(t, hostCoreDNS, hostCorefile(hostOptions...))
	corefile, _ := corefileFor(t, vclusterYAML, append(flags, "--host-dns", host.Addr)...)
	plant(t, env.Host, corefileConfigMap(hostCorefile(hostOptions...)))
	plant(t, virtual.Cluster, corefileConfigMap(corefile))
	return map[string]*lab.DNSServer{"host": host, "inside": serve(t, virtualCoreDNS, corefile)}
}

// expectAgreement asks the real servers each question that explain followed.
func expectAgreement(t *testing.T, servers map[string]*lab.DNSServer, name, qtype string) explanation {
	t.Helper()
	ran := inLab(t, "explain", name, "--type", qtype, "-o", "json")
	report, code := decode[explanation](t, ran), 0
	if len(report.Chains) == 0 {
		t.Errorf("%s: no chain in %s", name, ran)
	}
	for _, chain := range report.Chains {
		reply, err := lab.Query(t.Context(), "tcp", servers[chain.Side].Addr, chain.Hops[0].Name, dns.StringToType[qtype])
		lab.Check(t, err)
		if !chain.agreesWith(reply) {
			t.Errorf("%s %s, %s: the server says %q, explain says %+v", name, qtype, chain.Side, lab.Summary(reply), chain)
		}
		if chain.Rcode == "NXDOMAIN" || chain.Rcode == "SERVFAIL" {
			code = 1
		}
	}
	ran.expect(t, code)
	return report
}

func (c chain) agreesWith(reply *dns.Msg) bool {
	var hops, aliases, records []string
	crosses := false
	for _, hop := range c.Hops[1:] {
		crosses = hop.Side != c.Side
		if !crosses && hop.Name != "" {
			hops = append(hops, hop.Name+".")
		}
	}
	for _, record := range reply.Answer {
		if cname, ok := record.(*dns.CNAME); ok {
			aliases = append(aliases, cname.Target)
		}
		if header := record.Header(); header.Rrtype == reply.Question[0].Qtype {
			records = append(records, strings.TrimPrefix(record.String(), header.String()))
		}
	}
	slices.Sort(records)
	if crosses || c.Rcode == "" {
		aliases = aliases[:min(len(aliases), len(hops))] // another server may add its own
	}
	return (c.Rcode == "SERVFAIL" || slices.Equal(hops, aliases)) &&
		(c.Rcode == "" || c.Rcode == dns.RcodeToString[reply.Rcode] && slices.Equal(c.Records, records))
}

func TestExplainAgreesWithTheServersOnTheScenario(t *testing.T) {
	plantScenarioFaults(t)
	servers := install(t, nil, "")
	table, err := lab.ScenarioFile("answers.tsv")
	lab.Check(t, err)
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		side, name, qtype, rcode, answer := columns[0], columns[1], columns[2], columns[3], columns[4]
		report := expectAgreement(t, servers, name, qtype)
		at := slices.IndexFunc(report.Chains, func(c chain) bool { return c.Side == side && strings.EqualFold(c.Hops[0].Name+".", name) })
		switch {
		case at < 0 && side == "host" && rcode == "NXDOMAIN": // a virtual name, which explain asks as its translated name
		case at < 0:
			t.Errorf("%s: no chain for it in %+v", row, report)
		case report.Chains[at].Rcode != rcode && !strings.Contains(answer, "example.org"):
			t.Errorf("%s: got %+v", row, report.Chains[at])
		}
	}
}

func TestExplainAgreesWithTheServersUnderEveryOption(t *testing.T) {
	plantScenarioFaults(t)
	plant(t, virtual.Cluster, alias("b/to-mapped", "billing.a"), alias("b/to-lost", "lost.a.svc"))
	servers := install(t, []string{"allow_host vcluster/vcluster prod", "expose vcluster/vcluster a", "virtual_domain shop.internal"},
		resolveDNS+"  advanced: {clusterDomain: shop.internal, fallbackHostCluster: true}\n", "--show-host-names")
	for question, want := range map[string]string{ // the ends of the chains
		"svc-b.b.svc.shop.internal A": "found found",
		"svc-a.a.svc.cluster.local A": "found found found",
		"db-0.db.a A":                 "found found found",
		"b/escape A":                  "found found",
		"b/dangling A":                "dangling dangling",
		"b/ring-1 A":                  "loop loop",
		"b/to-mapped A":               "found outside",
		"b/to-lost A":                 "dangling dangling",
		"a/billing AAAA":              "nodata",
		"a/billing CNAME":             "nodata",
		"a/lost A":                    "nxdomain",
		"_http._tcp.billing.a.svc.cluster.local SRV": "found",
		"invoices.host.svc.cluster.local A":          "found",
		"billing.prod.svc.cluster.local A":           "found found",
		"peer.example A":                             "found passed_on",
		"fixed.example A":                            "found passed_on",
		"www.old.example A":                          "next_plugin passed_on",
		"www.example.org A":                          "passed_on passed_on",
		"10.96.235.165 PTR":                          "found found",
	} {
		name, qtype, _ := strings.Cut(question, " ")
		var ends []string
		for _, chain := range expectAgreement(t, servers, name, qtype).Chains {
			ends = append(ends, chain.End)
		}
		if got := strings.Join(ends, " "); got != want {
			t.Errorf("%s: the chains end in %q, want %q", question, got, want)
		}
	}
}

func TestExplainTakesAServiceByAnyOfItsNames(t *testing.T) {
	for _, name := range []string{
		"a/" + longName, longName + ".a", longName + ".a.svc", strings.ToUpper(longName) + ".a.svc.cluster.local.",
		hashedTwin, hashedTwin + ".vcluster", "vcluster/" + hashedTwin, hashedTwin + ".vcluster.svc.cluster.local",
	} {
		for _, ran := range []result{
			inLab(t, "explain", name, "-o", "json"),
			shell{kubeconfig: hostOperator.Kubeconfig}.vclusterdns(t, "explain", name, "-o", "json"),
		} {
			report := decode[explanation](t, ran.expect(t, 0, "10.96.1.3"))
			if report.VirtualName != longName+".a.svc.cluster.local" || report.HostName != hashedTwin+".vcluster.svc.cluster.local" {
				t.Errorf("%s: got %s", name, ran)
			}
		}
	}
	inLab(t, "explain", "svc-b", "-n", "b").expect(t, 0, "svc-b.b.svc.cluster.local", svcBHost)
}

func TestExplainSaysWhyANameDoesNotResolve(t *testing.T) {
	plantScenarioFaults(t)
	plant(t, virtual.Cluster, service("b/empty", "", "clusterIP: None"))
	for name, want := range map[string]string{
		"b/dangling":    "NXDOMAIN: gone.a.svc.cluster.local does not exist",
		"b/ring-1":      "SERVFAIL: the chain comes back to ring-1.b.svc.cluster.local",
		"b/address":     "NXDOMAIN: the target is an IP address",
		"b/empty":       "NXDOMAIN: the headless Service b/empty has no ready endpoints",
		"db-9.db.a.svc": "NXDOMAIN: a/db has no such ready pod or port",
	} {
		inLab(t, "explain", name).expect(t, 1, want)
	}
	pauseSyncer(t)
	plant(t, virtual.Cluster, alias("b/new", "svc-a.a"))
	inLab(t, "explain", "b/new").expect(t, 1, "vCluster has not made a twin of b/new")
}

func TestExplainPrintsWhatTheManualShows(t *testing.T) {
	plant(t, env.Host, corefileConfigMap(hostCorefile()))
	corefile, _ := corefileFor(t, "")
	plant(t, virtual.Cluster, corefileConfigMap(corefile))
	if diff := cmp.Diff(shownOutput(t, "vclusterdns explain b/short"), inLab(t, "explain", "b/short").expect(t, 0).stdout); diff != "" {
		t.Error(diff)
	}
}
