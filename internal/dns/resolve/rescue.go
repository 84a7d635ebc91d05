package resolve

import (
	"slices"

	"github.com/miekg/dns"
)

// A chain that is broken as we read it may still have an answer elsewhere in the server. These
// lookups are made only for such chains.

// askAboutDangling asks the whole server about a target that is no virtual name, since a rewrite
// rule or a stub zone may have it.
func (q query) askAboutDangling(c chain) *Lookup {
	return q.lookup(c, ViaServer, c.end().Name, func(reply *dns.Msg) (Answer, *Lookup) {
		switch {
		case q.config.fallsThrough(c.end().Name):
			return q.relayed(c, ViaNextPlugins, reply), nil
		case reply.Rcode == dns.RcodeNameError || reply.Rcode == dns.RcodeRefused:
			return q.afterCNAMEs(c, Empty(Dangling)), nil
		}
		return q.relayed(c, ViaServer, reply), nil
	})
}

// orAsWritten replaces a failure with the addresses, if there are any, of a target as it is
// written. So an alias to db.prod goes on to the outside name if the Service prod/db has no
// address, as a pod's search path does, and no address that stock gives is lost.
func (q query) orAsWritten(c chain, answer Answer, lookup *Lookup) (Answer, *Lookup) {
	written, ok := q.asWritten(c)
	if !ok || !q.asksForAddress() {
		return answer, lookup
	}
	return then(answer, lookup, func(first Answer) (Answer, *Lookup) {
		unanswered := slices.Contains([]Outcome{NotSynced, HostFailed, TimedOut, Overloaded}, first.Outcome)
		if first.Rcode == dns.RcodeSuccess || unanswered {
			return first, nil
		}
		return then(Answer{}, q.relay(written, ViaServer), func(second Answer) (Answer, *Lookup) {
			if second.HasAddress() {
				return second, nil
			}
			return first, nil
		})
	})
}

// asWritten returns a chain up to the first target that was read as a Service although, as it is
// written, it is no Service's name. The chain ends at that target.
func (q query) asWritten(c chain) (chain, bool) {
	for i, from := range c.passed() {
		next := c.steps[i+1]
		wasRead := from.isAlias() && next.Reason != ReasonShown && next.hasCNAME() && next.Name != from.Service.Target
		if !wasRead || q.side.confined() && q.isInternal(from.Service) {
			continue
		}
		if literal := q.locate(from.Service.Target); literal.kind == outside || literal.kind == inZone {
			return chain{steps: append(slices.Clone(c.steps[:i+1]), literal), tenant: from.Service.Namespace}, true
		}
	}
	return chain{}, false
}
