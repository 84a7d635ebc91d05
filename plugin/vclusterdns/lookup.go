package vclusterdns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/nonwriter"
	"github.com/coredns/coredns/plugin/pkg/upstream"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/hostdns"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

const (
	// forwardTimeout is how long forward waits for a reply. The server keeps a plugin's error to
	// itself, so a failure that took this long is all that shows of a timeout.
	forwardTimeout = 2 * time.Second
	// keepHostReply bounds the TTL of host_dns.
	keepHostReply = time.Hour
	// keepServerReply spares a busy alias a second pass through the plugins. It is short, since cache
	// has its own rules, and applies only in a block that has cache.
	keepServerReply = time.Second
)

// asker makes the lookups for one question that memory alone does not answer.
type asker struct {
	*handler
	state request.Request
	// wary limits the lookups to targets that answered the last time.
	wary bool
	// hostErr says why host_dns failed, if it did.
	hostErr error
}

func (h *handler) serveWithLookup(ctx context.Context, state request.Request, lookup *resolve.Lookup) (int, error) {
	a := &asker{handler: h, state: state}
	answer := a.complete(ctx, resolve.Answer{}, lookup)
	path := pathOf(ctx)
	if path == nil {
		// Only the client's own question does this. At each level of a path, it would double the work.
		answer = a.orOtherFamily(ctx, answer)
	} else if answer.Outcome == resolve.Loop {
		path.looped.Store(true)
	}
	rcode, err := h.reply(ctx, state, answer)
	if answer.Outcome == resolve.HostFailed && a.hostErr != nil {
		err = errors.Join(err, plugin.Error(h.Name(), fmt.Errorf("host_dns: %q", a.hostErr.Error())))
	}
	return rcode, err
}

// complete makes lookups until there is an answer. The resolver asks for a bounded number.
func (a *asker) complete(ctx context.Context, answer resolve.Answer, lookup *resolve.Lookup) resolve.Answer {
	for lookup != nil {
		reply, err := a.lookUp(ctx, lookup)
		if err == nil {
			answer, lookup = lookup.Complete(reply)
			continue
		}
		if lookup.Via == resolve.ViaHostDNS {
			a.hostErr = err
		}
		answer, lookup = lookup.Fail(failure(lookup.Via, err))
	}
	return answer
}

// orOtherFamily turns a failure for A or AAAA into NOERROR if the name has an address of the other
// family. Some servers fail for the family that a name lacks, and musl then drops both.
func (a *asker) orOtherFamily(ctx context.Context, answer resolve.Answer) resolve.Answer {
	if answer.Rcode == dns.RcodeSuccess || answer.Outcome == resolve.Loop || answer.Outcome == resolve.Overloaded {
		return answer
	}
	question := questionOf(a.state)
	switch question.Type {
	case dns.TypeA:
		question.Type = dns.TypeAAAA
	case dns.TypeAAAA:
		question.Type = dns.TypeA
	default:
		return answer
	}
	// A silent server must not hold each question twice. If it answers for the other family, that
	// is known by now, because a client asks for both at once.
	second := &asker{handler: a.handler, state: a.state}
	second.wary = answer.Outcome == resolve.TimedOut || errors.Is(a.hostErr, errTimeout)
	other, lookup := a.resolver.Load().Resolve(question)
	other = second.complete(ctx, other, lookup)
	if !other.HasAddress() {
		return answer
	}
	return other.ForOtherFamily()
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
func (a *asker) lookUp(ctx context.Context, lookup *resolve.Lookup) (*dns.Msg, error) {
	key, path := a.keyOf(lookup), pathOf(ctx)
	switch {
	case a.wary && !a.guard.isAnswering(key.lookupTarget):
		return nil, errTimeout
	case lookup.Via == resolve.ViaHostDNS:
		return a.share(key, keepHostReply, func() (*dns.Msg, error) { return a.askHost(key.lookupTarget) })
	case path != nil:
		// The path's first lookup holds its share of the guard, and two paths must not wait for each other.
		return a.askPlugins(ctx, key.lookupTarget, lookup)
	}
	var keep time.Duration
	if a.hasCache {
		keep = keepServerReply
	}
	return a.share(key, keep, func() (*dns.Msg, error) { return a.askPlugins(ctx, key.lookupTarget, lookup) })
}

func (a *asker) keyOf(lookup *resolve.Lookup) lookupKey {
	key := lookupKey{lookupTarget: lookupTarget{tenant: lookup.Tenant, name: lookup.Name, qtype: lookup.Type, via: lookup.Via}}
	if lookup.Via == resolve.ViaHostDNS {
		return key
	}
	if a.perClient {
		key.client = a.state.IP()
	}
	key.size, key.dnssec = uint16(a.state.Size()), a.state.Do()
	key.checkingDisabled, key.recursion = a.state.Req.CheckingDisabled, a.state.Req.RecursionDesired
	return key
}

// share returns the reply to an identical lookup that has ended lately or is running, or else asks.
func (a *asker) share(key lookupKey, keep time.Duration, ask func() (*dns.Msg, error)) (*dns.Msg, error) {
	if reply := a.replies.get(key); reply != nil {
		return reply, nil
	}
	return a.guard.do(key, func() (*dns.Msg, error) {
		reply, err := ask()
		if err == nil {
			a.replies.put(key, reply, keep)
		}
		return reply, err
	})
}

func (a *asker) askHost(target lookupTarget) (*dns.Msg, error) {
	reply, err := a.hostDNS.Lookup(target.name, target.qtype)
	if errors.Is(err, hostdns.ErrTimeout) {
		return nil, errTimeout
	}
	return reply, err
}

// askPlugins asks the whole server, or the next plugins.
func (a *asker) askPlugins(ctx context.Context, target lookupTarget, lookup *resolve.Lookup) (*dns.Msg, error) {
	path, err := pathOf(ctx).extend(target, len(lookup.CNAMEs()))
	if err != nil {
		return nil, err
	}
	// Others wait for the reply, so it must not end with this client's connection.
	ctx = withPath(context.WithoutCancel(ctx), path)
	began := time.Now()
	var reply *dns.Msg
	if target.via == resolve.ViaServer {
		reply, _ = upstream.New().Lookup(ctx, a.state, target.name, target.qtype)
	} else {
		reply = a.askNextPlugins(ctx, target)
	}
	if reply == nil {
		reply = &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeServerFailure}}
	}
	switch {
	case path.looped.Load():
		return nil, errLoop
	case reply.Rcode == dns.RcodeServerFailure && time.Since(began) >= forwardTimeout:
		return nil, errTimeout
	}
	return reply, nil
}

func (a *asker) askNextPlugins(ctx context.Context, target lookupTarget) *dns.Msg {
	recorder := nonwriter.New(a.state.W)
	question := a.state.NewWithQuestion(target.name, target.qtype).Req
	rcode, _ := plugin.NextOrFailure(a.Name(), a.next, ctx, recorder, question)
	if !plugin.ClientWrite(rcode) {
		return &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: rcode}}
	}
	return recorder.Msg
}
