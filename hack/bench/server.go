//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// contender is a plugin under test.
type contender int

const (
	ours contender = iota
	stock
	floor
	contenders
)

func (c contender) String() string { return [...]string{"vclusterdns", "stock", "floor"}[c] }

const floorAddr = "192.0.2.1"

// corefile differs only in the plugin. Neither ready nor pprof is on a query's path.
func (c contender) corefile() string {
	const options = "pods insecure\nstartup_timeout 10m\n"
	plugin := [...]string{
		ours:  "vclusterdns cluster.local in-addr.arpa ip6.arpa {\ninside vcluster/vcluster\n" + options + "}",
		stock: "kubernetes cluster.local in-addr.arpa ip6.arpa {\n" + options + "}",
		floor: "floor cluster.local " + floorAddr,
	}[c]
	return ".:53 {\nready\npprof\ncache 30\n" + plugin + "\n}\n"
}

// verify asks the server at addr one question, and checks the whole answer.
func (c contender) verify(ctx context.Context, addr string, q question) error {
	reply, err := lab.Exchange(ctx, "udp", addr, new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(4096, false))
	switch {
	case err != nil:
	case c == floor:
		err = lab.Expect(reply, "NOERROR "+floorAddr)
	case c == stock && q.qtype == dns.TypeAAAA && q.to != nowhere:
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
	var took time.Duration
	answered := make(chan error, 1)
	began := time.Now()
	go func() {
		var err error
		took, err = timeUntil(ctx, began, func() error {
			return c.verify(ctx, fmt.Sprintf("127.0.0.1:%d", port), ask(service(b.cluster.size-1)))
		})
		answered <- err
	}()
	s := &server{contender: c}
	err = b.cores.on(b.cores.server, func() (err error) {
		s.DNSServer, err = lab.StartCoreDNS(ctx, lab.CoreDNSOptions{Corefile: c.corefile(), Kubeconfig: b.kubeconfig, Binary: b.binary, Port: port})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	if err := errors.Join(<-answered, s.WaitReady(ctx)); err != nil {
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
