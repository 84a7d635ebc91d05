package resolve

import (
	"math"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// hostQuestion is what it takes to put the host's reply under the name that was asked.
type hostQuestion struct {
	walk walk
	// hostBase is the host Service's name, and base is what that Service is called here.
	hostBase, base string
}

func (w *walk) askHost() {
	rule, subdomain := w.node.rule, w.node.subdomain
	service := rule.ToHostService
	switch {
	case rule.ToHostNamespace != "":
		service = kubename.Ref{Namespace: rule.ToHostNamespace}
		subdomain, service.Name = cutLast(subdomain)
	case rule.wildcard:
		subdomain = srvLabels(subdomain)
	}
	name := w.hostDomain.serviceName(subdomain, service)
	if countLabels(subdomain) > 2 || !kubename.IsLabel(service.Name) || !fitsMessage(name) {
		w.denyMapped()
		return
	}
	base := w.node.name
	if subdomain != "" {
		base = base[len(subdomain)+1:]
	}
	w.ask(AskHost, name)
	w.answer.host = &hostQuestion{walk: *w, hostBase: w.hostDomain.serviceName("", service), base: base}
}

// HostType is the type to ask of the host's DNS. Its CNAMEs never reach the client, so a CNAME
// question only needs to learn whether the name exists.
func HostType(qtype uint16) uint16 {
	if qtype == dns.TypeCNAME {
		return dns.TypeA
	}
	return qtype
}

// CompleteFromHost finishes an AskHost answer with the host's reply, whose records it takes over.
// A nil reply is a failure.
//
// No host name goes to the client, since it may mean something else inside: the host's CNAMEs
// are followed here, and its records come back under the name that was asked.
func (r *Resolver) CompleteFromHost(pending Answer, reply *dns.Msg) Answer {
	q := pending.host
	w := q.walk
	w.answer.Next, w.trace = "", nil
	if reply == nil || reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
		return Answer{Outcome: HostFailed}
	}
	last, ttl, ok := followCNAMEs(reply.Answer, pending.Next)
	if !ok {
		return Answer{Outcome: Loop}
	}
	if reply.Rcode == dns.RcodeNameError {
		w.finishUnknownOnHost()
		return w.answer
	}

	chain := len(w.answer.Records)
	renamed := map[string]string{}
	for _, record := range reply.Answer {
		header := record.Header()
		if header.Rrtype != w.qtype || header.Rrtype == dns.TypeCNAME || !strings.EqualFold(header.Name, last) {
			continue
		}
		if srv, isSRV := record.(*dns.SRV); isSRV {
			hostTarget := strings.ToLower(srv.Target)
			if srv.Target = q.rename(hostTarget, last); srv.Target == "" {
				continue
			}
			renamed[hostTarget] = srv.Target
		}
		header.Name, header.Ttl = w.owner, min(header.Ttl, ttl)
		w.answer.Records = append(w.answer.Records, record)
	}
	for _, record := range reply.Extra {
		header := record.Header()
		if name := renamed[strings.ToLower(header.Name)]; name != "" && (header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA) {
			header.Name = name
			w.answer.Additional = append(w.answer.Additional, record)
		}
	}
	w.answer.Truncated = reply.Truncated

	switch {
	case len(w.answer.Records) > chain:
		w.answer.Outcome = Found
	case last != pending.Next && !within(last, r.hostDomain.svc) && r.Resolve(last, w.qtype).Next == pending.Next:
		// The host's alias leads back to us. Stock hides the failure of that as an empty answer.
		return Answer{Outcome: Loop}
	default:
		w.deny(NoData)
	}
	return w.answer
}

// finishUnknownOnHost ends at a name that the host denies. If that was only perhaps a pod, as
// www.example.com is when example.com is mapped, it gets back the meaning that it had.
func (w *walk) finishUnknownOnHost() {
	rule := w.node.rule
	if rule.FromHostname == "" || rule.wildcard || w.node.subdomain == "" {
		w.denyMapped()
		return
	}
	if wider, subdomain := w.maps.matchAbove(w.node.name, rule.source); wider != nil {
		w.node = mappedNode(w.node.name, w.node.domain, wider, subdomain)
	} else {
		d, labels := w.domains.closest(w.node.name)
		w.node = w.locateUnmapped(w.node.name, d, labels)
	}
	w.answer.Outcome = PassOn
	switch {
	case w.node.kind != outside:
		w.follow()
	case len(w.answer.Records) > 0:
		w.ask(AskNext, w.node.name)
	}
}

// followCNAMEs returns the name that a reply's chain ends at, and the chain's shortest TTL.
func followCNAMEs(records []dns.RR, name string) (last string, ttl uint32, ok bool) {
	ttl = math.MaxUint32
	for range 2 * MaxAliases {
		i := slices.IndexFunc(records, func(record dns.RR) bool {
			_, isCNAME := record.(*dns.CNAME)
			return isCNAME && strings.EqualFold(record.Header().Name, name)
		})
		if i < 0 {
			return name, ttl, true
		}
		cname, _ := records[i].(*dns.CNAME)
		name, ttl = strings.ToLower(cname.Target), min(ttl, cname.Hdr.Ttl)
	}
	return "", 0, false
}

// rename returns what an SRV target on the host is called here, or nothing if it has no name here.
func (q *hostQuestion) rename(target, chainEnd string) string {
	if !within(target, q.walk.hostDomain.svc) {
		return target
	}
	for _, base := range [...][2]string{{q.hostBase, q.base}, {chainEnd, q.walk.node.name}} {
		if pod, ok := cutDomain(target, base[0]); ok && fitsMessage(prefix(pod, base[1])) {
			return prefix(pod, base[1])
		}
	}
	return ""
}
