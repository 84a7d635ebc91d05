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

// Ready implements ready.Readiness. An overlay need not have synced: until then it passes
// everything on, and it must not take a working kubernetes plugin out of service.
func (h *handler) Ready() bool { return !h.awaitsOptions && (h.options().Overlay || h.hasAnswers()) }

// CacheBypassZones implements cache.ZoneBypasser, so that a change shows at once.
func (h *handler) CacheBypassZones() []string { return h.options().UncachedZones() }

// ServeDNS implements plugin.Handler.
func (h *handler) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	state := request.Request{W: w, Req: r}
	answer, lookup := h.resolver.Load().Resolve(questionOf(state))
	isQuery := r.Opcode == dns.OpcodeQuery && state.QClass() == dns.ClassINET
	switch {
	case answer.Outcome != resolve.PassOn && !isQuery:
		return h.reply(ctx, state, resolve.Empty(resolve.Refused))
	case lookup != nil:
		return h.serveWithLookup(ctx, state, lookup)
	}
	return h.reply(ctx, state, answer)
}

func questionOf(state request.Request) resolve.Question {
	return resolve.Question{Name: state.Req.Question[0].Name, Type: state.QType(), Size: uint16(state.Size())}
}

func (h *handler) reply(ctx context.Context, state request.Request, answer resolve.Answer) (int, error) {
	// The denial of our own lookup is not counted, since the client's question counts as dangling.
	if answer.Outcome != resolve.NoName || pathOf(ctx) == nil {
		h.answers[answer.Outcome].Inc()
	}
	if answer.Outcome == resolve.PassOn {
		return plugin.NextOrFailure(h.Name(), h.next, ctx, state.W, state.Req)
	}
	m := new(dns.Msg).SetRcode(state.Req, answer.Rcode)
	m.Authoritative = answer.Rcode == dns.RcodeSuccess || answer.Rcode == dns.RcodeNameError
	m.Truncated = answer.Truncated
	m.Answer, m.Ns, m.Extra = answer.Records, answer.Authority, answer.Additional
	if !m.Authoritative {
		explainFailure(m, state.Req, answer.Outcome)
	}
	// The success code tells the server that the reply has been written.
	return dns.RcodeSuccess, state.W.WriteMsg(m)
}

// explainFailure adds an Extended DNS Error, if the client can take one.
func explainFailure(m, r *dns.Msg, outcome resolve.Outcome) {
	code, text := extendedError(outcome)
	asked := r.IsEdns0()
	if text == "" || asked == nil {
		return
	}
	opt := m.SetEdns0(asked.UDPSize(), asked.Do()).IsEdns0()
	opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: code, ExtraText: text})
}

func extendedError(outcome resolve.Outcome) (code uint16, text string) {
	switch outcome {
	case resolve.Loop:
		return dns.ExtendedErrorCodeOther, fmt.Sprintf("alias loop, or more than %d aliases", resolve.MaxAliases)
	case resolve.NotSynced:
		return dns.ExtendedErrorCodeNotReady, "the cluster has not been read yet"
	case resolve.HostFailed:
		return dns.ExtendedErrorCodeNoReachableAuthority, "the host's DNS failed or was silent"
	case resolve.TimedOut:
		return dns.ExtendedErrorCodeNoReachableAuthority, "the lookup of the alias's target timed out"
	case resolve.Overloaded:
		return dns.ExtendedErrorCodeOther, errOverloaded.Error()
	}
	return 0, ""
}
