package vclusterdns

import (
	"fmt"
	"testing"
	"time"

	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func TestHowLongAReplyIsKept(t *testing.T) {
	address := []dns.RR{test.A("a.example. 30 A 192.0.2.1")}
	for name, c := range map[string]struct {
		reply         *dns.Msg
		longest, want time.Duration
	}{
		"for its TTL":            {&dns.Msg{Answer: address}, time.Hour, 30 * time.Second},
		"whatever EDNS has":      {(&dns.Msg{Answer: address}).SetEdns0(1232, false), time.Hour, 30 * time.Second},
		"no longer than allowed": {&dns.Msg{Answer: address}, time.Second, time.Second},
		"a denial, by its SOA":   {&dns.Msg{Ns: []dns.RR{test.SOA(". 300 SOA . . 1 1 1 1 20")}}, time.Hour, 20 * time.Second},
		"not without records":    {&dns.Msg{}, time.Hour, 0},
		"not a truncated one":    {&dns.Msg{MsgHdr: dns.MsgHdr{Truncated: true}, Answer: address}, time.Hour, 0},
		"not a failure":          {&dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeServerFailure}, Answer: address}, time.Hour, 0},
	} {
		bubble.Test(t, func(t *testing.T) {
			replies, began := newReplyCache(replyCacheBytes), time.Now()
			replies.put(lookupKey{}, c.reply, c.longest)
			for reply := replies.get(lookupKey{}); reply != nil; reply = replies.get(lookupKey{}) {
				if left := 30 - uint32(time.Since(began).Seconds()); len(reply.Answer) > 0 && reply.Answer[0].Header().Ttl != left {
					t.Errorf("%s: with %d s left, got %v", name, left, reply.Answer)
				}
				time.Sleep(time.Second / 2)
			}
			if kept := time.Since(began); kept != c.want {
				t.Errorf("%s: kept for %v, want %v", name, kept, c.want)
			}
		})
	}
}

func TestRepliesKeepToTheirBudget(t *testing.T) {
	const budget = 10_000
	replies := newReplyCache(budget)
	var last lookupKey
	for i := range 1000 {
		last.name = fmt.Sprint(i, ".example.")
		replies.put(last, &dns.Msg{Answer: []dns.RR{test.A(last.name + " 30 A 192.0.2.1")}}, time.Hour)
	}
	if replies.replies.Len() > budget/replyBytes || replies.get(last) == nil {
		t.Errorf("%d replies are kept, and the newest is %v", replies.replies.Len(), replies.get(last))
	}
}
