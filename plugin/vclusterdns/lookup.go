package vclusterdns

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/pkg/upstream"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// serveWithLookup finishes an answer that memory alone does not give.
func (h *handler) serveWithLookup(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, answer resolve.Answer) (int, error) {
	var hostErr error
	// A name that the host denies can fall to a wider rule. Each is wider than the last, so this ends.
	for answer.Outcome == resolve.AskHost {
		var fromHost *dns.Msg
		fromHost, hostErr = h.hostDNS.Lookup(answer.Next, resolve.HostType(r.Question[0].Qtype))
		answer = h.currentResolver().CompleteFromHost(answer, fromHost)
	}
	rcode := answer.Outcome.Rcode()
	if answer.Next != "" {
		rcode = h.completeOutside(ctx, request.Request{W: w, Req: r}, &answer)
	}
	written, err := h.reply(ctx, w, r, &answer, rcode)
	if hostErr != nil {
		err = plugin.Error(h.Name(), fmt.Errorf("host_dns: %q", hostErr.Error()))
	}
	return written, err
}

// queryPath follows one client's question through the server, however often that is entered again.
type queryPath struct {
	cnames atomic.Int64
	// looped outlives the plugins in between, some of which turn SERVFAIL into an empty answer.
	looped atomic.Bool
}

type queryPathKey struct{}

// completeOutside adds what the server, or the rest of the chain, says of the answer's last target.
func (h *handler) completeOutside(ctx context.Context, state request.Request, answer *resolve.Answer) (rcode int) {
	t, entered := ctx.Value(queryPathKey{}).(*queryPath)
	if !entered {
		t = &queryPath{}
		ctx = context.WithValue(ctx, queryPathKey{}, t)
	}

	var reply *dns.Msg
	// Twice the limit leaves room for the CNAMEs that show_host_names and expose add.
	looped := t.cnames.Add(int64(len(answer.Records))) > 2*resolve.MaxAliases
	if !looped {
		target := dns.Question{Name: answer.Next, Qtype: state.QType()}
		stalled := h.outside.run(answer.Tenant, target, func() { reply = h.ask(ctx, state, answer) })
		looped = stalled && !hasType(reply, state.QType())
	}
	if looped || t.looped.Load() || reply != nil && returnsTo(answer.Records, reply.Answer) {
		t.looped.Store(true)
		*answer = resolve.Answer{Outcome: resolve.Loop}
		return dns.RcodeServerFailure
	}
	if reply == nil {
		return dns.RcodeServerFailure
	}
	answer.Records = appendCopies(answer.Records, reply.Answer)
	answer.Authority, answer.Additional = appendCopies(nil, reply.Ns), appendCopies(nil, reply.Extra)
	answer.Truncated = reply.Truncated
	if reply.Rcode > 0xF {
		return dns.RcodeServerFailure // an extended code is about another server's EDNS, not this reply's
	}
	return reply.Rcode
}

// ask returns nil if nothing replied.
func (h *handler) ask(ctx context.Context, state request.Request, answer *resolve.Answer) *dns.Msg {
	if answer.Outcome == resolve.AskServer {
		reply, _ := upstream.New().Lookup(ctx, state, answer.Next, state.QType())
		return reply
	}
	recorder := nonwriter.New(state.W)
	query := state.NewWithQuestion(answer.Next, state.QType()).Req
	if rcode, _ := plugin.NextOrFailure(h.Name(), h.next, ctx, recorder, query); !plugin.ClientWrite(rcode) {
		return new(dns.Msg).SetRcode(query, rcode)
	}
	return recorder.Msg
}

func hasType(reply *dns.Msg, rrtype uint16) bool {
	return reply != nil && slices.ContainsFunc(reply.Answer, func(record dns.RR) bool { return record.Header().Rrtype == rrtype })
}

// returnsTo reports whether a CNAME among more leads back to a name that chain has already passed.
func returnsTo(chain, more []dns.RR) bool {
	return slices.ContainsFunc(more, func(record dns.RR) bool {
		cname, ok := record.(*dns.CNAME)
		return ok && slices.ContainsFunc(chain, func(passed dns.RR) bool { return strings.EqualFold(passed.Header().Name, cname.Target) })
	})
}

// appendCopies copies because the plugin that made the records may still hold them.
func appendCopies(to, records []dns.RR) []dns.RR {
	for _, record := range records {
		if rrtype := record.Header().Rrtype; rrtype != dns.TypeOPT && rrtype != dns.TypeTSIG {
			to = append(to, dns.Copy(record))
		}
	}
	return to
}
