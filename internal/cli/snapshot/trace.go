package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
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

// WhyBroken says why a chain ends in NXDOMAIN or SERVFAIL.
func (c Chain) WhyBroken() string {
	last := c.Last()
	service := last.Step.Service
	isLast := func(hop Hop) bool { return hop.Name == last.Name && hop.Side == last.Side }
	switch {
	case c.Outcome == resolve.Loop && slices.IndexFunc(c.Hops, isLast) < len(c.Hops)-1:
		return "the chain comes back to " + last.Name
	case c.Outcome == resolve.Loop:
		return fmt.Sprintf("the chain has more than %d aliases", resolve.MaxAliases)
	case service != nil && service.IsHeadless() && isNameOf(service, last.Name):
		return "the headless Service " + last.Service + " has no ready endpoints"
	case service != nil:
		return last.Service + " has no such ready pod or port"
	case last.Name != "":
		return last.Name + " does not exist"
	case last.Step.Reason == resolve.ReasonMissing:
		return "the target is no Service of this vCluster"
	default:
		return last.Rule
	}
}

// isNameOf tells a Service's own name, virtual or translated, from that of a pod or a port under it.
func isNameOf(service *index.Service, name string) bool {
	return strings.HasPrefix(name, service.Name+"."+service.Namespace+".") || strings.HasPrefix(name, service.HostLabel+".")
}

// Trace follows a fully qualified name on one side. Where the inside hands a Service's name to the
// host's DNS, by a map rule or by fallthrough, the chain goes on there.
func (s *Snapshot) Trace(side Side, name string, qtype uint16) Chain {
	chain := Chain{Side: side}
	answer, lookup := s.extend(&chain, side, name, qtype)
	last := chain.Last().Step
	missing := side == Inside && last.Reason == resolve.ReasonMissing
	switch {
	case lookup != nil && last.Reason == resolve.ReasonSearch:
		answer, lookup = s.search(&chain, lookup)
	case missing && answer.Outcome == resolve.Dangling && s.Diverts(last.Name):
		// The plugin asks the whole server about such a target before it lets the alias dangle.
		answer = resolve.Empty(resolve.Outside)
	case missing && s.Inside.Settings.ForwardsToHost && !isFinal(answer.Outcome):
		throughAlias := lookup != nil
		answer, lookup = s.extend(&chain, Host, last.Name, qtype)
		if throughAlias && answer.Outcome == resolve.NoName {
			answer.Outcome = resolve.Dangling
		}
	}
	for lookup != nil && lookup.Via == resolve.ViaHostDNS {
		reply, further := s.extend(&chain, Host, lookup.Name, lookup.Type)
		if !isFinal(reply.Outcome) || reply.Outcome == resolve.Loop {
			answer, lookup = reply, further
			break
		}
		answer, lookup = lookup.Complete(&dns.Msg{MsgHdr: dns.MsgHdr{Rcode: reply.Rcode}, Answer: reply.Records})
	}
	chain.finish(answer, lookup, qtype)
	return chain
}

// finish ends the chain with its answer, or with a lookup whose reply only a real server has.
func (c *Chain) finish(answer resolve.Answer, lookup *resolve.Lookup, qtype uint16) {
	switch {
	case lookup == nil:
		c.Outcome = answer.Outcome
	case lookup.Via == resolve.ViaNextPlugins:
		c.Outcome = resolve.NextPlugin
	default:
		c.Outcome = resolve.Outside
	}
	c.End = c.Outcome.String()
	if isFinal(c.Outcome) {
		c.Rcode = dns.RcodeToString[c.Outcome.Rcode()]
	}
	c.Records = RecordData(answer.Records, qtype)
}

// RecordData returns the data of the records of one type, sorted, as `dig +short` writes it.
func RecordData(records []dns.RR, qtype uint16) []string {
	var data []string
	for _, record := range records {
		if header := record.Header(); header.Rrtype == qtype {
			data = append(data, strings.TrimPrefix(record.String(), header.String()))
		}
	}
	slices.Sort(data)
	return data
}

