package udpbatch

import (
	"bytes"
	"encoding/binary"
	"net"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
)

const headerSize = 12

// query is one packet, and the dns.ResponseWriter for it. It is not reused, since a plugin may keep
// either after it has returned. It treats every packet as a dns.Server without TSIG keys does.
type query struct {
	pool   *pool
	client net.Addr
	source []byte

	request    dns.Msg
	action     dns.MsgAcceptAction
	tsigStatus error
	closed     bool
}

// unpack reports whether the packet gets a reply.
func (q *query) unpack(wire []byte) bool {
	if len(wire) < headerSize {
		return false
	}
	word := func(i int) uint16 { return binary.BigEndian.Uint16(wire[2*i:]) }
	q.action = dns.DefaultMsgAcceptFunc(dns.Header{
		Id: word(0), Bits: word(1), Qdcount: word(2), Ancount: word(3), Nscount: word(4), Arcount: word(5),
	})
	if q.action != dns.MsgAccept {
		wire = wire[:headerSize]
	}
	if err := q.request.Unpack(wire); err != nil {
		q.action = dns.MsgReject
	} else if q.request.IsTsig() != nil {
		q.tsigStatus = dns.TsigVerifyWithProvider(wire, noKeys{}, "", false)
	}
	return q.action != dns.MsgIgnore
}

func (q *query) serve(handler dns.HandlerFunc) {
	if q.action == dns.MsgAccept {
		handler(q, &q.request)
		return
	}
	refusal := &dns.Msg{MsgHdr: q.request.MsgHdr, Question: q.request.Question}
	refusal.SetRcodeFormatError(&q.request).Zero = false
	if q.action == dns.MsgRejectNotImplemented {
		refusal.Opcode, refusal.Rcode = q.request.Opcode, dns.RcodeNotImplemented
	}
	_ = q.WriteMsg(refusal) // nobody is left to tell
}

func (q *query) WriteMsg(m *dns.Msg) error {
	wire, err := pack(m)
	if err != nil {
		return err
	}
	return q.send(wire)
}

func pack(m *dns.Msg) ([]byte, error) {
	if m.IsTsig() == nil {
		return m.Pack()
	}
	// A reply that says BADKEY needs no key.
	wire, _, err := dns.TsigGenerateWithProvider(m, noKeys{}, "", false)
	return wire, err
}

func (q *query) Write(wire []byte) (int, error) {
	return len(wire), q.send(bytes.Clone(wire))
}

func (q *query) send(wire []byte) error {
	if q.closed {
		return net.ErrClosed
	}
	return q.pool.send(ipv4.Message{Buffers: [][]byte{wire}, Addr: q.client, OOB: q.source})
}

func (q *query) LocalAddr() net.Addr  { return q.pool.socket.LocalAddr() }
func (q *query) RemoteAddr() net.Addr { return q.client }
func (q *query) TsigStatus() error    { return q.tsigStatus }
func (q *query) TsigTimersOnly(bool)  {}
func (q *query) Hijack()              {}

func (q *query) Close() error {
	q.closed = true
	return nil
}

// noKeys is a dns.TsigProvider that knows no key.
type noKeys struct{}

func (noKeys) Generate([]byte, *dns.TSIG) ([]byte, error) { return nil, dns.ErrSecret }
func (noKeys) Verify([]byte, *dns.TSIG) error             { return dns.ErrSecret }
