package udpbatch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// batchSize is the most packets that one system call reads or writes.
const batchSize = 32

// socket stands in for a UDP socket before miekg/dns, which never gets a packet from it: its first
// ReadFrom serves them all. So CoreDNS stops it, waits for it and closes it as it would the socket.
type socket struct {
	*net.UDPConn
	batches *ipv4.PacketConn // its batch calls work for IPv6 too
	server  *dnsserver.Server

	// Only the worker that is reading uses these.
	packets                 [batchSize]ipv4.Message
	lastControl, lastSource []byte
}

func takeOver(instance *caddy.Instance, server *dnsserver.Server) (net.PacketConn, error) {
	if len(server.TsigSecret) > 0 {
		return nil, fmt.Errorf("%s has TSIG keys", server.Addr)
	}
	packetConn, err := socketOf(instance, server)
	if err := cmp.Or(err, checkOpcodes(server)); err != nil {
		return nil, err
	}
	conn, plain := packetConn.(*net.UDPConn)
	if !plain {
		return nil, fmt.Errorf("%s speaks the PROXY protocol", server.Addr)
	}
	s := &socket{UDPConn: conn, batches: ipv4.NewPacketConn(conn), server: server}
	for i := range s.packets {
		// miekg/dns cuts a query at the same size.
		s.packets[i] = ipv4.Message{Buffers: [][]byte{make([]byte, dns.MinMsgSize)}, OOB: ipv6.NewControlMessage(ipv6.FlagDst)}
	}
	if err := s.prepare(); err != nil {
		return nil, fmt.Errorf("the kernel refuses: %w", err)
	}
	return s, nil
}

// prepare asks for each packet's destination, and tries both batch calls without moving a packet.
func (s *socket) prepare() error {
	err6 := ipv6.NewPacketConn(s.UDPConn).SetControlMessage(ipv6.FlagDst, true)
	if err4 := s.batches.SetControlMessage(ipv4.FlagDst, true); err4 != nil && err6 != nil {
		return err4
	}
	if _, err := s.batches.ReadBatch(s.packets[:1], unix.MSG_PEEK|unix.MSG_DONTWAIT); err != nil && !errors.Is(err, unix.EAGAIN) {
		return err
	}
	if _, err := s.batches.WriteBatch([]ipv4.Message{{Buffers: [][]byte{{0}}}}, 0); !errors.Is(err, unix.EDESTADDRREQ) {
		return err
	}
	return nil
}

// SetReadDeadline passes on only a deadline in the past, which is how miekg/dns says to stop.
func (s *socket) SetReadDeadline(deadline time.Time) error {
	if time.Until(deadline) > 0 {
		deadline = time.Time{}
	}
	return s.UDPConn.SetReadDeadline(deadline)
}

// ReadFrom serves until a read fails, and returns that error once every query read has its reply.
func (s *socket) ReadFrom([]byte) (int, net.Addr, error) {
	ctx := context.WithValue(context.Background(), dnsserver.Key{}, s.server)
	ctx = context.WithValue(ctx, dnsserver.LoopKey{}, 0)
	return 0, nil, serve(s, func(w dns.ResponseWriter, r *dns.Msg) { s.server.ServeDNS(ctx, w, r) })
}

// read waits for one packet, and adds its query and those of the packets behind it.
func (s *socket) read(p *pool, queries []*query) (_ []*query, full bool, err error) {
	n, err := s.batches.ReadBatch(s.packets[:], unix.MSG_WAITFORONE)
	if err != nil {
		return queries, false, err
	}
	for i := range n {
		packet := &s.packets[i]
		q := &query{pool: p, client: packet.Addr, source: s.source(packet.OOB[:packet.NN])}
		if q.unpack(packet.Buffers[0][:packet.N]) {
			queries = append(queries, q)
		}
	}
	return queries, n == batchSize, nil
}

// source returns the control message that sends a reply from the address that was asked.
func (s *socket) source(control []byte) []byte {
	if bytes.Equal(control, s.lastControl) {
		return s.lastSource
	}
	var asked net.IP
	if v6 := new(ipv6.ControlMessage); v6.Parse(control) == nil && v6.Dst != nil {
		asked = v6.Dst
	} else if v4 := new(ipv4.ControlMessage); v4.Parse(control) == nil {
		asked = v4.Dst
	}
	s.lastControl = bytes.Clone(control)
	s.lastSource = (&ipv6.ControlMessage{Src: asked}).Marshal()
	if asked.To4() != nil {
		s.lastSource = (&ipv4.ControlMessage{Src: asked}).Marshal()
	}
	return s.lastSource
}

// write sends every packet but those that the kernel refuses.
func (s *socket) write(packets []ipv4.Message) {
	for len(packets) > 0 {
		n, err := s.batches.WriteBatch(packets[:min(len(packets), batchSize)], 0)
		if err != nil {
			log.Debugf("No reply to %s: %v", packets[0].Addr, err)
			n = 1
		}
		packets = packets[n:]
	}
}
