//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The workloads.
const (
	hits     = "hits"
	chains   = "chains"
	misses   = "misses"
	headless = "headless"
	mix      = "mix"
)

const (
	questionsPerWorkload = 100_000
	outsideNames         = 200
	nowhere              = service(-1)
)

// question leads to a Service, or nowhere.
type question struct {
	name  string
	qtype uint16
	to    service
}

func ask(s service) question { return question{s.dnsName(), dns.TypeA, s} }

// want is the right reply's lab.Summary while a headless Service's first backend has that spare.
func (q question) want(spare int) string {
	if q.to == nowhere {
		return "NXDOMAIN -"
	}
	words, s := []string{"NOERROR"}, q.to
	for s.isAlias() {
		s = s.target()
		words = append(words, s.dnsName())
	}
	switch {
	case q.qtype != dns.TypeA && len(words) == 1:
		words = append(words, "-")
	case q.qtype != dns.TypeA:
	case s.isHeadless():
		words = append(words, slices.Sorted(slices.Values(s.backendAddrs(spare)))...)
	default:
		words = append(words, s.clusterIP())
	}
	return strings.Join(words, " ")
}

// check allows either of the two addresses that churn moves a backend between.
func (q question) check(reply *dns.Msg) error {
	if reply.Truncated {
		return errors.New("the reply is truncated")
	}
	if lab.Expect(reply, q.want(1)) == nil {
		return nil
	}
	return lab.Expect(reply, q.want(0))
}

// cacheSize is how many answers stock's cache holds, and how many denials.
const cacheSize = 10_000

type workload struct {
	name      string
	questions []question
	file      string // the questions, for dnsperf
	// cacheful is as many different questions as a cache holds, from the end of the list.
	cacheful *workload
}

// edns is on only where the reply needs it, since a pod's C library does without.
func (w *workload) edns() bool { return w.name == headless }

func newWorkload(name string, c *cluster) (*workload, error) {
	file := filepath.Join(c.lab.Dir, name)
	w := &workload{name: name, questions: questions(name, c.size), file: file, cacheful: &workload{name: name, file: file + "-cacheful"}}
	seen := map[question]bool{}
	for _, q := range slices.Backward(w.questions) {
		if !seen[q] && len(seen) < cacheSize {
			seen[q], w.cacheful.questions = true, append(w.cacheful.questions, q)
		}
	}
	return w, errors.Join(w.write(), w.cacheful.write())
}

func (w *workload) write() error {
	var text strings.Builder
	for _, q := range w.questions {
		fmt.Fprintln(&text, q.name, dns.TypeToString[q.qtype])
	}
	return os.WriteFile(w.file, []byte(text.String()), 0o600)
}

func questions(name string, size int) []question {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // every run asks the same
	namespaces := size / perNamespace
	pick := func(slot int) service { return serviceAt(random.IntN(namespaces), slot) }
	popular := rand.NewZipf(random, 1.1, 1, uint64(namespaces*withClusterIP-1)) //nolint:gosec // positive
	popularOutside := rand.NewZipf(random, 1.1, 1, outsideNames-1)

	var all []question
	for len(all) < questionsPerWorkload {
		switch name {
		case hits:
			all = append(all, ask(pick(random.IntN(withClusterIP))))
		case chains:
			all = append(all, ask(pick(withClusterIP+chainLength*random.IntN(chainsEach))))
		case headless:
			all = append(all, ask(pick(headlessSlot)))
		case misses:
			full := strings.TrimSuffix(pick(random.IntN(withClusterIP)).dnsName(), ".")
			all = append(all, search(full, pick(0).namespace(), nowhere)...)
		case mix:
			rank := int(popular.Uint64()) //nolint:gosec // below the number of Services
			s := serviceAt(rank%namespaces, rank/namespaces)
			switch dice := random.IntN(10); {
			case dice < 3:
				all = append(all, search(s.name(), s.namespace(), s)...)
			case dice < 5:
				all = append(all, search(s.name()+"."+s.namespace(), pick(0).namespace(), s)...)
			case dice < 6:
				alias := serviceAt(rank%namespaces, withClusterIP)
				all = append(all, search(alias.name(), alias.namespace(), alias)...)
			case dice < 8:
				all = append(all, search(strings.TrimSuffix(s.dnsName(), "."), pick(0).namespace(), s)...)
			default:
				all = append(all, search(fmt.Sprintf("api-%d.example.org", popularOutside.Uint64()), pick(0).namespace(), nowhere)...)
			}
		}
	}
	return all
}

// search returns what a pod asks for a name of under five dots: A and AAAA along its search path,
// until it reaches the Service. If that is nowhere, the last pair, for the name itself, is left out.
func search(name, podNamespace string, to service) []question {
	var asked []question
	for _, suffix := range []string{podNamespace + ".svc." + zone, "svc." + zone, zone, ""} {
		full, reached := name+"."+suffix, nowhere
		if to != nowhere && full == to.dnsName() {
			reached = to
		} else if suffix == "" {
			break
		}
		asked = append(asked, question{full, dns.TypeA, reached}, question{full, dns.TypeAAAA, reached})
		if reached != nowhere {
			break
		}
	}
	return asked
}
