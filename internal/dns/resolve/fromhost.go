package resolve

import (
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// hostQuestion is a mapped name, as the host's DNS is asked for it.
type hostQuestion struct {
	query
	chain chain
	// name is what is asked. It is hostService, or a pod or a port under it.
	name, hostService string
	// service is what hostService is called inside the vCluster.
	service string
}

// askHost asks host_dns about the end of a chain, which a rule maps to a Service of the host.
func (q query) askHost(c chain) (Answer, *Lookup) {
	end := c.end()
	service, subdomain := end.Rule.ToHostService, end.subdomain
	switch {
	case end.Rule.ToHostNamespace != "":
		service.Namespace = end.Rule.ToHostNamespace
		subdomain, service.Name = cutLast(subdomain)
	case end.Rule.isWildcard():
		subdomain = srvLabels(subdomain)
	}
	h := hostQuestion{
		query: q, chain: c,
		name: q.hostDomain.serviceName(subdomain, service), hostService: q.hostDomain.serviceName("", service),
		service: strings.TrimPrefix(end.Name, subdomain+"."),
	}
	if countLabels(subdomain) > 2 || !kubename.IsLabel(service.Name) || !fitsMessage(h.name) {
		return q.deny(c)
	}
	return Answer{}, q.lookup(c, ViaHostDNS, h.name, h.complete)
}

// complete lets none of the host's names reach the client, since they may mean something else
// inside. It follows the host's CNAMEs, and gives the records under the name that was asked.
func (h hostQuestion) complete(reply *dns.Msg) (Answer, *Lookup) {
	last, ttl, ok := followCNAMEs(reply.Answer, h.name)
	switch {
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return Empty(HostFailed), nil
	case !ok:
		return Empty(Loop), nil
	case reply.Rcode == dns.RcodeNameError:
		return h.unknownOnHost(h.chain)
	}
	answer := h.renamedRecords(reply, last, ttl)
	if answer.Outcome == NoData && h.leadsBack(last) {
		return Empty(Loop), nil
	}
	return h.afterCNAMEs(h.chain, answer), nil
}

// leadsBack reports whether the host's alias leads to the same question again. Stock on the host
// hides that failure as an empty answer.
func (h hostQuestion) leadsBack(target string) bool {
	if within(target, h.hostDomain.svc) {
		return false
	}
	_, again := h.Resolve(Question{Name: target, Type: h.Type})
	return again != nil && again.Name == h.name
}

// renamedRecords returns what a reply has for the name at the end of its CNAMEs, under our names.
func (h hostQuestion) renamedRecords(reply *dns.Msg, last string, ttl uint32) Answer {
	all := slices.DeleteFunc(slices.Clone(reply.Answer), func(record dns.RR) bool {
		return record.Header().Rrtype != h.Type || h.Type == dns.TypeCNAME || !isOwnedBy(record, last)
	})
	// The reply came for any client, and may be far more than this one can take.
	count, start := min(len(all), h.room(0)), 0
	if mayBeCut(count, h.room(net.IPv6len)) {
		start = rand.IntN(len(all))
	}
	var records []dns.RR
	owner := h.atEndOf(h.chain).Name
	targets := map[string]string{}
	for i := range count {
		record := dns.Copy(all[(start+i)%len(all)])
		record.Header().Name, record.Header().Ttl = owner, min(record.Header().Ttl, ttl)
		if srv, ok := record.(*dns.SRV); ok {
			onHost := strings.ToLower(srv.Target)
			srv.Target = h.rename(onHost, last)
			targets[onHost] = srv.Target
			if srv.Target == "" {
				continue
			}
		}
		records = append(records, record)
	}
	answer := found(records...)
	answer.Additional = renamedGlue(reply.Extra, targets)
	answer.Truncated = reply.Truncated || count < len(all)
	return answer
}

// rename returns what an SRV target on the host is called here, or nothing if it has no name here.
func (h hostQuestion) rename(target, last string) string {
	if !within(target, h.hostDomain.svc) {
		return target
	}
	for _, names := range []struct{ onHost, here string }{{h.hostService, h.service}, {last, h.chain.end().Name}} {
		if pod, ok := cutDomain(target, names.onHost); ok && fitsMessage(prefix(pod, names.here)) {
			return prefix(pod, names.here)
		}
	}
	return ""
}

func renamedGlue(extra []dns.RR, names map[string]string) []dns.RR {
	var glue []dns.RR
	for _, record := range extra {
		name := names[strings.ToLower(record.Header().Name)]
		if name != "" && isAddressRecord(record) {
			record = dns.Copy(record)
			record.Header().Name = name
			glue = append(glue, record)
		}
	}
	return glue
}

// unknownOnHost answers for a mapped name that the host denies. If that name was only perhaps a
// pod, as www.example.com is when example.com is mapped, it gets back the meaning that it had.
func (q query) unknownOnHost(c chain) (Answer, *Lookup) {
	end := c.end()
	if end.Rule.FromHostname == "" || end.Rule.isWildcard() || end.subdomain == "" {
		return q.deny(c)
	}
	step := q.locateUnmapped(end.Name)
	if wider, subdomain := q.maps.matchAbove(end.Name, end.Rule.FromHostname); wider != nil {
		step = q.mappedStep(end.Name, wider, subdomain)
	}
	switch {
	case step.kind != outside:
		return q.answer(q.follow(c.endingAt(step)))
	case c.isDirect():
		return Empty(PassOn), nil
	}
	return Answer{}, q.relay(c.endingAt(step), ViaNextPlugins)
}

// followCNAMEs returns the name that a reply's chain ends at, and the chain's shortest TTL.
func followCNAMEs(records []dns.RR, name string) (last string, ttl uint32, ok bool) {
	ttl = math.MaxUint32
	for range 2 * MaxAliases {
		i := slices.IndexFunc(records, func(record dns.RR) bool {
			_, isCNAME := record.(*dns.CNAME)
			return isCNAME && isOwnedBy(record, name)
		})
		if i < 0 {
			return name, ttl, true
		}
		cname, _ := records[i].(*dns.CNAME)
		name, ttl = strings.ToLower(cname.Target), min(ttl, cname.Hdr.Ttl)
	}
	return "", 0, false
}
