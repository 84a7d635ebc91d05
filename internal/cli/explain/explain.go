// Package explain shows how a name resolves inside a vCluster and on its host. The answers come
// from package resolve, as the plugin's do.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Question is a name as a person types it.
type Question struct {
	name      string
	namespace string
	qtype     uint16
}

// ParseQuestion takes a DNS name, full or short, NAMESPACE/SERVICE, or an address, which stands
// for its PTR question. A single label is a Service in the given virtual namespace, or a twin.
func ParseQuestion(name, namespace, recordType string) (Question, error) {
	q := Question{name: strings.ToLower(name), namespace: namespace, qtype: dns.StringToType[strings.ToUpper(recordType)]}
	if reverse, err := dns.ReverseAddr(name); err == nil {
		q.name, q.qtype = reverse, dns.TypePTR
	}
	if inNamespace, service, ok := strings.Cut(q.name, "/"); ok && kubename.IsLabel(inNamespace) && kubename.IsLabel(service) {
		q.name = service + "." + inNamespace + ".svc"
	}
	odd := strings.ContainsFunc(q.name, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && !strings.ContainsRune("-_.", c)
	})
	if _, ok := dns.IsDomainName(q.name); !ok || odd || q.name == "." {
		return Question{}, fmt.Errorf("NAME wants a DNS name, NAMESPACE/SERVICE or an address, got %q", name)
	}
	if !kubename.IsLabel(namespace) {
		return Question{}, fmt.Errorf("--namespace wants a namespace, got %q", namespace)
	}
	if !slices.Contains([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeCNAME, dns.TypePTR}, q.qtype) {
		return Question{}, fmt.Errorf("--type wants A, AAAA, SRV, CNAME or PTR, got %q", recordType)
	}
	return q, nil
}

// Report explains one name.
type Report struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	VCluster string `json:"vcluster"`
	// VirtualName and HostName are set if the name is, or could be, a virtual Service's.
	VirtualName string                     `json:"virtualName,omitempty"`
	HostName    string                     `json:"hostName,omitempty"`
	Settings    map[Side]snapshot.Settings `json:"settings"`
	Chains      []Chain                    `json:"chains"`
	Notes       []string                   `json:"notes,omitempty"`
}

// Broken reports whether any of the chains is.
func (r Report) Broken() bool { return slices.ContainsFunc(r.Chains, Chain.Broken) }

// SettingsOf returns the settings of each side that was read.
func SettingsOf(s *snapshot.Snapshot) map[Side]snapshot.Settings {
	settings := map[Side]snapshot.Settings{}
	if s.Mode != snapshot.Standalone {
		settings[Host] = s.Host.Settings
	}
	if s.Inside != nil {
		settings[Inside] = s.Inside.Settings
	}
	return settings
}

// Explain follows a name on both sides. On the host, a virtual name is asked as its host name.
func Explain(s *snapshot.Snapshot, q Question) Report {
	t := NewTracer(s)
	name := t.qualify(q)
	r := Report{Name: strings.TrimSuffix(name, "."), Type: dns.TypeToString[q.qtype], VCluster: s.VCluster.String(), Settings: SettingsOf(s)}
	if s.Inside != nil {
		r.Chains = append(r.Chains, t.Trace(Inside, name, q.qtype))
	}
	if note := ModeNote(s); note != "" {
		r.Notes = append(r.Notes, note)
	}
	if s.Inside != nil && s.Inside.Settings.Unsure != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("If the vCluster's DNS is the drop-in image under another name, give --drop-in. That cannot be told: %v.", s.Inside.Settings.Unsure))
	}
	if !s.Mode.HasTwins() && s.Inside != nil {
		return r
	}
	t.addHostChains(&r, name, q)
	for _, chain := range r.Chains {
		if note := t.howHostAsks(chain); note != "" {
			r.Notes = append(r.Notes, note)
		}
	}
	return r
}

