package faults

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const headerSize = 12

func pack(t *testing.T, q question, edit func(*dns.Msg)) []byte {
	t.Helper()
	m := new(dns.Msg).SetQuestion(q.name, q.qtype)
	m.Id = 1
	edit(m)
	wire, err := m.Pack()
	lab.Check(t, err)
	return wire
}

func (s server) dial(t *testing.T, network string) *dns.Conn {
	t.Helper()
	conn, err := dns.Dial(network, s.Addr)
	lab.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	lab.Check(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	return conn
}

func send(t *testing.T, conn *dns.Conn, wire []byte) {
	t.Helper()
	_, err := conn.Write(wire)
	lab.Check(t, err)
}

func TestBadRequestsGetACleanRefusal(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	// With chaos the server lets other classes through to the plugins, and transfer asks them for zones.
	all := servers{start(t, account, corefile(inside)), start(t, account, with(corefile(host), "chaos", "transfer {\nto *\n}"))}
	web := a(quiet.name("web"))
	asIs := func(*dns.Msg) {}
	class := func(class uint16) func(*dns.Msg) { return func(m *dns.Msg) { m.Question[0].Qclass = class } }
	good := pack(t, web, asIs)
	header := slices.Clip(good[:headerSize])

	for _, test := range []struct {
		name  string
		wire  []byte
		rcode int
	}{
		{"no question", pack(t, web, func(m *dns.Msg) { m.Question = nil }), dns.RcodeFormatError},
		{"two questions", pack(t, web, func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }), dns.RcodeFormatError},
		{"a name that is cut off", good[:headerSize+5], dns.RcodeFormatError},
		{"a name that points at itself", append(header, 0xC0, headerSize, 0, 1, 0, 1), dns.RcodeFormatError},
		{"a label of a reserved kind", append(header, 0x80, 'a', 0, 0, 1, 0, 1), dns.RcodeFormatError},
		{"a name that is too long", slices.Concat(header, slices.Repeat([]byte{1, 'a'}, 200), good[headerSize:]), dns.RcodeFormatError},
		{"a header alone", header, dns.RcodeServerFailure},
		{"a question without its class", good[:len(good)-2], dns.RcodeRefused},
		{"an unknown EDNS version", pack(t, web, func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) }), dns.RcodeBadVers},
		{"an update", pack(t, web, func(m *dns.Msg) { m.SetUpdate("cluster.local.") }), dns.RcodeNotImplemented},
		{"a notify", pack(t, web, func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }), dns.RcodeRefused},
		{"class CH", pack(t, web, class(dns.ClassCHAOS)), dns.RcodeRefused},
		{"class HS", pack(t, web, class(dns.ClassHESIOD)), dns.RcodeRefused},
		{"class ANY", pack(t, web, class(dns.ClassANY)), dns.RcodeRefused},
		{"class CH, for a missing name", pack(t, a(quiet.name("absent")), class(dns.ClassCHAOS)), dns.RcodeRefused},
		{"class CH, for a cached name", pack(t, question{"1.1.96.10.in-addr.arpa.", dns.TypePTR}, class(dns.ClassCHAOS)), dns.RcodeRefused},
		{"AXFR", pack(t, question{"cluster.local.", dns.TypeAXFR}, asIs), dns.RcodeRefused},
		{"AXFR of a namespace", pack(t, question{"quiet.svc.cluster.local.", dns.TypeAXFR}, asIs), dns.RcodeRefused},
		{"AXFR of a reverse zone", pack(t, question{"in-addr.arpa.", dns.TypeAXFR}, asIs), dns.RcodeRefused},
		{"IXFR", pack(t, web, func(m *dns.Msg) { m.SetIxfr("cluster.local.", 1, "ns.", "admin.") }), dns.RcodeRefused},
	} {
		t.Run(test.name, func(t *testing.T) {
			for _, s := range all {
				for _, network := range []string{"udp", "tcp"} {
					conn := s.dial(t, network)
					send(t, conn, test.wire)
					reply, err := conn.ReadMsg()
					lab.Check(t, err)
					if reply.Rcode != test.rcode || len(reply.Answer)+len(reply.Ns) > 0 {
						t.Errorf("over %s, want %s and no records, got:\n%s", network, dns.RcodeToString[test.rcode], reply)
					}
				}
			}
		})
	}

	// One TCP connection is served in order, so a reply to the first would come before the second's.
	for name, wire := range map[string][]byte{
		"a reply":            pack(t, web, func(m *dns.Msg) { m.Response = true }),
		"less than a header": good[:5],
	} {
		t.Run(name+" is ignored", func(t *testing.T) {
			conn := all[0].dial(t, "tcp")
			send(t, conn, wire)
			send(t, conn, pack(t, web, func(m *dns.Msg) { m.Id = 2 }))
			if reply, err := conn.ReadMsg(); err != nil || reply.Id != 2 {
				t.Errorf("want the reply to the next question, got %v (%v)", reply, err)
			}
		})
	}

	// A panic or a race fails the test when the server stops.
	t.Run("damaged packets do no harm", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		intact := pack(t, a(quiet.name("front")), func(m *dns.Msg) { m.SetEdns0(1232, true) })
		for _, s := range all {
			conn := s.dial(t, "udp")
			for i := range 2000 {
				wire := slices.Clone(intact)
				for range 1 + random.IntN(3) {
					wire[random.IntN(len(wire))] = byte(random.Uint32())
				}
				send(t, conn, wire)
				if i%20 == 0 { // this also keeps the socket's buffer from overflowing
					lab.Check(t, s.expect(t, "udp", web, "NOERROR 10.96.1.1"))
				}
			}
		}
	})
	all.catchUp()
}
