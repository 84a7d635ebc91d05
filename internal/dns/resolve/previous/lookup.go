package previous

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

	walk walk
	// hostBase is the name of the host Service that is asked about, and base what it is called here.
	hostBase, base string
	// unsure says that the search before this lookup failed, so that the target cannot be denied.
	unsure bool
}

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

func (w *walk) ask(via Via, name string) *Lookup {
	l := &Lookup{Via: via, Name: name, Type: w.qtype, Tenant: w.tenant, walk: *w}
	l.walk.trace = nil
	if l.Type == dns.TypeCNAME && (via == ViaHostDNS || w.node.kind == searched) {
		l.Type = dns.TypeA // only to learn whether the name exists
	}
	return l
}

// CNAMEs returns the chain so far. The caller must not change it.
func (l *Lookup) CNAMEs() []dns.RR { return l.walk.answer.Records }

// Complete goes on with the reply to the Lookup, which it does not change or keep. It returns
// either the Answer or one more Lookup, and is called once.
func (l *Lookup) Complete(reply *dns.Msg) (Answer, *Lookup) {
	w := &l.walk
	switch {
	case l.Via == ViaHostDNS:
		return w.result(l.completeFromHost(reply))
	case w.node.kind == searched:
		return w.result(l.completeSearch(reply))
	}
	return w.result(l.completeChain(reply))
}

// completeSearch decides between the name that the search path gave and the target as it stands.
func (l *Lookup) completeSearch(reply *dns.Msg) *Lookup {
	w, found := &l.walk, reply.Rcode == dns.RcodeSuccess
	if !found {
		w.locate(&w.node, w.target)
	}
	w.appendCNAME(w.node.name)
	switch {
	case w.qtype == dns.TypeCNAME:
		return w.end(Found)
	case found:
		return l.completeChain(reply)
	}
	next := w.ask(ViaServer, w.node.name)
	next.unsure = reply.Rcode == dns.RcodeServerFailure
	return next
}

// completeChain puts a reply's records after the CNAMEs.
func (l *Lookup) completeChain(reply *dns.Msg) *Lookup {
	a := &l.walk.answer
	if returnsTo(a.Records, reply.Answer) {
		return l.walk.end(Loop)
	}
	a.Outcome, a.Rcode, a.Truncated = Outside, reply.Rcode, reply.Truncated
	if l.Via == ViaNextPlugins {
		a.Outcome = NextPlugin
	}
	// An extended code is about another server's EDNS, not this reply's.
	if reply.Rcode > 0xF || l.unsure && reply.Rcode == dns.RcodeNameError {
		a.Rcode = dns.RcodeServerFailure
	}
	a.Records, a.Authority, a.Additional = appendCopies(a.Records, reply.Answer), appendCopies(nil, reply.Ns), appendCopies(nil, reply.Extra)
	return nil
}

// returnsTo reports whether a CNAME among more leads back to a name that chain has already passed.
func returnsTo(chain, more []dns.RR) bool {
	return slices.ContainsFunc(more, func(record dns.RR) bool {
		cname, ok := record.(*dns.CNAME)
		return ok && slices.ContainsFunc(chain, func(passed dns.RR) bool { return strings.EqualFold(passed.Header().Name, cname.Target) })
	})
}

func appendCopies(to, records []dns.RR) []dns.RR {
	for _, record := range records {
		if rrtype := record.Header().Rrtype; rrtype != dns.TypeOPT && rrtype != dns.TypeTSIG {
			to = append(to, dns.Copy(record))
		}
	}
	return to
}
