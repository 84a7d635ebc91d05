//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// contender is a server under test.
type contender int

const (
	ours contender = iota
	stock
	oursBatched
	stockBatched
	// These two read a second cluster, which stays quiet and at the smallest size. They take turns
	// with the others, so that the machine's drift does not show as growth.
	oursSmall
	oursSmallBatched
	contenders
)

// compared are the servers that the tables set side by side.
var compared = []contender{ours, stock, oursBatched, stockBatched}

func (c contender) String() string {
	return [...]string{
		"vclusterdns", "stock", "vclusterdns + udpbatch", "stock + udpbatch",
		"vclusterdns at 1,000", "vclusterdns + udpbatch at 1,000",
	}[c]
}

func (c contender) isStock() bool { return c == stock || c == stockBatched }
func (c contender) isSmall() bool { return c == oursSmall || c == oursSmallBatched }
func (c contender) isBatched() bool {
	return c == oursBatched || c == stockBatched || c == oursSmallBatched
}

// corefile has the plugins and options of vCluster's default one. It adds pprof, which is on no
// query's path, and time to read a large cluster.
func (c contender) corefile(nodeHosts string) string {
	const zones, options = " cluster.local in-addr.arpa ip6.arpa {\n", "pods insecure\nfallthrough in-addr.arpa ip6.arpa\nstartup_timeout 10m\n}"
	plugins := "vclusterdns" + zones + "inside vcluster/vcluster\n" + options
	if c.isStock() {
		plugins = "kubernetes" + zones + options
	}
	if c.isBatched() {
		plugins += "\nudpbatch"
	}
	return `.:1053 {
errors
health
ready
rewrite name regex .*\.nodes\.vcluster\.com kubernetes.default.svc.cluster.local
` + plugins + `
hosts ` + nodeHosts + ` {
ttl 60
reload 15s
fallthrough
}
prometheus :9153
forward . /etc/resolv.conf
cache 30
loop
reload
loadbalance
pprof
}
`
}

// env gives stock the collector's pace that upstream's binary has, and leaves ours its own.
func (c contender) env() []string {
	if c.isStock() {
		return []string{"GOGC=100"}
	}
	return []string{"GOGC="}
}

// verify asks the server at addr one question, and checks the whole answer.
func (c contender) verify(ctx context.Context, addr string, q question) error {
	reply, err := lab.Exchange(ctx, "udp", addr, new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(4096, false))
	switch {
	case err != nil:
	case c.isStock() && q.qtype == dns.TypeAAAA && q.to != nowhere:
		err = lab.Expect(reply, "NOERROR -") // it leaves out the CNAMEs of a chain that ends without data
	default:
		err = q.check(reply)
	}
	if err != nil {
		return fmt.Errorf("%s, asked %s %s: %w", c, q.name, dns.TypeToString[q.qtype], err)
	}
	return nil
}

type server struct {
	contender
	*lab.DNSServer
	cluster *cluster
}

// start returns a server, and the time from its launch to its first right answer about the
// cluster's last Service. Both plugins open their port only when they have read the cluster.
func (b *bench) start(ctx context.Context, c contender) (*server, time.Duration, error) {
	port, err := lab.FreePort()
	if err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &server{contender: c, cluster: b.cluster}
	if c.isSmall() {
		s.cluster = b.small
	}
	var took time.Duration
	answered := make(chan error, 1)
	began := time.Now()
	go func() {
		var err error
		took, err = timeUntil(ctx, began, func() error {
			return c.verify(ctx, fmt.Sprintf("127.0.0.1:%d", port), ask(service(s.cluster.size-1)))
		})
		answered <- err
	}()
	err = b.cores.on(b.cores.server, func() (err error) {
		s.DNSServer, err = lab.StartCoreDNS(ctx, lab.CoreDNSOptions{
			Corefile: c.corefile(b.nodeHosts), Kubeconfig: s.cluster.kubeconfig, Upstream: b.upstream, Binary: b.binary, Port: port, Env: c.env(),
		})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	err = errors.Join(<-answered, s.WaitReady(ctx))
	if err == nil && strings.Contains(s.Log(), "Serving UDP in batches") != c.isBatched() {
		err = fmt.Errorf("%s does not serve UDP as its name says:\n%s", c, s.Log())
	}
	if err != nil {
		return nil, 0, errors.Join(err, s.Stop())
	}
	return s, took, nil
}

// timeUntil returns how long after began check first passed. It errs high, by 2% or a millisecond.
func timeUntil(ctx context.Context, began time.Time, check func() error) (time.Duration, error) {
	for {
		err := check()
		took := time.Since(began)
		if err == nil || ctx.Err() != nil {
			return took, err
		}
		time.Sleep(max(took/50, 500*time.Microsecond))
	}
}
