package resolve

import (
	"slices"

	"github.com/miekg/dns"
)

// respond decides whether a question is ours, and answers it if it is.
func (q query) respond(c chain) (Answer, *Lookup) {
	start := c.steps[0]
	transfer := q.Type == dns.TypeAXFR || q.Type == dns.TypeIXFR
	switch {
	case start.kind == outside || start.kind == unwatched:
		return Empty(PassOn), nil
	case q.config.Overlay && (transfer || !q.index.Synced() || !q.differsFromStock(c)):
		return Empty(PassOn), nil
	case transfer:
		return Empty(Refused), nil
	case start.domain != nil && start.domain.zone && !q.index.Synced():
		return Empty(NotSynced), nil
	case q.asksForAddress() && !c.looped() && len(q.namesAt(c.end())) > 0:
		return q.gather(c, q.branches(c), nil)
	}
	return q.answer(c)
}

// differsFromStock reports whether an overlay has to answer, since kubernetes would answer otherwise.
func (q query) differsFromStock(c chain) bool {
	leadsOn := func(s Step) bool { return s.isAlias() && !q.isHostService(s) }
	hasNames := func(s Step) bool { return len(q.namesAt(s)) > 0 }
	return slices.ContainsFunc(c.passed(), leadsOn) || slices.ContainsFunc(c.steps, hasNames) ||
		slices.ContainsFunc(c.steps, Step.isAdded) || q.usesVirtualPodNames(c.end()) || q.misleadsStock(c.end())
}

// misleadsStock reports whether kubernetes, which goes by a slice's label, would give a tenant's
// endpoints to the wrong name, or withhold them from the right one.
func (q query) misleadsStock(s Step) bool {
	if s.kind == inZone {
		// With only some namespaces in the index, we may not know the address's real name.
		return q.Type == dns.TypePTR && len(q.watched) == 0 && q.index.MislabelledAt(reverseAddr(s.Name))
	}
	_, byEndpoints := q.endpointsAt(s)
	return byEndpoints && q.index.Mislabelled(s.Service.Ref)
}

// answer turns a chain into records, or into the Lookup that has to come first.
func (q query) answer(c chain) (Answer, *Lookup) {
	end := c.end()
	switch {
	case c.looped():
		return Empty(Loop), nil
	case q.Type == dns.TypeCNAME && !c.isDirect() && end.hasCNAME():
		return q.afterCNAMEs(c, Empty(Found)), nil
	case end.kind == unsynced:
		return Empty(NotSynced), nil
	case end.kind == mapped && end.Rule.NeedsHostDNS():
		return q.askHost(c)
	case end.kind == searched:
		return Answer{}, q.search(c)
	case end.kind == unwatched:
		return Answer{}, q.relay(c, ViaNextPlugins)
	case !c.isDirect() && (end.kind == outside || end.kind == inZone):
		return Answer{}, q.relay(c, ViaServer)
	}
	records := q.atEndOf(c).recordsOf(end)
	if records.Outcome == NoName {
		return q.deny(c)
	}
	return q.afterCNAMEs(c, records), nil
}

// recordsOf returns what a step has of the type that is asked, or NoName if it does not exist.
func (q query) recordsOf(s Step) Answer {
	switch {
	case s.kind == inService:
		return q.serviceRecords(s)
	case s.kind == inZone:
		return q.zoneRecords(s)
	case s.kind == mapped && (s.Rule.isWildcard() || s.subdomain == ""):
		return q.addressRecords(s.Rule.ToAddrs)
	}
	return Empty(NoName)
}

// deny answers for a chain whose end does not exist here, unless another plugin may know it.
func (q query) deny(c chain) (Answer, *Lookup) {
	end := c.end()
	switch {
	case c.isDirect():
		return q.afterCNAMEs(c, Empty(q.directDenial(end))), nil
	case end.kind == mapped || end.Name == "" || q.side.confined():
		// Nobody else is asked.
	case !q.explaining && q.Type != dns.TypeSOA: // A question for a SOA would not learn whether the name exists.
		return Answer{}, q.askAboutDangling(c)
	case q.config.fallsThrough(end.Name):
		return Answer{}, q.relay(c, ViaNextPlugins)
	}
	return q.afterCNAMEs(c, Empty(Dangling)), nil
}

func (q query) directDenial(s Step) Outcome {
	switch {
	case s.kind == mapped:
		return NoName
	case q.Type == dns.TypeSOA:
		return NoData // As with stock, a question for a SOA never learns whether a name exists.
	case q.config.Overlay && q.misleadsStock(s):
		return NoName
	case !s.isAdded() && q.config.fallsThrough(s.Name):
		return PassOn
	}
	return NoName
}

// afterCNAMEs completes the answer for a chain's end with the CNAMEs that lead there and, if it
// is a denial, with the SOA.
func (q query) afterCNAMEs(c chain, answer Answer) Answer {
	if answer.Outcome == NoData || answer.Outcome == NoName || answer.Outcome == Dangling {
		answer.Authority = []dns.RR{q.atEndOf(c).soa(c.end().domain)}
	}
	if !c.isDirect() {
		answer.Records = append(q.cnames(c), answer.Records...)
	}
	return answer
}

func (q query) cnames(c chain) []dns.RR {
	records := make([]dns.RR, 0, len(c.steps))
	owner := q.Name
	for _, step := range c.steps[1:] {
		if step.hasCNAME() {
			records = append(records, &dns.CNAME{Hdr: q.header(owner, dns.TypeCNAME), Target: step.Name})
			owner = step.Name
		}
	}
	return records
}

// atEndOf returns the same question for the name that a chain's CNAMEs lead to.
func (q query) atEndOf(c chain) query {
	for _, step := range c.steps[1:] {
		if step.hasCNAME() {
			q.Name = step.Name
		}
	}
	return q
}
