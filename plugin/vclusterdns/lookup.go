package vclusterdns

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/pkg/upstream"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/hostdns"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// forwardTimeout is how long forward waits for a reply. The server keeps a plugin's error to
// itself, so a failure that took this long is all that shows of a timeout.
const forwardTimeout = 2 * time.Second

var errLoop = errors.New("the question came back to a name that it had passed")

// serveWithLookup answers a question that memory alone does not.
func (h *handler) serveWithLookup(ctx context.Context, w dns.ResponseWriter, r *dns.Msg, lookup *resolve.Lookup) (int, error) {
	var answer resolve.Answer
	var hostErr error
	// Each lookup is for a wider rule than the last, or is the last, so this ends.
	for lookup != nil {
		reply, err := h.lookUp(ctx, request.Request{W: w, Req: r}, lookup)
		if err == nil {
			answer, lookup = lookup.Complete(reply)
			continue
		}
		answer = resolve.Empty(failure(lookup.Via, err))
		if answer.Outcome == resolve.HostFailed {
			hostErr = plugin.Error(h.Name(), fmt.Errorf("host_dns: %q", err.Error()))
		}
		break
	}
	if path := pathOf(ctx); path != nil && answer.Outcome == resolve.Loop {
		path.looped.Store(true)
	}
	rcode, err := h.reply(ctx, w, r, &answer)
	return rcode, errors.Join(err, hostErr)
}

func failure(via resolve.Via, err error) resolve.Outcome {
	switch {
	case errors.Is(err, errLoop):
		return resolve.Loop
	case errors.Is(err, errOverloaded):
		return resolve.Overloaded
	case via == resolve.ViaHostDNS:
		return resolve.HostFailed
	}
	return resolve.TimedOut
}

// lookUp returns a reply that others may share.
func (h *handler) lookUp(ctx context.Context, state request.Request, lookup *resolve.Lookup) (*dns.Msg, error) {
	key := lookupKey{lookupTarget: lookupTarget{tenant: lookup.Tenant, name: lookup.Name, qtype: lookup.Type, via: lookup.Via}}
	if lookup.Via == resolve.ViaHostDNS {
		return h.askHost(key)
	}

	path := &queryPath{parent: pathOf(ctx), target: key.lookupTarget, cnames: len(lookup.CNAMEs())}
	if path.loops() {
		return nil, errLoop
	}
	// Others wait for the reply, so it must not end with this client's connection.
	ask := func() (*dns.Msg, error) {
		reply, err := h.askPlugins(context.WithValue(context.WithoutCancel(ctx), queryPathKey{}, path), state, lookup)
		if path.looped.Load() {
			return nil, errLoop
		}
		return reply, err
	}
	if path.parent != nil {
		return ask() // the first lookup of the path holds its share, and two paths must not wait for each other
	}
	key.size, key.dnssec = replySize(state.W, state.Req), state.Do()
	key.checkingDisabled, key.recursion = state.Req.CheckingDisabled, state.Req.RecursionDesired
	return h.outside.do(key, ask)
}

func (h *handler) askHost(key lookupKey) (*dns.Msg, error) {
	if reply := h.hostDNS.Cached(key.name, key.qtype); reply != nil {
		return reply, nil
	}
	return h.outside.do(key, func() (*dns.Msg, error) {
		reply, err := h.hostDNS.Lookup(key.name, key.qtype)
		if errors.Is(err, hostdns.ErrTimeout) {
			return nil, errTimeout
		}
		return reply, err
	})
}

// askPlugins asks the whole server, or the rest of the chain.
func (h *handler) askPlugins(ctx context.Context, state request.Request, lookup *resolve.Lookup) (*dns.Msg, error) {
	var reply *dns.Msg
	began, rcode := time.Now(), dns.RcodeServerFailure
	if lookup.Via == resolve.ViaServer {
		reply, _ = upstream.New().Lookup(ctx, state, lookup.Name, lookup.Type)
	} else {
		recorder := nonwriter.New(state.W)
		code, _ := plugin.NextOrFailure(h.Name(), h.next, ctx, recorder, state.NewWithQuestion(lookup.Name, lookup.Type).Req)
		if reply = recorder.Msg; !plugin.ClientWrite(code) {
			reply, rcode = nil, code
		}
	}
	if reply == nil {
		reply = &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: rcode}}
	}
	if reply.Rcode == dns.RcodeServerFailure && time.Since(began) >= forwardTimeout {
		return nil, errTimeout
	}
	return reply, nil
}

// queryPath is the lookups that one client's question has led to, the latest first, as it enters
// the server again and again.
type queryPath struct {
	parent *queryPath
	target lookupTarget
	cnames int
	// looped outlives the plugins in between, some of which turn SERVFAIL into an empty answer.
	looped atomic.Bool
}

type queryPathKey struct{}

func pathOf(ctx context.Context) *queryPath {
	path, _ := ctx.Value(queryPathKey{}).(*queryPath)
	return path
}

// loops reports whether the latest lookup repeats an earlier one, or the chain has grown too long.
func (p *queryPath) loops() bool {
	cnames := p.cnames
	for earlier := p.parent; earlier != nil; earlier = earlier.parent {
		if earlier.target == p.target {
			return true
		}
		cnames += max(earlier.cnames, 1)
	}
	// Twice the limit leaves room for the CNAMEs that show_host_names and expose add.
	return cnames > 2*resolve.MaxAliases
}
