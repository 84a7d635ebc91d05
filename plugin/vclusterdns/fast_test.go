package vclusterdns

import (
	"bytes"
	"testing"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/miekg/dns"
)

func TestGrowingStacksNeverTakesAnotherPluginsHook(t *testing.T) {
	const ourBlock = 1
	for _, test := range []struct {
		name       string
		theirBlock int
		wantOurs   bool
	}{
		{"in an earlier block", 0, false},
		{"in our block", ourBlock, false},
		{"in a later block, where it wins anyway", 2, true},
	} {
		c := caddy.NewTestController("dns", "")
		c.ServerBlockIndex = test.theirBlock
		dnsserver.GetConfig(c).UDPDecorateWriterFunc = func(*dnsserver.Server) dns.DecorateWriter { return nil }
		c.ServerBlockIndex = ourBlock
		growStacksEarly(*c)

		hook, writer := dnsserver.GetConfig(c).UDPDecorateWriterFunc, new(bytes.Buffer)
		if ours := hook != nil && hook(nil) != nil && hook(nil)(writer) == writer; ours != test.wantOurs {
			t.Errorf("with a hook %s, our block has ours: %t", test.name, ours)
		}
	}
}
