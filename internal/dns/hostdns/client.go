// Package hostdns asks the host cluster's DNS about mapped names.
package hostdns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coredns/coredns/plugin/pkg/proxy"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"
)

const (
	// deadline ends a lookup before a host's forward plugin would send its question again, after
	// two seconds. So a loop through the host, which waits on its own lookup, does not multiply.
	deadline = 1800 * time.Millisecond
	// patience is how long the servers have, between them, before the last one is asked too.
	patience = 600 * time.Millisecond

	maxLookups   = 1024
	maxIdleConns = 8
	udpSize      = 1232
)

// Client is safe for concurrent use. It runs nothing in the background, so it needs no closing.
type Client struct {
	servers []*proxy.Proxy
	// preferred is the server that answered last.
	preferred atomic.Int64
	lookups   atomic.Int64
	flights   singleflight.Group
	cache     *cache
}

// New returns a Client of these servers. name labels the proxy package's metrics.
func New(name string, servers []netip.AddrPort) *Client {
	c := &Client{cache: newCache(maxCacheBytes)}
	for _, server := range servers {
		p := proxy.NewProxy(name, server.String(), transport.DNS)
		p.SetReadTimeout(deadline)
		p.SetMaxIdleConns(maxIdleConns)
		c.servers = append(c.servers, p)
	}
	return c
}

// Lookup returns the host's NOERROR or NXDOMAIN reply. The message is the caller's own.
func (c *Client) Lookup(name string, qtype uint16) (*dns.Msg, error) {
	question := dns.Question{Name: name, Qtype: qtype, Qclass: dns.ClassINET}
	if known := c.cache.get(question, time.Now()); known != nil {
		return known.unpack(time.Now())
	}
	result, err, _ := c.flights.Do(question.String(), func() (any, error) { return c.fetch(question) })
	if fetched, ok := result.(*reply); ok && err == nil {
		return fetched.unpack(time.Now())
	}
	return nil, err
}

func (c *Client) fetch(question dns.Question) (*reply, error) {
	if known := c.cache.get(question, time.Now()); known != nil {
		return known, nil // the flight before this one has just landed
	}
	defer c.lookups.Add(-1)
	if c.lookups.Add(1) > maxLookups {
		return nil, fmt.Errorf("more than %d lookups are in flight", maxLookups)
	}
	msg, err := c.askAny(question)
	if err != nil {
		return nil, err
	}
	fetched, err := pack(msg, time.Now())
	if err == nil {
		c.cache.put(question, fetched)
	}
	return fetched, err
}

// askAny asks one server after another, as each fails or is slow, and takes the first good reply.
func (c *Client) askAny(question dns.Question) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	type result struct {
		server int
		msg    *dns.Msg
		err    error
	}
	results := make(chan result, len(c.servers))
	first, asked := int(c.preferred.Load()), 0
	askNext := func() {
		if asked == len(c.servers) {
			return
		}
		server := (first + asked) % len(c.servers)
		asked++
		go func() {
			msg, err := ask(ctx, c.servers[server], question)
			results <- result{server, msg, err}
		}()
	}
	slow := time.NewTicker(patience / time.Duration(max(len(c.servers)-1, 1)))
	defer slow.Stop()

	askNext()
	var failures []error
	for len(failures) < len(c.servers) {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("no reply within %s", deadline)
		case <-slow.C:
		case r := <-results:
			if r.err == nil {
				c.preferred.Store(int64(r.server))
				return r.msg, nil
			}
			failures = append(failures, fmt.Errorf("%s: %w", c.servers[r.server].Addr(), r.err))
		}
		askNext()
	}
	return nil, errors.Join(failures...)
}

func ask(ctx context.Context, server *proxy.Proxy, question dns.Question) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(question.Name, question.Qtype).SetEdns0(udpSize, false)
	state := request.Request{W: noClient{}, Req: query}
	options := proxy.Options{PreferUDP: true}
	for {
		msg, _, _, err := server.Connect(ctx, state, options)
		switch {
		case errors.Is(err, proxy.ErrCachedClosed): // each of the idle connections, at most
		case err != nil:
			return nil, err
		case msg.Truncated && !options.ForceTCP:
			options.ForceTCP = true
		case msg.Rcode != dns.RcodeSuccess && msg.Rcode != dns.RcodeNameError:
			return nil, fmt.Errorf("replied %s", dns.RcodeToString[msg.Rcode])
		case len(msg.Question) != 1 || msg.Question[0].Qtype != question.Qtype || !strings.EqualFold(msg.Question[0].Name, question.Name):
			return nil, errors.New("replied to another question")
		default:
			return msg, nil
		}
	}
}

// noClient stands where the proxy package expects a client. A lookup serves many, and the host
// learns of none.
type noClient struct{ dns.ResponseWriter }

func (noClient) RemoteAddr() net.Addr { return &net.UDPAddr{} }
