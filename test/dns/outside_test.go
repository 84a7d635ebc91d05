package dns_test

import (
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// outsideReplies is what an outside server may do when it is asked for one address family.
var outsideReplies = []string{"address", "noerror", "nxdomain", "servfail", "refused", "notimp", "formerr"}

// outsideName is a name for which startOutside's server does one thing for A, and another for AAAA.
func outsideName(a, aaaa string) string { return a + "." + aaaa + ".outside.test" }

// startOutside serves the names of outsideName, with a CNAME to each under "via.". It has both
// families for the known names, and no other name. It returns its address.
func startOutside(t *testing.T, known ...string) string {
	t.Helper()
	addr, err := lab.FreeAddr()
	lab.Check(t, err)
	udp, tcp := listen(t, addr)
	serveDNS(t, udp, tcp, func(w dns.ResponseWriter, request *dns.Msg) {
		_ = w.WriteMsg(answerAsOutside(request, known)) // the client may have gone
	})
	return addr
}

func answerAsOutside(request *dns.Msg, known []string) *dns.Msg {
	reply := new(dns.Msg).SetReply(request)
	reply.RecursionAvailable = true
	name, qtype := strings.ToLower(request.Question[0].Name), request.Question[0].Qtype
	if target, isAlias := strings.CutPrefix(name, "via."); isAlias && strings.HasSuffix(name, ".outside.test.") {
		reply.Answer = []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: target}}
		name = target
	}

	replies := map[uint16]string{dns.TypeA: "nxdomain", dns.TypeAAAA: "nxdomain"}
	if labels := dns.SplitDomainName(name); len(labels) == 4 && strings.HasSuffix(name, ".outside.test.") {
		replies = map[uint16]string{dns.TypeA: labels[0], dns.TypeAAAA: labels[1]}
	} else if slices.Contains(known, strings.TrimSuffix(name, ".")) {
		replies = map[uint16]string{dns.TypeA: "address", dns.TypeAAAA: "address"}
	}
	v4, v6 := outsideAddresses(name)
	switch {
	case replies[qtype] != "address":
		reply.Rcode = dns.StringToRcode[strings.ToUpper(replies[qtype])]
	case qtype == dns.TypeA:
		reply.Answer = append(reply.Answer, &dns.A{Hdr: header(name, qtype), A: net.ParseIP(v4)})
	default:
		reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header(name, qtype), AAAA: net.ParseIP(v6)})
	}
	return reply
}

// outsideAddresses differ from name to name, so that a mix-up shows.
func outsideAddresses(name string) (v4, v6 string) {
	hash := crc32.ChecksumIEEE([]byte(dns.Fqdn(name)))
	v4 = netip.AddrFrom4([4]byte{198, 18, byte(hash >> 8), byte(hash)}).String()
	return v4, fmt.Sprintf("2001:db8::1:%x", uint16(hash))
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: rrtype, Class: dns.ClassINET, Ttl: 30}
}

func listen(t *testing.T, addr string) (net.PacketConn, net.Listener) {
	t.Helper()
	udp, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", addr)
	lab.Check(t, err)
	tcp, err := new(net.ListenConfig).Listen(t.Context(), "tcp", addr)
	lab.Check(t, err)
	return udp, tcp
}

// serveDNS serves until the test ends.
func serveDNS(t *testing.T, udp net.PacketConn, tcp net.Listener, handler dns.HandlerFunc) {
	for _, server := range []*dns.Server{{PacketConn: udp, Handler: handler}, {Listener: tcp, Handler: handler}} {
		go func() { _ = server.ActivateAndServe() }() // it ends when its socket is closed
	}
	t.Cleanup(func() {
		_ = udp.Close()
		_ = tcp.Close()
	})
}
