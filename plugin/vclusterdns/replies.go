package vclusterdns

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/miekg/dns"
)

const (
	replyCacheBytes = 4 << 20
	// A reply takes about this many bytes, and each of its records as many as it has on the wire and recordBytes.
	replyBytes, recordBytes = 512, 128
)

// replyCache keeps the replies to lookups, within a budget of bytes. They are shared, and never changed.
type replyCache struct {
	mu      sync.Mutex
	replies *simplelru.LRU[lookupKey, *keptReply]
	free    int
}

type keptReply struct {
	msg *dns.Msg
	// asOf is when the TTLs of msg were right.
	asOf, expires time.Time
	bytes         int
}

func newReplyCache(bytes int) *replyCache {
	c := &replyCache{free: bytes}
	// NewLRU fails only for a size below one.
	c.replies, _ = simplelru.NewLRU(math.MaxInt, func(_ lookupKey, r *keptReply) { c.free += r.bytes })
	return c
}

// get returns a reply with its TTLs counted down, or nil.
func (c *replyCache) get(key lookupKey) *dns.Msg {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.replies.Get(key)
	if !ok || time.Until(r.expires) <= 0 {
		return nil
	}
	if age := time.Since(r.asOf).Truncate(time.Second); age > 0 {
		r.msg, r.asOf = r.msg.Copy(), r.asOf.Add(age)
		for _, record := range recordsOf(r.msg) {
			record.Header().Ttl -= min(uint32(age.Seconds()), record.Header().Ttl)
		}
	}
	return r.msg
}

// put keeps a whole answer or denial for its TTL, but no longer than longest.
func (c *replyCache) put(key lookupKey, msg *dns.Msg, longest time.Duration) {
	if msg.Truncated || msg.Rcode != dns.RcodeSuccess && msg.Rcode != dns.RcodeNameError || len(msg.Answer)+len(msg.Ns) == 0 {
		return
	}
	lifetime, bytes := longest, replyBytes
	for _, record := range recordsOf(msg) {
		ttl := record.Header().Ttl
		if soa, ok := record.(*dns.SOA); ok {
			ttl = min(ttl, soa.Minttl)
		}
		lifetime = min(lifetime, time.Duration(ttl)*time.Second)
		bytes += dns.Len(record) + recordBytes
	}
	if lifetime == 0 {
		return
	}
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replies.Remove(key)
	c.replies.Add(key, &keptReply{msg: msg, asOf: now, expires: now.Add(lifetime), bytes: bytes})
	c.free -= bytes
	for c.free < 0 {
		c.replies.RemoveOldest()
	}
}

// recordsOf leaves out EDNS, whose TTL field holds flags.
func recordsOf(msg *dns.Msg) []dns.RR {
	isEDNS := func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT }
	return slices.DeleteFunc(slices.Concat(msg.Answer, msg.Ns, msg.Extra), isEDNS)
}
