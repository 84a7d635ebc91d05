package dns_test

import (
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// This file says what getaddrinfo makes of a server's replies, in a pod with ndots:5.
// TestLongRealClientsAreNeverWorseOff holds these rules against the libraries themselves.

const ndots = 5

// replies are a server's to the two questions that a client asks of a name.
type replies struct{ a, aaaa *dns.Msg }

// addresses returns all that are in the replies, whoever owns them, sorted.
func (r replies) addresses() []string {
	var addrs []string
	for _, record := range slices.Concat(r.a.Answer, r.aaaa.Answer) {
		if addr := addressOf(record); addr != "" {
			addrs = append(addrs, addr)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addrs)))
}

func addressOf(record dns.RR) string {
	switch record := record.(type) {
	case *dns.A:
		return record.A.String()
	case *dns.AAAA:
		return record.AAAA.String()
	}
	return ""
}

// clientRule looks a name up as a pod in a namespace does. It returns the addresses that the
// program gets, and the replies that they came from.
type clientRule func(ask func(name string) replies, namespace, name string) ([]string, replies)

var clientRules = map[string]clientRule{"musl": byMusl, "glibc": byGlibc}

func searchPath(namespace string) []string {
	return []string{namespace + ".svc.cluster.local", "svc.cluster.local", "cluster.local"}
}

func searched(namespace, name string) (names []string) {
	if !dns.IsFqdn(name) {
		for _, domain := range searchPath(namespace) {
			names = append(names, name+"."+domain+".")
		}
	}
	return names
}

// byMusl takes addresses only if both replies are NOERROR, and searches on only after an NXDOMAIN.
func byMusl(ask func(string) replies, namespace, name string) ([]string, replies) {
	var names []string
	if strings.Count(name, ".") < ndots {
		names = searched(namespace, name)
	}
	for _, candidate := range append(names, dns.Fqdn(name)) {
		r := ask(candidate)
		failed := func(reply *dns.Msg) bool { return reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError }
		switch {
		case failed(r.a) || failed(r.aaaa):
			return nil, r
		case r.a.Rcode == dns.RcodeSuccess && r.aaaa.Rcode == dns.RcodeSuccess:
			return r.addresses(), r
		}
	}
	return nil, replies{}
}

// byGlibc stops at the first name for which either reply is NOERROR with a record, if only a CNAME.
func byGlibc(ask func(string) replies, namespace, name string) ([]string, replies) {
	names := append(searched(namespace, name), dns.Fqdn(name))
	if strings.Count(name, ".") >= ndots {
		names = append([]string{dns.Fqdn(name)}, searched(namespace, name)...)
	}
	for _, candidate := range names {
		r := ask(candidate)
		answered := func(reply *dns.Msg) bool { return reply.Rcode == dns.RcodeSuccess && len(reply.Answer) > 0 }
		if answered(r.a) || answered(r.aaaa) {
			return slices.Concat(atEndOfChain(r.a), atEndOfChain(r.aaaa)), r
		}
	}
	return nil, replies{}
}

// atEndOfChain reads a reply in order, and takes only the addresses of the latest CNAME's target.
func atEndOfChain(reply *dns.Msg) (addrs []string) {
	if reply.Rcode != dns.RcodeSuccess {
		return nil
	}
	owner := reply.Question[0].Name
	for _, record := range reply.Answer {
		if cname, ok := record.(*dns.CNAME); ok {
			owner = cname.Target
		} else if strings.EqualFold(record.Header().Name, owner) {
			addrs = append(addrs, addressOf(record))
		}
	}
	return addrs
}
