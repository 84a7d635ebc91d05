package vclusterdns

import (
	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/miekg/dns"
)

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
