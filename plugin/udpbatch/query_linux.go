package udpbatch

import (
	"encoding/binary"
	"net"
	"sync"

	"github.com/miekg/dns"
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

// scratch holds buffers to pack into. Packing needs room for the reply as it is before compression.
var scratch = sync.Pool{New: func() any { return new([dns.MaxMsgSize]byte) }}

func (q *query) WriteMsg(m *dns.Msg) error {
	buffer, _ := scratch.Get().(*[dns.MaxMsgSize]byte)
	wire, err := pack(m, buffer[:])
	if err != nil {
		return err
	}
	_, err = q.Write(wire)
	clear(wire) // Packing may skip a byte, which must not be one of another client's reply.
	scratch.Put(buffer)
	return err
}

func pack(m *dns.Msg, buffer []byte) ([]byte, error) {
	if m.IsTsig() == nil {
		return m.PackBuffer(buffer)
	}
	// A reply that says BADKEY needs no key.
	wire, _, err := dns.TsigGenerateWithProvider(m, noKeys{}, "", false)
	return wire, err
}

func (q *query) Write(wire []byte) (int, error) {
	if q.closed {
		return 0, net.ErrClosed
	}
	return len(wire), q.pool.send(q, wire)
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
