package lab

import (
	"fmt"
	"net"
	"strings"

	"github.com/miekg/dns"
)

// UpstreamServer stands for the Internet's DNS. It knows www.example.org A 192.0.2.80, and says
// NXDOMAIN for every other name.
type UpstreamServer struct {
	Addr    string // 127.0.0.1:PORT, for UDP and TCP
	servers []*dns.Server
}

// StartUpstream starts an [UpstreamServer].
func StartUpstream() (*UpstreamServer, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	return startUpstream(addr)
}

func startUpstream(addr string) (*UpstreamServer, error) {
	u := &UpstreamServer{Addr: addr}
	for _, network := range []string{"udp", "tcp"} {
		started := make(chan error, 2)
		server := &dns.Server{Addr: addr, Net: network, Handler: dns.HandlerFunc(answerAsUpstream), NotifyStartedFunc: func() {
			started <- nil
		}}
		go func() { started <- server.ListenAndServe() }()
		if err := <-started; err != nil {
			u.Close()
			return nil, fmt.Errorf("start the upstream DNS server: %w", err)
		}
		u.servers = append(u.servers, server)
	}
	return u, nil
}

// Close stops the server.
func (u *UpstreamServer) Close() {
	for _, server := range u.servers {
		_ = server.Shutdown() // fails only if it has stopped
	}
}

func answerAsUpstream(w dns.ResponseWriter, request *dns.Msg) {
	reply := new(dns.Msg).SetReply(request)
	reply.RecursionAvailable = true
	switch question := request.Question[0]; {
	case !strings.EqualFold(question.Name, "www.example.org."):
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 30}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(192, 0, 2, 80)}}
	}
	_ = w.WriteMsg(reply) // the client may have gone
}
