// Package explain shows how a name resolves inside a vCluster and on its host, and where a route leads.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Report explains one name.
type Report struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	VCluster string `json:"vcluster"`
	// VirtualName and TranslatedName are set if the name is, or could be, a virtual Service's.
	VirtualName    string                              `json:"virtualName,omitempty"`
	TranslatedName string                              `json:"hostName,omitempty"`
	Settings       map[snapshot.Side]snapshot.Settings `json:"settings"`
	Chains         []snapshot.Chain                    `json:"chains"`
	Notes          []string                            `json:"notes,omitempty"`
}

// Broken reports whether any of the chains is.
func (r Report) Broken() bool { return slices.ContainsFunc(r.Chains, snapshot.Chain.Broken) }

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Explain follows a name on both sides. On the host, a virtual name is asked as its translated name.
func Explain(s *snapshot.Snapshot, q Question) Report {
	name := q.qualify(s)
	r := Report{
		Name:     strings.TrimSuffix(name, "."),
		Type:     dns.TypeToString[q.qtype],
		VCluster: s.VCluster.String(),
		Settings: s.Settings(),
		Notes:    s.Notes(),
	}
	if s.Inside != nil {
		r.Chains = append(r.Chains, s.Trace(snapshot.Inside, name, q.qtype))
		if why := s.Inside.Settings.Unsure; why != nil {
			r.note("If the vCluster's DNS is the drop-in image under another name, give --drop-in. That cannot be told: %v.", why)
		}
	}
	if s.Mode.HasTwins() || s.Inside == nil {
		r.addHostChains(s, name, q.qtype)
		r.noteForwards(s)
	}
	for _, chain := range r.Chains {
		if last := chain.Last(); chain.Outcome == resolve.Found && last.Step.Service != nil && !last.Step.Service.IsAlias() {
			r.Notes = noteUnready(r.Notes, s.Unready(last.Side, last.Step.Service))
		}
	}
	return r
}

// noteUnready says, once, that a Service has nothing to send its traffic to. It may be nil.
func noteUnready(notes []string, service *index.Service) []string {
	if service == nil {
		return notes
	}
	note := "It leads to " + snapshot.VirtualName(service) + ", and nothing is ready there: that Service has no ready endpoints."
	if slices.Contains(notes, note) {
		return notes
	}
	return append(notes, note)
}

func (r *Report) addHostChains(s *snapshot.Snapshot, name string, qtype uint16) {
	asWritten := s.Trace(snapshot.Host, name, qtype)
	prefix, virtual, ok := virtualService(s, name)
	if !ok {
		r.Chains = append(r.Chains, asWritten)
		return
	}
	r.VirtualName = strings.TrimSuffix(prefix+s.VirtualSettings().Name(virtual), ".")
	translated, isOnHost := prefix+s.TranslatedName(virtual), asWritten.Hops[0].Service != ""
	if why := whyNotTranslated(s, virtual); why != "" {
		r.note("%s has no translated name: %s.", virtual, why)
		if translated == name || isOnHost || len(r.Chains) == 0 {
			r.Chains = append(r.Chains, asWritten)
		}
		return
	}
	r.TranslatedName = strings.TrimSuffix(translated, ".")
	r.Chains = append(r.Chains, s.Trace(snapshot.Host, translated, qtype))
	if s.Inside != nil && s.Inside.Service(virtual) != nil && s.Host.Service(s.HostService(virtual)) == nil {
		r.note("vCluster has not made a twin of %s. `vclusterdns doctor` looks for the cause.", virtual)
	}
	switch {
	case translated == name:
	case isOnHost:
		r.Chains = append(r.Chains, asWritten)
	case !r.Broken():
		r.note("On the host only the translated name answers. The virtual name would need `expose` there.")
	}
}

// noteForwards says whether a chain on the host is the one that the host's own CoreDNS gives.
func (r *Report) noteForwards(s *snapshot.Snapshot) {
	if !s.Host.Settings.Installed || s.HostDNS.Corefile.Text == "" || s.Host.Settings.InstalledIn(s.HostDNS) {
		return
	}
	for _, chain := range r.Chains {
		first := chain.Hops[0]
		if chain.Side != snapshot.Host || first.Service == "" {
			continue
		}
		if f := s.ForwardOf(first.Step.Name); f != nil {
			r.note("The host's CoreDNS forwards %s to %s, by %s in %s.", first.Name, f.To[0].Addr(), f.Block, f.File.Name)
		} else {
			r.note("The host's CoreDNS does not forward %s, and answers it as stock does. "+
				"Only a pod that asks the resolver directly is sure to get the answer above.", first.Name)
		}
	}
}

// virtualService returns the virtual Service that a name is of, whether as a virtual name or as
// a translated one, and the labels before it. The Service need not exist.
func virtualService(s *snapshot.Snapshot, name string) (prefix string, virtual kubename.Ref, ok bool) {
	prefix, virtual, ok = snapshot.SplitName(name, s.VirtualSettings().Domains()...)
	exists := ok && (s.Twin(virtual) != nil || s.Inside != nil && s.Inside.Service(virtual) != nil)
	hostPrefix, host, underHostDomain := snapshot.SplitName(name, s.Host.Settings.Domain())
	if exists || !underHostDomain {
		return prefix, virtual, ok
	}
	// A hashed name cannot be translated back, so it is looked up.
	service := s.Host.Index.Service(host)
	switch {
	case host == kubename.Ref(s.VCluster):
		return hostPrefix, vcluster.APIService(), true
	case service != nil && service.Origin != nil && service.Origin.VCluster == s.VCluster:
		return hostPrefix, service.Origin.Virtual, true
	case service != nil:
		return prefix, virtual, ok && virtual == vcluster.APIService()
	case host.Namespace != s.VCluster.Namespace:
		return prefix, virtual, ok
	case s.Inside != nil && s.Inside.Index.ByHostLabel(host.Name) != nil:
		return hostPrefix, s.Inside.Index.ByHostLabel(host.Name).Ref, true
	default:
		return "", kubename.Ref{}, false
	}
}

// whyNotTranslated says why a virtual Service has no translated name, or returns "".
func whyNotTranslated(s *snapshot.Snapshot, virtual kubename.Ref) string {
	if s.Inside != nil {
		service := s.Inside.Index.Service(virtual)
		if s.IsUnsynced(service) {
			return "vCluster does not sync it, as it does not sync replicas"
		}
		if service == nil && s.Trace(snapshot.Inside, s.Inside.Settings.Name(virtual), dns.TypeA).Hops[0].Step.Rule != nil {
			return "it is only a map rule inside"
		}
	}
	holder := s.Host.Index.Service(s.VCluster.HostService(virtual))
	switch {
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
