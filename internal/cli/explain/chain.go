package explain

import (
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// Side says where a name is asked: inside a vCluster, or on its host.
type Side string

// The sides.
const (
	Inside Side = "inside"
	Host   Side = "host"
)

// Hop is one name in a chain.
type Hop struct {
	Side Side `json:"side"`
	// Name is empty for a target that a reply cannot name.
	Name string `json:"name,omitempty"`
	// Rule is how the name got its meaning.
	Rule    string `json:"rule"`
	Service string `json:"service,omitempty"`
	TwinOf  string `json:"twinOf,omitempty"`
	// Target is an alias's externalName.
	Target string `json:"target,omitempty"`

	Step resolve.Step `json:"-"`
}

// Chain is the way from a question to its answer.
type Chain struct {
	Side Side  `json:"side"`
	Hops []Hop `json:"hops"`
	// End is the outcome, in the words of the plugin's metrics.
	End string `json:"end"`
	// Rcode is empty where another plugin or server decides.
	Rcode   string   `json:"rcode,omitempty"`
	Records []string `json:"records,omitempty"`

	Outcome resolve.Outcome `json:"-"`
}

// Last is the hop at which the chain ends.
func (c Chain) Last() Hop { return c.Hops[len(c.Hops)-1] }

// Broken reports whether the question gets NXDOMAIN or SERVFAIL.
func (c Chain) Broken() bool { return c.Outcome.Rcode() != dns.RcodeSuccess }

// Tracer follows names through a snapshot.
type Tracer struct {
	*snapshot.Snapshot
	inside, host *resolve.Resolver
}

// NewTracer returns a Tracer that answers by the snapshot's settings.
func NewTracer(s *snapshot.Snapshot) *Tracer {
	t := &Tracer{Snapshot: s, host: s.Host.Resolver()}
	if s.Inside != nil {
		t.inside = s.Inside.Resolver()
	}
	return t
}

// Trace follows a fully qualified name on one side. Where the inside hands a Service's name to the
// host's DNS, by a map rule or by fallthrough, the chain goes on there.
func (t *Tracer) Trace(side Side, name string, qtype uint16) Chain {
	chain := Chain{Side: side}
	answer, lookup := t.extend(&chain, side, name, qtype)
	switch last := chain.Last().Step; {
	case lookup != nil && last.Reason == resolve.ReasonSearch:
		answer, lookup = t.search(&chain, lookup)
	case side == Inside && t.Inside.Settings.ForwardsToHost && last.Reason == resolve.ReasonMissing && !isFinal(answer.Outcome):
		throughAlias := lookup != nil
		if answer, lookup = t.extend(&chain, Host, last.Name, qtype); throughAlias && answer.Outcome == resolve.NoName {
			answer.Outcome = resolve.Dangling
		}
	}
	for lookup != nil && lookup.Via == resolve.ViaHostDNS {
		reply, further := t.extend(&chain, Host, lookup.Name, lookup.Type)
		if !isFinal(reply.Outcome) || reply.Outcome == resolve.Loop {
			answer, lookup = reply, further
			break
		}
		answer, lookup = lookup.Complete(&dns.Msg{MsgHdr: dns.MsgHdr{Rcode: reply.Rcode}, Answer: reply.Records})
	}
	if lookup != nil {
		answer.Outcome = resolve.Outside
		if lookup.Via == resolve.ViaNextPlugins {
			answer.Outcome = resolve.NextPlugin
		}
	}

	for _, record := range answer.Records {
		if header := record.Header(); header.Rrtype == qtype {
			chain.Records = append(chain.Records, strings.TrimPrefix(record.String(), header.String()))
		}
	}
	slices.Sort(chain.Records)
	chain.Outcome, chain.End = answer.Outcome, answer.Outcome.String()
	if isFinal(answer.Outcome) {
		chain.Rcode = dns.RcodeToString[answer.Outcome.Rcode()]
	}
	return chain
}

// search goes on with the host's Service of a short target's name, if the next plugins lead to
// one. Otherwise the target is an outside name.
func (t *Tracer) search(chain *Chain, lookup *resolve.Lookup) (resolve.Answer, *resolve.Lookup) {
	if t.Inside.Settings.ForwardsToHost {
		onHost := *chain
		if answer, further := t.extend(&onHost, Host, lookup.Name, lookup.Type); further != nil || answer.Outcome == resolve.Found || answer.Outcome == resolve.NoData {
			*chain = onHost
			return answer, further
		}
	}
	answer, outside := lookup.Complete(&dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeNameError}})
	target := dns.Fqdn(chain.Hops[len(chain.Hops)-2].Target)
	chain.Hops[len(chain.Hops)-1] = hopOf(Inside, resolve.Step{Name: target, Reason: resolve.ReasonOutside})
	return answer, outside
}

// extend asks one side, and adds its hops to the chain. Of a loop it adds one round.
func (t *Tracer) extend(chain *Chain, side Side, name string, qtype uint16) (resolve.Answer, *resolve.Lookup) {
	resolver := t.host
	if side == Inside {
		resolver = t.inside
	}
	answer, lookup, steps := resolver.Explain(name, qtype)
	for i, step := range steps {
		chain.Hops = append(chain.Hops, hopOf(side, step))
		if answer.Outcome == resolve.Loop && slices.ContainsFunc(steps[:i], func(earlier resolve.Step) bool { return earlier.Name == step.Name }) {
			break
		}
	}
	return answer, lookup
}

// isFinal reports whether an outcome is a reply, and not a question for someone else.
func isFinal(outcome resolve.Outcome) bool {
	return outcome == resolve.Found || outcome == resolve.NoData || outcome.Rcode() != dns.RcodeSuccess
}

func hopOf(side Side, step resolve.Step) Hop {
	hop := Hop{Side: side, Name: strings.TrimSuffix(step.Name, "."), Rule: string(step.Reason), Step: step}
	if step.Rule != nil {
		hop.Rule = "map " + step.Rule.Text
	}
	if service := step.Service; service != nil {
		hop.Service, hop.Target = service.String(), ExternalName(service)
		if service.Origin != nil {
			hop.TwinOf = service.Origin.Virtual.String()
		}
	}
	return hop
}

// ExternalName is an alias's target as its manifest has it.
func ExternalName(alias *index.Service) string {
	if alias.Absolute {
		return alias.Target
	}
	return strings.TrimSuffix(alias.Target, ".")
}