// search goes on with the host's Service of a short target's name, if the next plugins lead to
// one. Otherwise the target is an outside name.
func (s *Snapshot) search(chain *Chain, lookup *resolve.Lookup) (resolve.Answer, *resolve.Lookup) {
	if s.Inside.Settings.ForwardsToHost {
		onHost := *chain
		answer, further := s.extend(&onHost, Host, lookup.Name, lookup.Type)
		if further != nil || answer.Outcome == resolve.Found || answer.Outcome == resolve.NoData {
			*chain = onHost
			return answer, further
		}
	}
	target := dns.Fqdn(chain.Hops[len(chain.Hops)-2].Target)
	chain.Hops[len(chain.Hops)-1] = hopOf(Inside, resolve.Step{Name: target, Reason: resolve.ReasonOutside})
	return lookup.Complete(&dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeNameError}})
}

// extend asks one side, and adds its hops to the chain. Of a loop it adds one round.
func (s *Snapshot) extend(chain *Chain, side Side, name string, qtype uint16) (resolve.Answer, *resolve.Lookup) {
	answer, lookup, steps := s.cluster(side).Resolver.Explain(name, qtype)
	for i, step := range steps {
		chain.Hops = append(chain.Hops, hopOf(side, step))
		passedBefore := slices.ContainsFunc(steps[:i], func(earlier resolve.Step) bool { return earlier.Name == step.Name })
		if answer.Outcome == resolve.Loop && passedBefore {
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

// FollowTwin returns a twin's chain, as endpoint-sync reads it.
func (s *Snapshot) FollowTwin(twin kubename.Ref) resolve.Chain {
	config := resolve.Config{Zones: s.Host.Settings.Domains(), VirtualDomains: s.VirtualSettings().Domains()}
	return resolve.New(config, s.Host.Index).Follow(twin)
}

// TargetOnHost returns the hop that follows a twin alias, under a config.
func (s *Snapshot) TargetOnHost(alias *index.Service, config resolve.Config) resolve.Step {
	steps := s.stepsOnHost(s.Host.Settings.Name(alias.Ref), config)
	return steps[min(1, len(steps)-1)]
}

// ServiceOnHost returns the Service that a full name is on the host, under a config, or nil.
func (s *Snapshot) ServiceOnHost(name string, config resolve.Config) *index.Service {
	if name == "" {
		return nil
	}
	return s.stepsOnHost(name, config)[0].Service
}

// AsControllerReads returns the Service that the text of a target leads to, from a host pod in a
// namespace of its own.
func (s *Snapshot) AsControllerReads(alias *index.Service, config resolve.Config) *index.Service {
	reached := s.ServiceOnHost(alias.Target, config)
	if alias.Absolute {
		return reached
	}
	domain := s.Host.Settings.Domain()
	return cmp.Or(reached, s.ServiceOnHost(alias.Target+"svc."+domain, config), s.ServiceOnHost(alias.Target+domain, config))
}

func (s *Snapshot) stepsOnHost(name string, config resolve.Config) []resolve.Step {
	config.Namespaces = nil // The snapshot holds every namespace, whichever the resolver watches.
	_, _, steps := resolve.New(config, s.Host.Index).Explain(name, dns.TypeCNAME)
	return steps
}

// SplitName reads [PREFIX.]SERVICE.NAMESPACE.svc.DOMAIN. PREFIX keeps its final dot.
func SplitName(name string, domains ...string) (prefix string, service kubename.Ref, ok bool) {
	for _, domain := range domains {
		before, found := strings.CutSuffix(name, ".svc."+domain)
		if labels := strings.Split(before, "."); found && len(labels) >= 2 {
			service = kubename.Ref{Name: labels[len(labels)-2], Namespace: labels[len(labels)-1]}
			return strings.TrimSuffix(before, service.Name+"."+service.Namespace), service, true
		}
	}
	return "", kubename.Ref{}, false
}
