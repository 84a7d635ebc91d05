// Package hostdns asks the host cluster's DNS about mapped names.
package hostdns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coredns/coredns/plugin/pkg/proxy"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"
)

const (
	// deadline ends a lookup before a host's forward plugin would send its question again, after
	// two seconds. So a loop through the host, which waits on its own lookup, does not multiply.
	deadline = 1800 * time.Millisecond
	// lastAttempt is when the last of a lookup's attempts starts, which leaves it time for a reply.
	lastAttempt = 900 * time.Millisecond

	maxIdleConns = 8
	udpSize      = 1232
)

// ErrTimeout says that some server was still silent at the deadline.
var ErrTimeout = fmt.Errorf("no reply within %s", deadline)

// errBadReply says that a server did reply, so that asking it again is of no use.
var errBadReply = errors.New("replied")

// Client is safe for concurrent use. It runs nothing in the background, so it needs no closing.
type Client struct {
	servers []*proxy.Proxy
	// preferred is the server that answered last.
	preferred atomic.Int64
}

// New returns a Client of these servers. name labels the proxy package's metrics.
func New(name string, servers []netip.AddrPort) *Client {
	c := &Client{}
	for _, server := range servers {
		p := proxy.NewProxy(name, server.String(), transport.DNS)
		p.SetReadTimeout(deadline)
		p.SetMaxIdleConns(maxIdleConns)
		c.servers = append(c.servers, p)
	}
	return c
}

type attempt struct {
	server  int
	overTCP bool
}

// attempts asks each server in turn over UDP, each again, and then each over TCP.
func (c *Client) attempts() []attempt {
	var all []attempt
	first := int(c.preferred.Load())
	for _, overTCP := range []bool{false, false, true} {
		for i := range c.servers {
			all = append(all, attempt{server: (first + i) % len(c.servers), overTCP: overTCP})
		}
	}
	return all
}

// Lookup returns the host's NOERROR or NXDOMAIN reply. It starts one attempt after another, as each
// fails or is slow, and takes the first good reply. The caller bounds how many lookups run.
func (c *Client) Lookup(name string, qtype uint16) (*dns.Msg, error) {
	question := dns.Question{Name: name, Qtype: qtype, Qclass: dns.ClassINET}
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	type result struct {
		server int
		msg    *dns.Msg
		err    error
	}
	left, running := c.attempts(), 0
	results, failures := make(chan result, len(left)), make([]error, len(c.servers))
	slow := time.NewTicker(lastAttempt / time.Duration(len(left)-1))
	defer slow.Stop()
	for len(left)+running > 0 {
		if len(left) > 0 {
			next := left[0]
			left = left[1:]
			running++
			go func() {
				msg, err := ask(ctx, c.servers[next.server], question, next.overTCP)
				results <- result{next.server, msg, err}
			}()
		}
		select {
		case <-ctx.Done():
			return nil, ErrTimeout
		case <-slow.C:
		case r := <-results:
			running--
			if r.err == nil {
				c.preferred.Store(int64(r.server))
				return r.msg, nil
			}
			failures[r.server] = fmt.Errorf("%s: %w", c.servers[r.server].Addr(), r.err)
			if errors.Is(r.err, errBadReply) {
				left = slices.DeleteFunc(left, func(a attempt) bool { return a.server == r.server })
			}
		}
	}
	return nil, errors.Join(failures...)
}

func ask(ctx context.Context, server *proxy.Proxy, question dns.Question, overTCP bool) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(question.Name, question.Qtype).SetEdns0(udpSize, false)
	state := request.Request{W: noClient{}, Req: query}
	options := proxy.Options{PreferUDP: true, ForceTCP: overTCP}
	for {
		msg, _, _, err := server.Connect(ctx, state, options)
		switch {
		case errors.Is(err, proxy.ErrCachedClosed):
			// The server had closed an idle connection. There are few of those, so this retry ends.
		case err != nil:
			return nil, err
		case msg.Truncated && !options.ForceTCP:
			options.ForceTCP = true
		case msg.Rcode != dns.RcodeSuccess && msg.Rcode != dns.RcodeNameError:
			return nil, fmt.Errorf("%w %s", errBadReply, dns.RcodeToString[msg.Rcode])
		case len(msg.Question) != 1 || msg.Question[0].Qtype != question.Qtype || !strings.EqualFold(msg.Question[0].Name, question.Name):
			return nil, fmt.Errorf("%w to another question", errBadReply)
		default:
			return msg, nil
		}
	}
}

// noClient stands where the proxy package expects a client. A lookup is shared by many clients, so
// it is made in the name of none.
type noClient struct{ dns.ResponseWriter }

func (noClient) RemoteAddr() net.Addr { return &net.UDPAddr{} }
