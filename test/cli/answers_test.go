package cli_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestDoctorChecksRealAnswers(t *testing.T) {
	servers := install(t, []string{"expose vcluster/vcluster a"}, resolveDNS, "--show-host-names")
	inside, host := servers["inside"].Addr, servers["host"].Addr

	t.Run("right ones", func(t *testing.T) {
		// The scenario has over 20 Services, each asked for A and AAAA: under two names inside, one on the host.
		if report := expectFindings(t, nil, "--virtual-dns", inside, "--host-dns", host); report.Answers < 20*2*3 {
			t.Errorf("only %d answers were compared", report.Answers)
		}
	})
	t.Run("a pod that still runs stock CoreDNS", func(t *testing.T) {
		stock := serve(t, hostCoreDNS, stockCorefile).Addr
		report := expectFindings(t,
			remedies{"wrong-answer host " + stock: "runs the vclusterdns image", "not-checked host " + stock: "run doctor again"},
			"--host-dns", host, "--host-dns", stock)
		expectProblem(t, report, "the right answer is 10.96.235.165")
	})
	t.Run("a wrong host_dns", func(t *testing.T) {
		corefile, _ := corefileFor(t, resolveDNS, "--host-dns", lab.Upstream(t))
		astray := serve(t, virtualCoreDNS, corefile).Addr
		report := expectFindings(t, remedies{"wrong-answer inside " + astray: "host_dns"}, "--virtual-dns", astray)
		expectProblem(t, report, "For billing.a.svc.cluster.local. A it says NXDOMAIN with no address; the right answer is 10.96.2.1")
	})
	t.Run("a server that is down", func(t *testing.T) {
		servers["inside"].Kill()
		expectFindings(t, remedies{"dns-unreachable inside " + inside: "port-forward"}, "--virtual-dns", inside)
	})
}

func TestBeforeTheInstallDoctorShowsWhichAnswersAreWrong(t *testing.T) {
	stock := serve(t, virtualCoreDNS, stockCorefile).Addr
	report := expectFindings(t, remedies{"wrong-answer inside " + stock: "Install vclusterdns"}, "--virtual-dns", stock)
	expectProblem(t, report, "For short.b.svc.cluster.local. A")
}

func expectProblem(t *testing.T, report diagnosis, text string) {
	t.Helper()
	var problems []string
	for _, f := range report.Findings {
		problems = append(problems, f.Problem)
	}
	if all := strings.Join(problems, "\n"); !strings.Contains(all, text) {
		t.Errorf("want %q in:\n%s", text, all)
	}
}
