package hostdns

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const name = "billing.prod.svc.cluster.local."

type server struct {
	addr netip.AddrPort
}

// serve starts a server that lets edit change a reply of one address. It is silent if edit says false.
func serve(t *testing.T, edit func(reply *dns.Msg, network string) bool) *server {
	t.Helper()
	addr, err := lab.FreeAddr()
	lab.Check(t, err)
	s := &server{addr: netip.MustParseAddrPort(addr)}
	for _, network := range []string{"udp", "tcp"} {
		started := make(chan error, 2)
		listener := &dns.Server{Addr: addr, Net: network, NotifyStartedFunc: func() { started <- nil }}
		listener.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, r *dns.Msg) {
			if reply := addressReply(r.Question[0].Name, 30); edit(reply, network) {
				reply.Id = r.Id
				_ = w.WriteMsg(reply)
			}
		})
		go func() { started <- listener.ListenAndServe() }()
		lab.Check(t, <-started)
		t.Cleanup(func() { _ = listener.Shutdown() })
	}
	return s
}

func addressReply(name string, ttl uint32) *dns.Msg {
	reply := new(dns.Msg).SetQuestion(name, dns.TypeA)
	reply.Response = true
	reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttl}, A: net.IPv4(192, 0, 2, 1)}}
	return reply
}

func healthy(*dns.Msg, string) bool { return true }
func silent(*dns.Msg, string) bool  { return false }

func failing(rcode int) func(*dns.Msg, string) bool {
	return func(reply *dns.Msg, _ string) bool {
		reply.Rcode, reply.Answer = rcode, nil
		return true
	}
}

func clientOf(servers ...*server) *Client {
	var addrs []netip.AddrPort
	for _, s := range servers {
		addrs = append(addrs, s.addr)
	}
	return New("test", addrs)
}

func expect(t *testing.T, c *Client, name, want string) {
	t.Helper()
	reply, err := c.Lookup(name, dns.TypeA)
	if err == nil {
		err = lab.Expect(reply, want)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestABadServerFailsOverOrFails(t *testing.T) {
	for label, behaviour := range map[string]func(*dns.Msg, string) bool{
		"silent": silent, "SERVFAIL": failing(dns.RcodeServerFailure), "REFUSED": failing(dns.RcodeRefused),
		"another question": func(reply *dns.Msg, _ string) bool {
			reply.Question[0].Name = "other."
			return true
		},
	} {
		t.Run(label, func(t *testing.T) {
			bad := serve(t, behaviour)
			c := clientOf(bad, serve(t, healthy))
			expect(t, c, name, "NOERROR 192.0.2.1")
			if c.preferred.Load() != 1 {
				t.Error("the next lookup would start at the bad server again")
			}
			if reply, err := clientOf(bad).Lookup(name, dns.TypeA); err == nil {
				t.Errorf("alone, it gives %v", reply)
			}
		})
	}
}

func TestNXDOMAINIsAnAnswer(t *testing.T) {
	expect(t, clientOf(serve(t, failing(dns.RcodeNameError))), name, "NXDOMAIN -")
}

func TestATruncatedReplyIsAskedAgainOverTCP(t *testing.T) {
	expect(t, clientOf(serve(t, func(reply *dns.Msg, network string) bool {
		if network == "udp" {
			reply.Truncated, reply.Answer = true, nil
		}
		return true
	})), name, "NOERROR 192.0.2.1")
}

func TestALostPacketIsSentAgainAndThenOverTCP(t *testing.T) {
	for lost, want := range map[int64]string{1: "udp", 2: "tcp"} {
		var seen atomic.Int64
		var answeredOver atomic.Value
		s := serve(t, func(_ *dns.Msg, network string) bool {
			if network == "udp" && seen.Add(1) <= lost {
				return false
			}
			answeredOver.CompareAndSwap(nil, network)
			return true
		})
		if expect(t, clientOf(s), name, "NOERROR 192.0.2.1"); answeredOver.Load() != want {
			t.Errorf("after %d lost packets the answer came over %v, want %s", lost, answeredOver.Load(), want)
		}
	}
}

func TestSilenceIsATimeoutAndARefusalIsNot(t *testing.T) {
	if _, err := clientOf(serve(t, silent)).Lookup(name, dns.TypeA); !errors.Is(err, ErrTimeout) {
		t.Errorf("silence gives %v", err)
	}
	if _, err := clientOf(serve(t, failing(dns.RcodeRefused))).Lookup(name, dns.TypeA); err == nil || errors.Is(err, ErrTimeout) {
		t.Errorf("REFUSED gives %v", err)
	}
}
