package resolve

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// A slice of the type FQDN has names in the place of addresses. Each is read as an alias's target
// with a final dot. As with stock, they count only in questions for an address or a CNAME.

// namesAt returns the names among the endpoints of a step.
func (r *Resolver) namesAt(s Step) []string {
	e, _ := r.endpointsAt(s)
	return e.names()
}

func (r *Resolver) hasOnlyNames(s Step) bool {
	e, _ := r.endpointsAt(s)
	return len(e.names()) > 0 && !e.haveAddress()
}

// actsAsAlias reports whether a step's endpoints are one name and nothing else.
func (q query) actsAsAlias(s Step) bool {
	return (q.asksForAddress() || q.Type == dns.TypeCNAME) && len(q.namesAt(s)) == 1 && q.hasOnlyNames(s)
}

// branches returns the chains whose ends hold the addresses of a Service with several names: one
// for its own addresses, and one for each name, and so on for a name that is such a Service too.
// It follows at most MaxAliases names in all, the nearest first.
func (q query) branches(c chain) []chain {
	all := []chain{c}
	expanded := map[string]bool{}
	for i := 0; i < len(all); i++ {
		from := all[i]
		if from.looped() || expanded[from.end().Name] {
			continue
		}
		expanded[from.end().Name] = true
		from.steps = slices.Clip(from.steps) // Each branch needs steps of its own.
		for _, name := range q.namesAt(from.end()) {
			if len(all) <= MaxAliases {
				all = append(all, q.follow(q.through(from, name, true)))
			}
		}
	}
	return slices.DeleteFunc(all, func(branch chain) bool { return q.hasOnlyNames(branch.end()) })
}

// gather answers the pending branches one after another, and then merges their answers.
func (q query) gather(c chain, pending []chain, answers []Answer) (Answer, *Lookup) {
	if len(pending) == 0 {
		return q.merge(c, answers), nil
	}
	answer, lookup := q.answer(pending[0])
	return then(answer, lookup, func(answer Answer) (Answer, *Lookup) {
		return q.gather(c, pending[1:], append(slices.Clip(answers), answer))
	})
}

// merge gives the addresses of all branches under the Service's own name. Stock gives that name a
// CNAME for each branch, which DNS does not allow, and of which glibc takes only one.
func (q query) merge(c chain, answers []Answer) Answer {
	if !slices.ContainsFunc(answers, func(a Answer) bool { return a.Rcode == dns.RcodeSuccess }) {
		return q.mergeFailures(c, answers)
	}
	var all []netip.Addr
	ttl, truncated := q.config.TTL, false
	for _, answer := range answers {
		truncated = truncated || answer.Truncated
		for _, record := range answer.Records {
			ttl = min(ttl, record.Header().Ttl)
			all = append(all, addressIn(record))
		}
	}
	addrs, sampled := sample(slices.Values(all), q.roomForAddresses(), netip.Addr.Compare)
	merged := q.atEndOf(c).addressRecords(addrs)
	merged.Truncated = truncated || sampled
	for _, record := range merged.Records {
		record.Header().Ttl = ttl
	}
	return q.afterCNAMEs(c, merged)
}

// mergeFailures denies the Service's name only if every branch was denied.
func (q query) mergeFailures(c chain, answers []Answer) Answer {
	if len(answers) == 0 {
		return Empty(Loop) // The names lead only to more names.
	}
	for _, answer := range answers {
		if answer.Rcode != dns.RcodeNameError {
			return Answer{Outcome: answer.Outcome, Rcode: answer.Rcode}
		}
	}
	return q.afterCNAMEs(c, Empty(Dangling))
}

// addressIn returns the zero Addr for a record that is neither A nor AAAA.
func addressIn(record dns.RR) (addr netip.Addr) {
	switch record := record.(type) {
	case *dns.A:
		addr, _ = netip.AddrFromSlice(record.A.To4())
	case *dns.AAAA:
		addr, _ = netip.AddrFromSlice(record.AAAA)
	}
	return addr
}
