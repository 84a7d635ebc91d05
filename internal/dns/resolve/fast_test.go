package resolve_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// A target that ends in .svc has the same candidates as the full name, and takes the plain way.
func TestAFullTargetReadsAsThePlainWayReadsIt(t *testing.T) {
	for _, options := range []string{"inside h/v", "inside h/v; show_host_names", mapRules} {
		for _, target := range []string{"web.n", "db.own", "twice.db", "db-0.db", "db-0.db.n", "copy.n", "web-x-n-x-v.h", "gone.n", "link.own"} {
			explain := func(ending string) string {
				answer, _, steps := newWorld(append(someServices(), "own/link -> "+target+ending)...).resolver(t, options).
					Explain("link.own"+suffix+".", dns.TypeA)
				text := fmt.Sprint(answer.Outcome, answer.Records)
				for _, step := range steps {
					text += fmt.Sprint("\n", step.Name, " ", step.Reason)
				}
				return text
			}
			if fast, plain := explain("~"), explain(".svc"); fast != plain {
				t.Errorf("%s, %s: got %s\nbut the plain way gives %s", options, target, fast, plain)
			}
		}
	}
}

// A second, empty slice adds no record, and makes the resolver take the plain way.
func TestOneSliceAnswersAsThePlainWayAnswers(t *testing.T) {
	for _, backends := range []int{1, 8, 9, 32, 33, 100} {
		for _, repeated := range []bool{false, true} {
			var endpoints []index.Endpoint
			for i := range backends {
				endpoints = append(endpoints, index.Endpoint{Addr: podAddr(i, false)})
			}
			if repeated {
				endpoints = append(endpoints, index.Endpoint{Addr: podAddr(0, false), Hostname: "again"})
				endpoints = append(endpoints, index.Endpoint{Addr: podAddr(backends, false), Hostname: "again"})
			}
			w := newWorld("n/many")
			r := w.resolver(t, "inside h/v")
			answer := func(qtype, size uint16) string {
				got, _ := r.Resolve(resolve.Question{Name: "Many.n" + suffix + ".", Type: qtype, Size: size})
				if got.Truncated { // Each way then takes its own random choice.
					return fmt.Sprint("truncated to ", len(got.Records))
				}
				var records []string
				for _, record := range slices.Concat(got.Records, got.Additional) {
					records = append(records, record.String())
				}
				slices.Sort(records)
				return fmt.Sprint(got.Outcome, records)
			}
			answers := func() []string {
				return []string{answer(dns.TypeA, 512), answer(dns.TypeA, 0), answer(dns.TypeSRV, 512), answer(dns.TypeSRV, 0)}
			}
			w.inside.PutSlice(index.NewSlice(ref("n/many"), "one", []index.Port{{Name: "http", Protocol: "tcp", Number: 80}}, endpoints))
			fast := answers()
			w.inside.PutSlice(index.NewSlice(ref("n/many"), "empty", nil, nil))
			if plain := answers(); !slices.Equal(fast, plain) {
				t.Errorf("%d backends: got %v\nbut the plain way gives %v", backends, fast, plain)
			}
		}
	}
}
