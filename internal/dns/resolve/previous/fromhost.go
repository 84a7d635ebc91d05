package previous

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func (w *walk) askHost() *Lookup {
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
		return w.endAtAbsentName()
	}
	l := w.ask(ViaHostDNS, name)
	l.hostBase, l.base = w.hostDomain.serviceName("", service), w.node.name
	if subdomain != "" {
		l.base = l.base[len(subdomain)+1:]
	}
	return l
}

// completeFromHost lets no host name go to the client, since it may mean something else inside:
// the host's CNAMEs are followed here, and its records come back under the name that was asked.
func (l *Lookup) completeFromHost(reply *dns.Msg) *Lookup {
	w := &l.walk
	last, ttl, ok := followCNAMEs(reply.Answer, l.Name)
	switch {
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return w.end(HostFailed)
	case !ok:
		return w.end(Loop)
	case reply.Rcode == dns.RcodeNameError:
		return w.resolveUnknownOnHost()
	}

	var records []dns.RR
	for _, record := range reply.Answer {
		if header := record.Header(); header.Rrtype == w.qtype && header.Rrtype != dns.TypeCNAME && strings.EqualFold(header.Name, last) {
			records = append(records, record)
		}
	}
	chain, renamed := len(w.answer.Records), map[string]string{}
	// The reply came for any client, and may be far more than this one can take.
	count, start := min(len(records), w.room(0)), 0
	if mayBeCut(count, w.room(16)) {
		start = rand.IntN(len(records))
	}
	for i := range count {
		record := dns.Copy(records[(start+i)%len(records)])
		if srv, isSRV := record.(*dns.SRV); isSRV {
			hostTarget := strings.ToLower(srv.Target)
			if srv.Target = l.rename(hostTarget, last); srv.Target == "" {
				continue
			}
			renamed[hostTarget] = srv.Target
		}
		record.Header().Name, record.Header().Ttl = w.owner, min(record.Header().Ttl, ttl)
		w.answer.Records = append(w.answer.Records, record)
	}
	for _, record := range reply.Extra {
		header := record.Header()
		if name := renamed[strings.ToLower(header.Name)]; name != "" && (header.Rrtype == dns.TypeA || header.Rrtype == dns.TypeAAAA) {
			record = dns.Copy(record)
			record.Header().Name = name
			w.answer.Additional = append(w.answer.Additional, record)
		}
	}
	w.answer.Truncated = reply.Truncated || count < len(records)

	if len(w.answer.Records) > chain {
		return w.end(Found)
	}
	if last != l.Name && !within(last, w.hostDomain.svc) {
		// Where the host's alias leads back to us, stock hides the failure as an empty answer.
		if _, again := w.Resolve(Question{Name: last, Type: w.qtype}); again != nil && again.Name == l.Name {
			return w.end(Loop)
		}
	}
	return w.end(NoData)
}

// resolveUnknownOnHost ends at a name that the host denies. If that was only perhaps a pod, as
// www.example.com is when example.com is mapped, it gets back the meaning that it had.
func (w *walk) resolveUnknownOnHost() *Lookup {
	n := &w.node
	if n.rule.FromHostname == "" || n.rule.wildcard || n.subdomain == "" {
		return w.endAtAbsentName()
	}
	if wider, subdomain := w.maps.matchAbove(n.name, n.rule.source); wider != nil {
		n.setMapped(n.name, n.domain, wider, subdomain)
	} else {
		d, labels := w.domains.closest(n.name)
		w.locateUnmapped(n, n.name, d, labels)
	}
	switch {
	case n.kind != outside:
		return w.resolveNode()
	case len(w.answer.Records) > 0:
		return w.ask(ViaNextPlugins, n.name)
	}
	return w.end(PassOn)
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
func (l *Lookup) rename(target, chainEnd string) string {
	if !within(target, l.walk.hostDomain.svc) {
		return target
	}
	for _, base := range [...][2]string{{l.hostBase, l.base}, {chainEnd, l.walk.node.name}} {
		if pod, ok := cutDomain(target, base[0]); ok && fitsMessage(prefix(pod, base[1])) {
			return prefix(pod, base[1])
		}
	}
	return ""
}
