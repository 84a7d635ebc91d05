package resolve

import (
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// Lookup is a question that someone else has to answer before there is an Answer.
type Lookup struct {
	Via  Via
	Name string
	Type uint16
	// Tenant is the namespace of the alias that leads to Name, if one does.
	Tenant string

	cnames   []dns.RR
	complete completion
	fail     func(Outcome) (Answer, *Lookup)
}

// completion goes on with the reply to a Lookup.
type completion func(reply *dns.Msg) (Answer, *Lookup)

// Via says whom a Lookup is for.
type Via uint8

// Whom to ask.
const (
	ViaServer Via = iota
	ViaNextPlugins
	ViaHostDNS
)

// String is in the words of Outcome.
func (v Via) String() string {
	return [...]string{ViaServer: Outside.String(), ViaNextPlugins: NextPlugin.String(), ViaHostDNS: "host"}[v]
}

// CNAMEs returns the chain so far. The caller must not change it.
func (l *Lookup) CNAMEs() []dns.RR { return l.cnames }

// Complete goes on with the reply to the Lookup, which it does not change or keep. It returns
// either the Answer or one more Lookup.
func (l *Lookup) Complete(reply *dns.Msg) (Answer, *Lookup) { return l.complete(reply) }

// Fail is Complete for a Lookup that got no reply. The outcome says why.
func (l *Lookup) Fail(outcome Outcome) (Answer, *Lookup) { return l.fail(outcome) }

// then passes an Answer to next: at once or, if a Lookup has to come first, once there is one.
func then(answer Answer, first *Lookup, next func(Answer) (Answer, *Lookup)) (Answer, *Lookup) {
	if first == nil {
		return next(answer)
	}
	lookup := *first
	lookup.complete = func(reply *dns.Msg) (Answer, *Lookup) {
		answer, further := first.Complete(reply)
		return then(answer, further, next)
	}
	lookup.fail = func(outcome Outcome) (Answer, *Lookup) {
		answer, further := first.Fail(outcome)
		return then(answer, further, next)
	}
	return Answer{}, &lookup
}

func (q query) lookup(c chain, via Via, name string, complete completion) *Lookup {
	qtype := q.Type
	if qtype == dns.TypeCNAME && (via == ViaHostDNS || c.end().kind == searched) {
		qtype = dns.TypeA // This is only to learn whether the name exists.
	}
	fail := func(outcome Outcome) (Answer, *Lookup) { return Empty(outcome), nil }
	return &Lookup{Via: via, Name: name, Type: qtype, Tenant: c.tenant, cnames: q.cnames(c), complete: complete, fail: fail}
}

// relay asks about the end of a chain, and answers with whatever comes back.
func (q query) relay(c chain, via Via) *Lookup {
	return q.lookup(c, via, c.end().Name, func(reply *dns.Msg) (Answer, *Lookup) {
		return q.relayed(c, via, reply), nil
	})
}

// relayed puts a reply's records after a chain's CNAMEs.
func (q query) relayed(c chain, via Via, reply *dns.Msg) Answer {
	cnames := q.cnames(c)
	if returnsTo(cnames, reply.Answer) {
		return Empty(Loop)
	}
	answer := Answer{
		Outcome: Outside, Rcode: reply.Rcode, Truncated: reply.Truncated,
		Records: append(cnames, copies(reply.Answer)...), Authority: copies(reply.Ns), Additional: copies(reply.Extra),
	}
	if via == ViaNextPlugins {
		answer.Outcome = NextPlugin
	}
	if reply.Rcode > 0xF {
		answer.Rcode = dns.RcodeServerFailure // An extended code is about another server's EDNS, not this reply's.
	}
	return answer
}

// search asks the next plugins for the name that a pod's search path makes of a short target. If
// they do not have it, the target is an outside name.
func (q query) search(c chain) *Lookup {
	return q.lookup(c, ViaNextPlugins, c.end().Name, func(reply *dns.Msg) (Answer, *Lookup) {
		exists := reply.Rcode == dns.RcodeSuccess
		name := c.end().Name
		if !exists {
			name = c.lastPassed().Service.Target
		}
		settled := c.endingAt(Step{kind: outside, Name: name, Reason: ReasonOutside})
		switch {
		case q.Type == dns.TypeCNAME:
			return q.afterCNAMEs(settled, Empty(Found)), nil
		case exists:
			return q.relayed(settled, ViaNextPlugins, reply), nil
		}
		return Answer{}, q.relayAfterSearch(settled, reply.Rcode == dns.RcodeServerFailure)
	})
}

// relayAfterSearch is relay, except that it does not deny a target whose search has failed.
func (q query) relayAfterSearch(c chain, searchFailed bool) *Lookup {
	return q.lookup(c, ViaServer, c.end().Name, func(reply *dns.Msg) (Answer, *Lookup) {
		answer := q.relayed(c, ViaServer, reply)
		if searchFailed && answer.Rcode == dns.RcodeNameError {
			answer.Rcode = dns.RcodeServerFailure
		}
		return answer, nil
	})
}

// returnsTo reports whether a CNAME among more leads back to a name that cnames have passed.
func returnsTo(cnames, more []dns.RR) bool {
	for _, record := range more {
		cname, ok := record.(*dns.CNAME)
		if ok && slices.ContainsFunc(cnames, func(passed dns.RR) bool { return isOwnedBy(passed, cname.Target) }) {
			return true
		}
	}
	return false
}

func isOwnedBy(record dns.RR, name string) bool { return strings.EqualFold(record.Header().Name, name) }

// copies leaves out the records that belong to one message.
func copies(records []dns.RR) []dns.RR {
	var result []dns.RR
	for _, record := range records {
		if rrtype := record.Header().Rrtype; rrtype != dns.TypeOPT && rrtype != dns.TypeTSIG {
			result = append(result, dns.Copy(record))
		}
	}
	return result
}
