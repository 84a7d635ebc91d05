//go:build linux

package main

import (
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestResponseCodesAreCounted(t *testing.T) {
	asked := []question{ask(0), {to: nowhere}, {to: nowhere}, {to: nowhere}}
	for _, test := range []struct {
		name      string
		completed int
		codes     string
		want      string
	}{
		{"right", 4000, "NOERROR 1000 (25.00%), NXDOMAIN 3000 (75.00%)", ""},
		{"a few lost", 3998, "NOERROR 999 (24.99%), NXDOMAIN 2999 (75.01%)", ""},
		{"many lost", 3900, "NOERROR 1000 (25.64%), NXDOMAIN 2900 (74.36%)", "100 of 4000 queries were lost"},
		{"one false NXDOMAIN", 4000, "NOERROR 999 (24.98%), NXDOMAIN 3001 (75.02%)", "want 1000 and 3000"},
		{"one false NOERROR", 4000, "NOERROR 1001 (25.02%), NXDOMAIN 2999 (74.98%)", "want 1000 and 3000"},
		{"one SERVFAIL", 4000, "NOERROR 999 (24.98%), SERVFAIL 1 (0.02%), NXDOMAIN 3000 (75.00%)", "1 replies were neither"},
		{"no reply", 0, "", "no answered query"},
	} {
		t.Run(test.name, func(t *testing.T) {
			counts, err := parseTally(fmt.Sprintf("  Queries sent:  4000\n  Queries completed:  %d (99%%)\n  Response codes:  %s\n  Run time (s):  1.002\n",
				test.completed, test.codes))
			if err == nil {
				err = counts.check(asked)
			}
			checkError(t, err, test.want)
		})
	}
}

func TestWholeAnswersAreCompared(t *testing.T) {
	const chain = "service-000091 service-000092 service-000002 "
	backends := service(headlessSlot).backendAddrs
	for _, test := range []struct {
		name    string
		asked   service
		records string
		right   bool
	}{
		{"a Service", 2, "10.97.0.2", true},
		{"another Service's address", 2, "10.97.0.3", false},
		{"no address", 2, "", false},
		{"a chain", 90, chain + "10.97.0.2", true},
		{"a chain without its end", 90, chain, false},
		{"a chain without its aliases", 90, "10.97.0.2", false},
		{"every backend", headlessSlot, strings.Join(backends(0), " "), true},
		{"a backend that churn has moved", headlessSlot, strings.Join(backends(1), " "), true},
		{"a backend too few", headlessSlot, strings.Join(backends(0)[1:], " "), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			reply := new(dns.Msg)
			for word := range strings.FieldsSeq(test.records) {
				var record dns.RR = &dns.CNAME{Target: word + ".team-0000.svc.cluster.local."}
				if ip := net.ParseIP(word); ip != nil {
					record = &dns.A{A: ip}
				}
				reply.Answer = append(reply.Answer, record)
			}
			if err := ask(test.asked).check(reply); (err == nil) != test.right {
				t.Errorf("got the error %v for an answer that is right: %t", err, test.right)
			}
		})
	}
}

func TestAServerThatDeniesEverythingFailsTheRun(t *testing.T) {
	checkError(t, ask(2).verify(t.Context(), lab.Upstream(t)), `got "NXDOMAIN -", want "NOERROR 10.97.0.2"`)
}

func TestTheClusterHasTheStatedShape(t *testing.T) {
	endpoints := map[string]bool{}
	for s := range service(targetSize) {
		if s.isAlias() {
			continue
		}
		for _, addr := range s.backendAddrs(spares - 1) {
			endpoints[addr] = true
		}
	}
	if len(endpoints) != 45_000 {
		t.Errorf("10,000 Services have %d distinct endpoints, want 45,000", len(endpoints))
	}
}

func TestRatios(t *testing.T) {
	runs := func(workload *workload, microseconds map[contender]int) *queryRuns {
		row := &queryRuns{workload: workload, part: partQuiet, samples: map[contender][]sample{}}
		for c, each := range microseconds {
			// All the cost falls in one round, as a large heap's collection does.
			row.samples[c] = []sample{{queries: 1}, {queries: 1}, {queries: 1, cpu: time.Duration(3*each) * time.Microsecond}}
		}
		return row
	}
	type cpu = map[contender]int
	r := &results{sizes: []*atSize{
		{size: smallSize, queries: []*queryRuns{runs(workloads[0], cpu{stock: 20, ours: 10}), runs(workloads[4], cpu{stock: 70, ours: 50})}},
		{size: largeSize, queries: []*queryRuns{runs(workloads[0], cpu{stock: 28, ours: 20})}},
	}}
	var got []string
	for _, row := range r.ratioRows() {
		got = append(got, strings.Join(row, " | "))
	}
	want := []string{
		"times as fast as stock, by number of Services | 1,000 | 100,000",
		"a Service | 2.00 | 1.40",
		"100 backends | 1.40 | –",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestStatistics(t *testing.T) {
	var s series
	for value := 200; value > 0; value-- {
		s = append(s, float64(value))
	}
	if s.median() != 100.5 || s.percentile(99) != 198 || !math.IsNaN(series{}.median()) {
		t.Errorf("1 to 200 have the median %g and the p99 %g; nothing has the median %g", s.median(), s.percentile(99), series{}.median())
	}
}

func TestLatenciesAreThoseOfTheReplies(t *testing.T) {
	got := parseLatencies("> NOERROR a.b. A 0.000250\n> T c.d. A\n> NXDOMAIN e.f. AAAA 0.500000\n  Run time (s):  1.002\n")
	if want := (series{250, 500_000}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPublishingKeepsTheRestOfThePage(t *testing.T) {
	before, after, err := readPage("../../docs/reference/performance.md")
	lab.Check(t, err)
	path := filepath.Join(t.TempDir(), "page.md")
	r := &results{setting: "this machine", sizes: []*atSize{{size: smallSize}}}

	lab.Check(t, os.WriteFile(path, []byte(before+beginMarker+after), 0o600))
	checkError(t, r.publish(path), "wants the line")

	lab.Check(t, os.WriteFile(path, []byte(before+beginMarker+"old figures\n"+endMarker+after), 0o600))
	lab.Check(t, r.publish(path))
	page, err := os.ReadFile(path)
	lab.Check(t, err)
	if want := before + beginMarker + "\n" + r.summary() + "\n" + endMarker + after; string(page) != want {
		t.Errorf("got the page:\n%s", page)
	}
}
