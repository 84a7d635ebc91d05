package vclusterdns

import (
	"context"
	"strings"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/cache"
	"github.com/miekg/dns"
)

// This file holds the plugin's shortcuts, each of which saves more than 5% of a query and changes no answer.

// stepOverCache saves the cache plugin's work on a name that it would pass on anyway: it copies the whole
// question before it looks at the name. It has to be called after cache has been set up.
func (b *block) stepOverCache(server *dnsserver.Config) {
	for i, add := range server.Plugin {
		server.Plugin[i] = func(next plugin.Handler) plugin.Handler {
			handler := add(next)
			if _, isCache := handler.(*cache.Cache); !isCache {
				return handler
			}
			b.hasCache = true
			return &cacheBypass{Handler: handler, next: next, block: b}
		}
	}
}

type cacheBypass struct {
	plugin.Handler
	next  plugin.Handler
	block *block
}

// ServeDNS leaves a name that has an escape or a capital letter to the cache, which has CacheBypassZones.
func (c *cacheBypass) ServeDNS(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	for _, zone := range c.block.uncachedZones {
		if before, ok := strings.CutSuffix(r.Question[0].Name, zone); ok && strings.HasSuffix(before, ".") && !strings.Contains(before, `\`) {
			return plugin.NextOrFailure(c.Name(), c.next, ctx, w, r)
		}
	}
	return c.Handler.ServeDNS(ctx, w, r)
}

// growStacksEarly has each UDP query's goroutine grow its stack once, while that is a few frames
// deep. Left alone it doubles the stack twice or more, and each time adjusts every frame of the
// plugin chain, which is a quarter of a query's cost.
//
// The hook is the first code that can run on that goroutine. A listener has only one, so this gives
// way to any plugin that needs it, and has to be called when they have all been set up.
func growStacksEarly(c caddy.Controller) {
	server := dnsserver.GetConfig(&c)
	// A later block's hook replaces ours by itself.
	for ; c.ServerBlockIndex >= 0; c.ServerBlockIndex-- {
		if dnsserver.GetConfig(&c).UDPDecorateWriterFunc != nil {
			return
		}
	}
	server.UDPDecorateWriterFunc = func(*dnsserver.Server) dns.DecorateWriter {
		return func(w dns.Writer) dns.Writer {
			reserveStack(-1)
			return w
		}
	}
}

// reserveStack has a frame that only a stack of 16 KiB holds. With a negative index it touches none of it.
//
//go:noinline
func reserveStack(index int) byte {
	if index < 0 {
		return 0
	}
	var frame [10 << 10]byte
	frame[index] = 1
	return frame[index/2]
}
