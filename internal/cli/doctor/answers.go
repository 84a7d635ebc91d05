package doctor

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	queryTimeout = 3 * time.Second
	// maxWrongAnswers ends the check of a server that is plainly the wrong one.
	maxWrongAnswers = 20
)

// checkAnswers compares a server's reply for each of the vCluster's Services with the resolver's,
// and returns how many it compared. It leaves out the names that end outside, whose answers only an
// upstream knows.
func (e *exam) checkAnswers(ctx context.Context, side snapshot.Side, server netip.AddrPort) (compared int) {
	object, client := Object{Side: side, Kind: "DNS server", Name: server.String()}, dnsClient{server: server}
	wrong := 0
	for _, name := range e.namesOn(side) {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			chain := e.Trace(side, name, qtype)
			if chain.Rcode == "" {
				break
			}
			reply, err := client.ask(ctx, name, qtype)
			if err != nil {
				e.report(Error, DNSUnreachable, object, "It gives no reply about %s over UDP or TCP: %v.", name, err).
					fix("Check the address and its pods. From outside the cluster, use kubectl port-forward and give the local address.")
				return compared
			}
			compared++
			got := summary(dns.RcodeToString[reply.Rcode], snapshot.RecordData(reply.Answer, qtype))
			want := summary(chain.Rcode, chain.Records)
			if got != want {
				e.report(Error, WrongAnswer, object, "For %s %s it says %s; the right answer is %s.",
					name, dns.TypeToString[qtype], got, want).
					fix("%s", e.answerRemedy(chain))
				wrong++
				break
			}
		}
		if wrong == maxWrongAnswers {
			e.report(Warning, NotChecked, object, "After %d wrong answers, no more names were asked.", wrong).
				fix("Mend those, and run doctor again.")
			break
		}
	}
	return compared
}

func (e *exam) answerRemedy(want snapshot.Chain) string {
	switch {
	case !e.Settings()[want.Side].Installed:
		return "Install vclusterdns on this side; if it runs there, name its Corefile with --corefile or --host-corefile."
	case want.Last().Side != want.Side:
		return "This answer comes from the host. " +
			"Check that host_dns, or forward, in the vCluster's Corefile has the address of the host's DNS."
	default:
		return "Check that it runs the vclusterdns image and Corefile, and read its log. If the Service has just changed, run doctor again."
	}
}

// namesOn returns every name by which a side knows a Service of the vCluster.
func (e *exam) namesOn(side snapshot.Side) []string {
	var inside, host []string
	for _, service := range e.Inside.Services {
		ref := kubename.Of(service)
		inside = append(inside, e.Inside.Settings.Name(ref))
		if !e.Mode.HasTwins() || ref != vcluster.APIService() && e.Twin(ref) == nil {
			continue
		}
		host = append(host, e.TranslatedName(ref))
		if e.Host.Settings.Config.Expose[ref.Namespace] == e.VCluster {
			host = append(host, e.Host.Settings.Name(ref))
		}
		// A twin that keeps its name, under namespace syncing, is not known by that name inside.
		if e.Inside.Settings.Installed && e.HostService(ref) == e.VCluster.HostService(ref) {
			inside = append(inside, e.TranslatedName(ref))
		}
	}
	names := host
	if side == snapshot.Inside {
		names = slices.Concat(inside, e.mappedNames())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// mappedNames returns the source of each map rule; for a namespace, one Service stands for all.
func (e *exam) mappedNames() []string {
	var names []string
	for _, rule := range e.Inside.Settings.Config.Maps {
		switch {
		case rule.FromNamespace != "":
			at := slices.IndexFunc(e.Host.Services, func(s *corev1.Service) bool { return s.Namespace == rule.ToHostNamespace })
			if at >= 0 {
				names = append(names, e.Inside.Settings.Name(kubename.Ref{Namespace: rule.FromNamespace, Name: e.Host.Services[at].Name}))
			}
		case rule.FromHostname == "":
			names = append(names, e.Inside.Settings.Name(rule.FromService))
		case !strings.HasPrefix(rule.FromHostname, "*."):
			names = append(names, rule.FromHostname)
		}
	}
	return names
}

func summary(rcode string, addresses []string) string {
	if len(addresses) == 0 {
		return rcode + " with no address"
	}
	return strings.Join(addresses, ", ")
}

// dnsClient asks over UDP, as pods do, and stays with TCP once UDP has failed: kubectl
// port-forward carries only TCP.
type dnsClient struct {
	server  netip.AddrPort
	tcpOnly bool
}

func (c *dnsClient) ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	question := new(dns.Msg).SetQuestion(name, qtype)
	if !c.tcpOnly {
		reply, _, err := (&dns.Client{Timeout: queryTimeout}).ExchangeContext(ctx, question, c.server.String())
		if err == nil && !reply.Truncated {
			return reply, nil
		}
		c.tcpOnly = err != nil
	}
	reply, _, err := (&dns.Client{Net: "tcp", Timeout: queryTimeout}).ExchangeContext(ctx, question, c.server.String())
	return reply, err
}
