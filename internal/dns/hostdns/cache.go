package hostdns

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/miekg/dns"
)

const (
	maxCacheBytes = 2 << 20
	// entryOverhead is about what an entry takes besides its name and its message.
	entryOverhead = 256
	maxTTL        = 3600
)

// reply is a message in wire form, which is small and can be shared.
type reply struct {
	wire     []byte
	received time.Time
	ttl      time.Duration
}

func pack(msg *dns.Msg, now time.Time) (*reply, error) {
	msg.Extra = slices.DeleteFunc(msg.Extra, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT })
	msg.Compress = true
	wire, err := msg.Pack()
	if err != nil {
		return nil, err
	}
	return &reply{wire: slices.Clone(wire), received: now, ttl: time.Duration(lifetime(msg)) * time.Second}, nil
}

// lifetime is the shortest TTL in a message. One with no records says nothing, and has none.
func lifetime(msg *dns.Msg) uint32 {
	if len(msg.Answer)+len(msg.Ns) == 0 {
		return 0
	}
	ttl := uint32(maxTTL)
	for _, record := range slices.Concat(msg.Answer, msg.Ns, msg.Extra) {
		ttl = min(ttl, record.Header().Ttl)
		if soa, ok := record.(*dns.SOA); ok {
			ttl = min(ttl, soa.Minttl)
		}
	}
	return ttl
}

// unpack returns a copy of the message, with its TTLs counted down.
func (r *reply) unpack(now time.Time) (*dns.Msg, error) {
	msg := new(dns.Msg)
	if err := msg.Unpack(r.wire); err != nil {
		return nil, err
	}
	age := uint32(max(now.Sub(r.received).Seconds(), 0))
	for _, record := range slices.Concat(msg.Answer, msg.Ns, msg.Extra) {
		record.Header().Ttl -= min(age, record.Header().Ttl)
	}
	return msg, nil
}

// cache keeps replies for their TTL, within a budget of bytes.
type cache struct {
	mu      sync.Mutex
	replies *simplelru.LRU[dns.Question, *reply]
	free    int
}

func newCache(bytes int) *cache {
	c := &cache{free: bytes}
	// NewLRU fails only for a size below one.
	c.replies, _ = simplelru.NewLRU(math.MaxInt, func(q dns.Question, r *reply) { c.free += cost(q, r) })
	return c
}

func cost(q dns.Question, r *reply) int { return len(q.Name) + len(r.wire) + entryOverhead }

func (c *cache) get(q dns.Question, now time.Time) *reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.replies.Get(q)
	if ok && now.Sub(r.received) >= r.ttl {
		c.replies.Remove(q)
		return nil
	}
	return r
}

func (c *cache) put(q dns.Question, r *reply) {
	if r.ttl == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replies.Remove(q)
	c.replies.Add(q, r)
	c.free -= cost(q, r)
	for c.free < 0 {
		c.replies.RemoveOldest()
	}
}