// ModeNote says what does not work in a vCluster's mode, or returns "".
func ModeNote(s *snapshot.Snapshot) string {
	switch s.Mode {
	case snapshot.NamespaceSyncing:
		return "The vCluster " + s.VCluster.String() + " syncs namespaces, so a Service in a mapped one keeps its name on the host. Such a twin's host name does not answer inside, " +
			"`view twins` does not forward it, and route-webhook and endpoint-sync's toHost and rescue do not serve it."
	case snapshot.PrivateNodes:
		return "This vCluster has no twin and no pod on the host, as with private nodes. It has no host names, so only the inside applies."
	case snapshot.Standalone:
		return "This vCluster is standalone. It has no host, so only the inside applies."
	default:
		return ""
	}
}

// howHostAsks says whether a chain on the host is the one that the host's own CoreDNS gives.
func (t *Tracer) howHostAsks(chain Chain) string {
	first, settings := chain.Hops[0], t.Host.Settings
	if chain.Side != Host || first.Service == "" || !settings.Installed || t.HostDNS.Corefile.Text == "" || settings.IsFrom(t.HostDNS) {
		return ""
	}
	if forward := t.ForwardOf(first.Step.Name); forward != nil {
		return fmt.Sprintf("The host's CoreDNS forwards %s to %s, by %s in %s.", first.Name, forward.To[0].Addr(), forward.Block, forward.File.Name)
	}
	return fmt.Sprintf("The host's CoreDNS does not forward %s, and answers it as stock does. Only a pod that asks the resolver directly is sure to get the answer above.", first.Name)
}

func (t *Tracer) addHostChains(r *Report, name string, q Question) {
	s := t.Snapshot
	asWritten := t.Trace(Host, name, q.qtype)
	prefix, virtual, ok := t.virtualService(name)
	if !ok {
		r.Chains = append(r.Chains, asWritten)
		return
	}

	r.VirtualName = strings.TrimSuffix(prefix+t.virtualSettings().Name(virtual), ".")
	hostName := prefix + s.Host.Settings.Name(s.HostService(virtual))
	if why := t.whyNoHostName(virtual); why != "" {
		r.Notes = append(r.Notes, fmt.Sprintf("%s has no host name: %s.", virtual, why))
	} else {
		r.HostName = strings.TrimSuffix(hostName, ".")
		r.Chains = append(r.Chains, t.Trace(Host, hostName, q.qtype))
		if s.Inside != nil && s.Inside.Index.Service(virtual) != nil && s.Host.Index.Service(s.HostService(virtual)) == nil {
			r.Notes = append(r.Notes, fmt.Sprintf("vCluster has not made a twin of %s. `vclusterdns doctor` looks for the cause.", virtual))
		}
	}
	switch {
	case hostName == name:
		if r.HostName == "" {
			r.Chains = append(r.Chains, asWritten)
		}
	case asWritten.Hops[0].Service != "" || len(r.Chains) == 0:
		r.Chains = append(r.Chains, asWritten)
	case r.HostName != "" && !r.Broken():
		r.Notes = append(r.Notes, "On the host only the host name answers. The virtual name would need `expose` there.")
	}
}

// virtualSettings are the vCluster's, or the defaults if it was not read.
func (t *Tracer) virtualSettings() snapshot.Settings {
	if t.Inside != nil {
		return t.Inside.Settings
	}
	return snapshot.Settings{Config: resolve.Config{Zones: append([]string{resolve.DefaultDomain}, t.Host.Settings.Config.VirtualDomains...)}}
}

// qualify completes a short name as a pod's search path would, and also tries it as a twin's name.
func (t *Tracer) qualify(q Question) string {
	if dns.IsFqdn(q.name) {
		return q.name
	}
	virtual, host := t.virtualSettings().Domain(), t.Host.Settings.Domain()
	var candidates []string
	for _, suffix := range []string{"", q.namespace + ".svc." + virtual, "svc." + virtual, virtual, t.VCluster.Namespace + ".svc." + host, "svc." + host, host} {
		candidates = append(candidates, q.name+"."+suffix)
	}
	if at := slices.IndexFunc(candidates, t.exists); at >= 0 {
		return candidates[at]
	}
	// Nothing has this name, so guess from its form which answer is the useful one.
	labels := strings.Split(q.name, ".")
	switch last := labels[len(labels)-1]; {
	case len(labels) == 1:
		return candidates[1]
	case last == "svc":
		return candidates[3]
	case len(labels) <= 3 && (t.Host.Namespaces[last] != nil || t.Inside != nil && t.Inside.Namespaces[last] != nil):
		return candidates[2]
	default:
		return candidates[0]
	}
}

