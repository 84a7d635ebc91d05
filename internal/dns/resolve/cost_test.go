package resolve_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func costWorld() world {
	services := []string{"n/web 10.0.0.1", "n/one -> web.n~", "n/two -> one.n~", "n/three -> two.n~", "n/many"}
	for i := range 100 {
		services[4] += fmt.Sprintf(" pod-%d=10.1.0.%d", i, i+1)
	}
	return newWorld(append(services, "n/members m-0=10.2.0.1 m-1=10.2.0.2 m-2=10.2.0.3")...)
}

type costCase struct {
	options, question string
	allocations       float64
}

func costCases() map[string]costCase {
	var manyRules strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&manyRules, "; map hostname *.zone-%d.example ip 192.0.2.1; map service other/s%[1]d ip 192.0.2.1", i)
	}
	const oneRule = "; map hostname *.zone-0.example ip 192.0.2.1"
	return map[string]costCase{
		"hit":                {"inside h/v", "web.n~ A", 4},
		"search-path miss":   {"inside h/v", "www.example.org.n~ A", 4},
		"not ours":           {"inside h/v", "www.example.org A", 1},
		"chain inside":       {"inside h/v", "three.n~ A", 11},
		"chain on the host":  {"host", "three-x-n-x-v.h~ A", 16},
		"SRV of three":       {"inside h/v", "_http._tcp.members.n~ SRV", 16},
		"headless":           {"inside h/v", "many.n~ A", 8},
		"hit, one rule":      {"inside h/v" + oneRule, "web.n~ A", 4},
		"hit, 10,000 rules":  {"inside h/v" + manyRules.String(), "web.n~ A", 4},
		"rule, one rule":     {"inside h/v" + oneRule, "a.zone-0.example A", 4},
		"rule, 10,000 rules": {"inside h/v" + manyRules.String(), "a.zone-0.example A", 4},
	}
}

func TestAllocationsStayWithinBudget(t *testing.T) {
	w := costWorld()
	for label, c := range costCases() {
		r := w.resolver(t, c.options)
		name, qtype, _ := readRow(c.question)
		if got := testing.AllocsPerRun(100, func() { r.Resolve(resolve.Question{Name: name, Type: qtype}) }); got > c.allocations {
			t.Errorf("%s: %v allocations, want at most %v", label, got, c.allocations)
		}
	}
}
