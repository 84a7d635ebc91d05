package faults

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// server is a CoreDNS with the steady questions flowing.
type server struct {
	*lab.DNSServer
	*flow
}

// servers are put through a fault together.
type servers []server

func launch(t *testing.T, account *lab.Account, corefile string) *lab.DNSServer {
	t.Helper()
	return lab.CoreDNS(t, lab.CoreDNSOptions{
		Corefile: corefile, Kubeconfig: account.Kubeconfig, Upstream: lab.Upstream(t), MemoryLimit: 2 << 30,
		NoUDPBatch: strings.HasPrefix(t.Name(), "TestWithoutUDPBatch/"),
	})
}

func start(t *testing.T, account *lab.Account, corefile string) server {
	t.Helper()
	s := server{DNSServer: launch(t, account, corefile)}
	lab.Check(t, s.WaitReady(t.Context()))
	allowed := map[question][]string{}
	for q, answer := range steadyQuestions() {
		allowed[q] = []string{answer}
	}
	s.flow = startFlow(t, s.Addr, allowed)
	return s
}

func startBothSides(t *testing.T, account *lab.Account) servers {
	t.Helper()
	all := servers{start(t, account, corefile(inside)), start(t, account, corefile(host))}
	all.waitForMetric("api_up", 1)
	return all
}

// startUnsynced starts servers that cannot read the cluster yet, and checks that they say so.
func startUnsynced(t *testing.T, account *lab.Account) servers {
	t.Helper()
	var all servers
	for _, side := range []string{inside, host} {
		s := server{DNSServer: launch(t, account, corefile(side, "startup_timeout 100ms"))}
		allowed := map[question][]string{}
		for q := range steadyQuestions() {
			allowed[q] = []string{failure}
		}
		s.flow = startFlow(t, s.Addr, allowed)
		all = append(all, s)
	}
	all.wantNotReady()
	all.waitForMetric("synced", 0)
	all.waitForMetric("api_up", 0)
	all.catchUp()
	return all
}

func (all servers) wantNotReady() {
	for _, s := range all {
		s.t.Helper()
		if body, err := lab.Get(s.t.Context(), "http://"+s.ReadyAddr+"/ready"); err == nil || body != "vclusterdns" {
			s.t.Errorf("/ready says %q (%v), want a refusal that names the plugin", body, err)
		}
	}
}

func (all servers) allowSteadyAnswers() {
	for q, answer := range steadyQuestions() {
		all.allow(q, answer)
	}
}

func (all servers) allow(q question, answer string) {
	for _, s := range all {
		s.allow(q, answer)
	}
}

// hold waits for a question's first answer, and then adds it to the flow.
func (all servers) hold(q question, answer string) {
	for _, s := range all {
		s.t.Helper()
		lab.Eventually(s.t, func() error {
			if got := summary(s.t.Context(), s.Addr, q); got != answer {
				return fmt.Errorf("%s: got %q, want %q", q, got, answer)
			}
			return nil
		})
		s.allow(q, answer)
	}
}

func (all servers) catchUp() {
	for _, s := range all {
		s.t.Helper()
		s.catchUp()
	}
}

// seeChange checks that the watches work: a new Service and its endpoints come to resolve.
func (all servers) seeChange() {
	t, name := all[0].t, unique("new")
	t.Helper()
	put(t, quiet.service(name, "None"), quiet.slice(name, 0, "10.244.1.1"))
	all.hold(a(quiet.name(name)), "NOERROR 10.244.1.1")
	all.catchUp()
}

const ourMetrics = "coredns_vclusterdns_"

// metric fails the test if there is no such series.
func (s server) metric(name string, labels ...string) float64 {
	s.t.Helper()
	metrics, err := s.Metrics(s.t.Context())
	lab.Check(s.t, err)
	value, found := metrics.Value(name, labels...)
	if !found {
		s.t.Fatalf("there is no metric %s%q", name, labels)
	}
	return value
}

func (s server) lastContact() float64 {
	s.t.Helper()
	return s.metric(ourMetrics + "last_contact_timestamp_seconds")
}

func (all servers) waitForMetric(name string, want float64) {
	for _, s := range all {
		s.t.Helper()
		lab.Eventually(s.t, func() error {
			if got := s.metric(ourMetrics + name); got != want {
				return fmt.Errorf("%s is %g, want %g", name, got, want)
			}
			return nil
		})
	}
}

// waitForRetries waits until each of a server's three watches has had time for several requests
// that ended with this code. client-go counts them under the kubernetes plugin's name.
func (all servers) waitForRetries(code string) {
	for _, s := range all {
		s.t.Helper()
		lab.Eventually(s.t, func() error {
			metrics, err := s.Metrics(s.t.Context())
			if count, _ := metrics.Value("coredns_kubernetes_rest_client_requests_total", "code="+code); err == nil && count < 9 {
				return fmt.Errorf("only %g requests have ended with %s", count, code)
			}
			return err
		})
	}
}

// wantLogged waits for a text, and checks that it was logged that often and no more.
func (all servers) wantLogged(text string, times int) {
	for _, s := range all {
		s.t.Helper()
		lab.Eventually(s.t, func() error {
			if got := strings.Count(s.Log(), text); got < times {
				return fmt.Errorf("%q was logged %d times, want %d", text, got, times)
			}
			return nil
		})
		if got := strings.Count(s.Log(), text); got != times {
			s.t.Errorf("%q was logged %d times, want %d", text, got, times)
		}
	}
}

func (s server) profile(request string) string {
	s.t.Helper()
	text, err := lab.Get(s.t.Context(), "http://"+s.PprofAddr+"/debug/pprof/"+request)
	lab.Check(s.t, err)
	return text
}

// liveHeap is in MiB, after a collection. Resident memory would mostly be the race detector's.
func (s server) liveHeap() float64 {
	s.t.Helper()
	s.profile("heap?gc=1") // pools take two collections to empty
	match := regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(s.profile("heap?gc=1&debug=1"))
	if match == nil {
		s.t.Fatal("the heap profile has no HeapAlloc")
	}
	bytes, err := strconv.ParseFloat(match[1], 64)
	lab.Check(s.t, err)
	return bytes / (1 << 20)
}
