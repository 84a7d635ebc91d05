package vclusterdns

import (
	"context"
	"fmt"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// handler is the plugin in one listener's chain.
type handler struct {
	*block
	next plugin.Handler
}

// Name implements plugin.Handler.
func (*handler) Name() string { return config.Name }

// Ready implements ready.Readiness. An overlay is always ready: until it has synced it passes
// everything on, and it must not take a working kubernetes plugin out of service.
func (h *handler) Ready() bool { return h.options().Overlay || h.hasAnswers() }

// CacheBypassZones implements cache.ZoneBypasser, so that a change shows at once.
func (h *handler) CacheBypassZones() []string { return h.options().UncachedZones() }

// ServeDNS implements plugin.Handler.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	question := &r.Question[0]
	answer, lookup := h.currentResolver().Resolve(resolve.Question{Name: question.Name, Type: question.Qtype, Size: replySize(w, r)})
	switch {
	case answer.Outcome != resolve.PassOn && (question.Qclass != dns.ClassINET || r.Opcode != dns.OpcodeQuery):
		answer = resolve.Empty(resolve.Refused)
	case lookup != nil:
		return h.serveWithLookup(ctx, w, r, lookup)
	}
	return h.reply(ctx, w, r, &answer)
}

// replySize is the most bytes that the client takes.
func replySize(w dns.ResponseWriter, r *dns.Msg) uint16 {
	state := request.Request{W: w, Req: r}
	return uint16(state.Size())
}

func (h *handler) reply(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, answer *resolve.Answer) (int, error) {
	h.answers[answer.Outcome].Inc()
	if answer.Outcome == resolve.PassOn {
		return plugin.NextOrFailure(h.Name(), h.next, ctx, w, r)
	}
	// The success code tells the server that the reply has been written.
	return dns.RcodeSuccess, w.WriteMsg(newReply(r, answer))
}

func newReply(r *dns.Msg, answer *resolve.Answer) *dns.Msg {
	// This is SetRcode, with one allocation for the message and its question.
	reply := &struct {
		dns.Msg
		question [1]dns.Question
	}{question: [1]dns.Question{r.Question[0]}}
	m := &reply.Msg
	m.Id, m.Response, m.Opcode, m.Rcode = r.Id, true, r.Opcode, answer.Rcode
	m.RecursionDesired, m.CheckingDisabled = r.RecursionDesired, r.CheckingDisabled
	m.Authoritative, m.Truncated = m.Rcode == dns.RcodeSuccess || m.Rcode == dns.RcodeNameError, answer.Truncated
	m.Question, m.Answer, m.Ns, m.Extra = reply.question[:], answer.Records, answer.Authority, answer.Additional
	if !m.Authoritative {
		explainFailure(m, r, answer.Outcome)
	}
	return m
}

// explainFailure adds an Extended DNS Error, if the client can take one.
func explainFailure(m, r *dns.Msg, outcome resolve.Outcome) {
	var reason *dns.EDNS0_EDE
	switch outcome {
	case resolve.Loop:
		reason = &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeOther, ExtraText: fmt.Sprintf("alias loop, or more than %d aliases", resolve.MaxAliases)}
	case resolve.NotSynced:
		reason = &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeNotReady, ExtraText: "the cluster has not been read yet"}
	case resolve.HostFailed:
		reason = &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeNoReachableAuthority, ExtraText: "the host's DNS failed or was silent"}
	case resolve.TimedOut:
		reason = &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeNoReachableAuthority, ExtraText: "the lookup of the alias's target timed out"}
	case resolve.Overloaded:
		reason = &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeOther, ExtraText: errOverloaded.Error()}
	default:
		return
	}
	if asked := r.IsEdns0(); asked != nil {
		opt := m.SetEdns0(asked.UDPSize(), asked.Do()).IsEdns0()
		opt.Option = append(opt.Option, reason)
	}
}