// Exists reports whether a question is about something that exists.
func Exists(s *snapshot.Snapshot, q Question) bool {
	t := NewTracer(s)
	return t.exists(t.qualify(q))
}

// exists reports whether a name is that of a Service, a pod or a port, or has a map rule.
func (t *Tracer) exists(name string) bool {
	if _, ok := dns.IsDomainName(name); !ok {
		return false
	}
	known := func(side Side, name string) bool {
		chain := t.Trace(side, name, dns.TypeA)
		return chain.Outcome != resolve.NoName && (chain.Hops[0].Service != "" || chain.Hops[0].Step.Rule != nil)
	}
	if known(Host, name) || t.Inside != nil && known(Inside, name) {
		return true
	}
	prefix, virtual, ok := t.virtualService(name)
	return ok && t.whyNoHostName(virtual) == "" && known(Host, prefix+t.Host.Settings.Name(t.HostService(virtual)))
}

// virtualService returns the virtual Service that a name is of, whether as a virtual name or as
// a host name, and the labels before it. The Service need not exist.
func (t *Tracer) virtualService(name string) (prefix string, virtual kubename.Ref, ok bool) {
	prefix, virtual, ok = splitServiceName(name, t.virtualSettings().Config.Zones)
	if ok && (t.Inside != nil && t.Inside.Index.Service(virtual) != nil || t.Host.Index.Twin(vcluster.Origin{VCluster: t.VCluster, Virtual: virtual}) != nil) {
		return prefix, virtual, true
	}
	hostPrefix, host, isHostName := splitServiceName(name, []string{t.Host.Settings.Domain()})
	if !isHostName {
		return prefix, virtual, ok
	}
	// A hashed name cannot be translated back, so it is looked up.
	switch service := t.Host.Index.Service(host); {
	case host == kubename.Ref(t.VCluster):
		return hostPrefix, vcluster.APIService(), true
	case service != nil && service.Origin != nil && service.Origin.VCluster == t.VCluster:
		return hostPrefix, service.Origin.Virtual, true
	case service != nil:
		return prefix, virtual, ok && virtual == vcluster.APIService()
	case host.Namespace != t.VCluster.Namespace:
		return prefix, virtual, ok
	case t.Inside != nil && t.Inside.Index.ByHostLabel(host.Name) != nil:
		return hostPrefix, t.Inside.Index.ByHostLabel(host.Name).Ref, true
	default:
		return "", kubename.Ref{}, false
	}
}

// splitServiceName reads [PREFIX.]SERVICE.NAMESPACE.svc.DOMAIN. PREFIX keeps its final dot.
func splitServiceName(name string, domains []string) (prefix string, service kubename.Ref, ok bool) {
	for _, domain := range domains {
		before, found := strings.CutSuffix(name, ".svc."+domain)
		if labels := strings.Split(before, "."); found && len(labels) >= 2 {
			service = kubename.Ref{Name: labels[len(labels)-2], Namespace: labels[len(labels)-1]}
			return strings.TrimSuffix(before, service.Name+"."+service.Namespace), service, true
		}
	}
	return "", kubename.Ref{}, false
}

func (t *Tracer) whyNoHostName(virtual kubename.Ref) string {
	if t.Inside != nil {
		service := t.Inside.Index.Service(virtual)
		if service != nil && service.HostLabel == "" && t.Host.Index.Twin(vcluster.Origin{VCluster: t.VCluster, Virtual: virtual}) == nil {
			return "vCluster does not sync it, as it does not sync replicas"
		}
		if service == nil && t.Trace(Inside, t.Inside.Settings.Name(virtual), dns.TypeA).Hops[0].Step.Rule != nil {
			return "it is only a map rule inside"
		}
	}
	switch holder := t.Host.Index.Service(t.VCluster.HostService(virtual)); {
	case holder == nil || virtual == vcluster.APIService():
		return ""
	case holder.Origin == nil:
		return fmt.Sprintf("the host's own Service %s holds the name that it translates to", holder.Ref)
	case holder.Origin.Virtual != virtual:
		return fmt.Sprintf("it translates to %s, which is the twin of %s", holder.Ref, holder.Origin.Virtual)
	default:
		return ""
	}
}
