package udpbatch

import (
	"strings"
	"testing"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
)

func TestSetup(t *testing.T) {
	for _, test := range []struct{ input, wantError string }{
		{"udpbatch", ""},
		{"udpbatch 32", "Testfile:1 - Error during parsing: udpbatch takes no arguments or options"},
		{"udpbatch {\nsize 32\n}", "udpbatch takes no arguments or options"},
		{"udpbatch\nudpbatch", "can only be used once"},
	} {
		c := caddy.NewTestController("dns", test.input)
		c.ServerBlockKeys = []string{"dns://.:53"}
		err := setup(c)
		if (err == nil) != (test.wantError == "") || err != nil && !strings.Contains(err.Error(), test.wantError) {
			t.Errorf("%q: got the error %v, want %q", test.input, err, test.wantError)
		}
		if hooked := dnsserver.GetConfig(c).UDPDecorateWriterFunc != nil; hooked != (err == nil) {
			t.Errorf("%q: the hook is set: %t", test.input, hooked)
		}
	}
}

func TestAFieldThatCoreDNSNoLongerHasIsAnError(t *testing.T) {
	type server struct{ port int }
	if port, err := privateField[int](&server{port: 53}, "port"); port != 53 || err != nil {
		t.Errorf("got %d and %v, want 53", port, err)
	}
	for _, name := range []string{"port", "renamed"} {
		if _, err := privateField[string](&server{}, name); err == nil || !strings.Contains(err.Error(), "no field "+name) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}
