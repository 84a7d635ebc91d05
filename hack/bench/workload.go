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
)

const (
	questionsPerWorkload = 100_000
	outsideNames         = 200
	// cacheSize is how many answers stock's cache holds, and how many denials.
	cacheSize = 10_000
)

// workload is a kind of question.
type workload struct {
	name, about string
	setup       setup
	// flags are dnsperf's. EDNS is on only where the reply needs it, since a pod's C library does without.
	flags []string
	next  func(*picker) []question
}

var workloads = []*workload{
	{name: "service", about: "a Service", next: (*picker).service},
	{name: "aaaa", about: "its AAAA, which it lacks", next: func(p *picker) []question {
		s := p.withClusterIP()
		return []question{{s.dnsName(), dns.TypeAAAA, s}}
	}},
	{name: "miss", about: "a miss on the search path", next: func(p *picker) []question {
		return search(strings.TrimSuffix(p.withClusterIP().dnsName(), "."), p.at(0).namespace(), nowhere)
	}},
	{name: "chain", about: "a chain of three aliases", next: func(p *picker) []question { return []question{ask(p.chain())} }},
	{name: "backends", about: "100 backends", flags: []string{"-e"}, next: func(p *picker) []question {
		return []question{ask(p.at(headlessSlot))}
	}},
	{name: "outside", about: "an alias to an outside name", next: func(p *picker) []question {
		return []question{ask(p.at(outsideSlot))}
	}},
	{name: "srv", about: "SRV of three members", next: func(p *picker) []question {
		s := p.at(membersSlot)
		return []question{{"_http._tcp." + s.dnsName(), dns.TypeSRV, s}}
	}},
	{name: "ptr", about: "PTR", next: func(p *picker) []question {
		s := p.withClusterIP()
		name, _ := dns.ReverseAddr(s.clusterIP())
		return []question{{name, dns.TypePTR, s}}
	}},
	{name: "forwarded", about: "a forwarded name", next: func(*picker) []question { return []question{ask(outside)} }},
	{name: "tcp", about: "a Service, over TCP", flags: []string{"-m", "tcp"}, next: (*picker).service},
	{name: "mix", about: "all that a pod asks", next: (*picker).mix},
	{name: "mapped", about: "a mapped name", setup: withMap, next: func(p *picker) []question {
		s := serviceAt(0, p.IntN(withClusterIP))
		return []question{{s.name() + "." + mappedDomain, dns.TypeA, s}}
	}},
	{name: "twin", about: "on the host, a twin", setup: onHost, next: func(p *picker) []question { return askTwin(p.withClusterIP()) }},
	{name: "twin-chain", about: "on the host, a chain of three", setup: onHost, next: func(p *picker) []question {
		return askTwin(p.chain())
	}},
}

func askTwin(s service) []question {
	s %= twins
	twin := s.twin()
	return []question{{twin.Name + "." + twin.Namespace + ".svc." + zone, dns.TypeA, s}}
}

// picker picks Services, alike in every run.
type picker struct {
	*rand.Rand
	namespaces              int
	popular, popularOutside *rand.Zipf
}

func newPicker(size int) *picker {
	p := &picker{Rand: rand.New(rand.NewPCG(1, 2)), namespaces: size / perNamespace} //nolint:gosec // every run asks the same
	p.popular = rand.NewZipf(p.Rand, 1.1, 1, uint64(p.namespaces*withClusterIP-1))   //nolint:gosec // positive
	p.popularOutside = rand.NewZipf(p.Rand, 1.1, 1, outsideNames-1)
	return p
}

func (p *picker) at(slot int) service    { return serviceAt(p.IntN(p.namespaces), slot) }
func (p *picker) withClusterIP() service { return p.at(p.IntN(withClusterIP)) }
func (p *picker) chain() service         { return p.at(firstChainSlot + chainLength*p.IntN(chainsEach)) }
func (p *picker) service() []question    { return []question{ask(p.withClusterIP())} }

// mix is what a pod with ndots:5 asks for Services, aliases and outside names, whose popularity follows Zipf's law.
func (p *picker) mix() []question {
	rank := int(p.popular.Uint64()) //nolint:gosec // below the number of Services
	s, elsewhere := serviceAt(rank%p.namespaces, rank/p.namespaces), p.at(0).namespace()
	switch dice := p.IntN(10); {
	case dice < 3:
		return search(s.name(), s.namespace(), s)
	case dice < 5:
		return search(s.name()+"."+s.namespace(), elsewhere, s)
	case dice < 6:
		alias := serviceAt(rank%p.namespaces, firstChainSlot)
		return search(alias.name(), alias.namespace(), alias)
	case dice < 8:
		return search(strings.TrimSuffix(s.dnsName(), "."), elsewhere, s)
	}
	return search(fmt.Sprintf("api-%d.example.org", p.popularOutside.Uint64()), elsewhere, nowhere)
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

// questionFile is a workload's questions, written for dnsperf.
type questionFile struct {
	*workload
	questions []question
	path      string
}

// files returns the questions, and as many different ones as a cache holds, from the end of that list.
func (w *workload) files(c *cluster) (all, cacheful *questionFile, err error) {
	path := filepath.Join(c.lab.Dir, w.name)
	all, cacheful = &questionFile{workload: w, path: path}, &questionFile{workload: w, path: path + "-cacheful"}
	for p := newPicker(c.size); len(all.questions) < questionsPerWorkload; {
		all.questions = append(all.questions, w.next(p)...)
	}
	seen := map[question]bool{}
	for _, q := range slices.Backward(all.questions) {
		if !seen[q] && len(seen) < cacheSize {
			seen[q], cacheful.questions = true, append(cacheful.questions, q)
		}
	}
	return all, cacheful, errors.Join(all.write(), cacheful.write())
}

func (f *questionFile) write() error {
	var text strings.Builder
	for _, q := range f.questions {
		fmt.Fprintln(&text, q.name, dns.TypeToString[q.qtype])
	}
	return os.WriteFile(f.path, []byte(text.String()), 0o600)
}
