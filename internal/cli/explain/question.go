package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Question is a name as a person types it.
type Question struct {
	name      string
	namespace string
	qtype     uint16
}

var plainName = regexp.MustCompile(`^[a-z0-9_-][a-z0-9_.-]*$`)

// ParseQuestion takes a DNS name, full or short, NAMESPACE/SERVICE, or an address, which stands
// for its PTR question. A single label is a Service in the given virtual namespace, or a twin.
func ParseQuestion(name, namespace, recordType string) (Question, error) {
	q := Question{name: strings.ToLower(name), namespace: namespace, qtype: dns.StringToType[strings.ToUpper(recordType)]}
	if reverse, err := dns.ReverseAddr(name); err == nil {
		q.name, q.qtype = reverse, dns.TypePTR
	}
	if inNamespace, service, _ := strings.Cut(q.name, "/"); kubename.IsLabel(inNamespace) && kubename.IsLabel(service) {
		q.name = service + "." + inNamespace + ".svc"
	}
	_, isName := dns.IsDomainName(q.name)
	switch {
	case !isName || !plainName.MatchString(q.name):
		return q, fmt.Errorf("NAME wants a DNS name, NAMESPACE/SERVICE or an address, got %q", name)
	case !kubename.IsLabel(namespace):
		return q, fmt.Errorf("--namespace wants a namespace, got %q", namespace)
	case !slices.Contains([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeCNAME, dns.TypePTR}, q.qtype):
		return q, fmt.Errorf("--type wants A, AAAA, SRV, CNAME or PTR, got %q", recordType)
	}
	return q, nil
}

// Exists reports whether the question is about something that exists.
func (q Question) Exists(s *snapshot.Snapshot) bool { return exists(s, q.qualify(s)) }

// qualify completes a short name as a pod's search path would, and also tries it as a twin's name.
func (q Question) qualify(s *snapshot.Snapshot) string {
	if dns.IsFqdn(q.name) {
		return q.name
	}
	asWritten := q.name + "."
	searchPath := func(namespace, domain string) []string {
		return []string{asWritten + namespace + ".svc." + domain, asWritten + "svc." + domain, asWritten + domain}
	}
	virtual, host := searchPath(q.namespace, s.VirtualSettings().Domain()), searchPath(s.VCluster.Namespace, s.Host.Settings.Domain())
	for _, name := range slices.Concat([]string{asWritten}, virtual, host) {
		if exists(s, name) {
			return name
		}
	}
	// Nothing has this name, so guess from its form which answer is the useful one.
	labels := strings.Split(q.name, ".")
	last := labels[len(labels)-1]
	switch {
	case len(labels) == 1:
		return virtual[0]
	case last == "svc":
		return virtual[2]
	case len(labels) <= 3 && (s.Host.Namespaces[last] != nil || s.Inside != nil && s.Inside.Namespaces[last] != nil):
		return virtual[1]
	default:
		return asWritten
	}
}

// exists reports whether a name is that of a Service, a pod or a port, or has a map rule.
func exists(s *snapshot.Snapshot, name string) bool {
	if _, ok := dns.IsDomainName(name); !ok {
		return false
	}
	known := func(side snapshot.Side, name string) bool {
		chain := s.Trace(side, name, dns.TypeA)
		return chain.Outcome != resolve.NoName && (chain.Hops[0].Service != "" || chain.Hops[0].Step.Rule != nil)
	}
	if known(snapshot.Host, name) || s.Inside != nil && known(snapshot.Inside, name) {
		return true
	}
	prefix, virtual, ok := virtualService(s, name)
	return ok && whyNotTranslated(s, virtual) == "" && known(snapshot.Host, prefix+s.TranslatedName(virtual))
}
