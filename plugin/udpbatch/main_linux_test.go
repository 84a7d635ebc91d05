package udpbatch

import (
	"context"
	"fmt"
	golog "log"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/health"
	_ "github.com/coredns/coredns/plugin/log"
	_ "github.com/coredns/coredns/plugin/metrics"
	_ "github.com/coredns/coredns/plugin/multisocket"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	_ "github.com/coredns/coredns/plugin/proxyproto"
	_ "github.com/coredns/coredns/plugin/shed"
	_ "github.com/coredns/coredns/plugin/tsig"
	"github.com/coredns/coredns/request"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The tests run CoreDNS in this process, over real sockets, with one plugin of their own.
func init() {
	caddy.Quiet, dnsserver.Quiet = true, true
	dnsserver.Directives = append(dnsserver.Directives, "script", Name)
	plugin.Register("script", func(c *caddy.Controller) error {
		if c.Next(); c.NextArg() {
			dnsserver.GetConfig(c).AllowOpcode(dns.StringToOpcode[c.Val()])
		}
		dnsserver.GetConfig(c).AddPlugin(func(plugin.Handler) plugin.Handler { return plugin.HandlerFunc(script) })
		return nil
	})
	clog.SetOutput(&logged)
	golog.SetFlags(0)
}

// held gets a channel from each query that waits, to close when it may go on.
var held = make(chan chan struct{}, 10_000)

func hold() {
	release := make(chan struct{})
	held <- release
	<-release
}

// script does what the first label of the question says, and answers with what it can see.
func script(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	state := request.Request{W: w, Req: r}
	m := new(dns.Msg).SetReply(r)
	say := func(words ...string) {
		m.Answer = append(m.Answer, &dns.TXT{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeTXT, Class: dns.ClassINET}, Txt: words})
	}
	switch label, _, _ := strings.Cut(state.Name(), "."); label {
	case "batched":
		say(strconv.FormatBool(strings.Contains(string(debug.Stack()), "udpbatch.(*pool)")))
	case "panic":
		panic("as asked")
	case "silent":
		return dns.RcodeSuccess, nil
	case "fail":
		return dns.RcodeServerFailure, nil
	case "big":
		for i := range 100 {
			say(strconv.Itoa(i), "0123456789")
		}
	case "twice":
		_ = w.WriteMsg(m)
	case "closed":
		_ = w.Close()
	case "unpackable":
		say(strings.Repeat("x", 256))
	case "unsendable":
		_, _ = w.Write(make([]byte, 1<<16))
	case "raw":
		wire, _ := m.Pack()
		_, err := w.Write(wire)
		clear(wire)
		return dns.RcodeSuccess, err
	case "slow":
		hold()
	case "lingering":
		defer hold()
	case "late":
		go func() { hold(); _ = w.WriteMsg(m) }()
		return dns.RcodeSuccess, nil
	default:
		say(state.IP(), state.LocalIP(), state.Proto(), fmt.Sprintf("%T %v %v", ctx.Value(dnsserver.Key{}), ctx.Value(dnsserver.LoopKey{}), w.TsigStatus()))
	}
	return dns.RcodeSuccess, w.WriteMsg(m)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

var logged logBuffer

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

// take returns what has been logged since the last take.
func (b *logBuffer) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return b.text.String()
}

// block is a server block on loopback that ends with script.
func block(zone string, directives ...string) string {
	return zone + ":PORT {\nbind 127.0.0.1\n" + strings.Join(directives, "\n") + "\nscript\n}\n"
}

type server struct {
	*caddy.Instance
	port, addr string
	stop       func()
}

func (s *server) input(corefile string) caddy.Input {
	return caddy.CaddyfileInput{Filepath: "Corefile", ServerTypeName: "dns", Contents: []byte(strings.ReplaceAll(corefile, "PORT", s.port))}
}

func start(t *testing.T, corefile string) *server {
	t.Helper()
	port, err := lab.FreePort()
	lab.Check(t, err)
	s := &server{port: strconv.Itoa(port), addr: "127.0.0.1:" + strconv.Itoa(port)}
	logged.take()
	s.Instance, err = caddy.Start(s.input(corefile))
	lab.Check(t, err)
	s.stop = sync.OnceFunc(func() { // in the order of SIGTERM
		s.ShutdownCallbacks()
		lab.Check(t, s.Stop())
		s.Wait()
	})
	t.Cleanup(s.stop)
	s.settle(t)
	return s
}

func (s *server) reload(t *testing.T, corefile string) (err error) {
	t.Helper()
	s.Instance, err = s.Restart(s.input(corefile))
	s.settle(t)
	return err
}

// settle waits until every listener is being served, since CoreDNS cannot stop one that is not yet.
func (s *server) settle(t *testing.T) {
	t.Helper()
	lab.Check(t, lab.Wait(t.Context(), func() error {
		all := stacks()
		if got := strings.Count(all, "dns.(*Server).serveUDP(") + strings.Count(all, "dns.(*Server).serveTCP("); got != 2*len(s.Servers()) {
			return fmt.Errorf("%d listeners are being served, want %d", got, 2*len(s.Servers()))
		}
		return nil
	}))
}

func stacks() string {
	text := make([]byte, 1<<20)
	return string(text[:runtime.Stack(text, true)])
}

type client struct {
	*dns.Conn
	t *testing.T
}

func dial(t *testing.T, addr string) client {
	t.Helper()
	return dialFrom(t, nil, addr)
}

// dialFrom connects its socket, so that a reply from any other address never arrives.
func dialFrom(t *testing.T, from net.Addr, addr string) client {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: from}).Dial("udp", addr)
	lab.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	lab.Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return client{&dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}, t}
}

func (c client) send(names ...string) {
	c.t.Helper()
	for _, name := range names {
		lab.Check(c.t, c.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeTXT)))
	}
}

// expect reads replies, and fails unless they are to these questions, in any order.
func (c client) expect(names ...string) (last *dns.Msg) {
	c.t.Helper()
	var got []string
	for range names {
		var err error
		if last, err = c.ReadMsg(); err != nil {
			c.t.Fatalf("after %d of %d replies: %v", len(got), len(names), err)
		}
		got = append(got, last.Question[0].Name)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		c.t.Fatalf("got replies to %v, want %v", got, names)
	}
	return last
}

func (c client) expectBatched(zone string, want bool) {
	c.t.Helper()
	c.send("batched." + zone)
	if got := c.expect("batched." + zone).Answer[0].(*dns.TXT).Txt[0]; got != strconv.FormatBool(want) {
		c.t.Errorf("served in batches: %s, want %t", got, want)
	}
}
