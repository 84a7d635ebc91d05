//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

type server struct {
	contender
	*lab.DNSServer
}

// start returns a server, and the time from its launch to its first right answer about the
// cluster's last Service. Both plugins open their port only when they have read the cluster.
func (b *bench) start(ctx context.Context, c contender, job setup) (*server, time.Duration, error) {
	text, err := c.corefile(job, b.nodeHosts)
	if err != nil {
		return nil, 0, err
	}
	binary := b.binary
	if c == baseline {
		binary = b.baseline
	}
	port, err := lab.FreePort()
	if err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &server{contender: c}
	var took time.Duration
	answered := make(chan error, 1)
	began := time.Now()
	go func() {
		var err error
		took, err = timeUntil(ctx, began, func() error {
			return ask(service(b.cluster.size-1)).verify(ctx, fmt.Sprintf("127.0.0.1:%d", port))
		})
		answered <- err
	}()
	err = b.cores.on(b.cores.server, func() (err error) {
		s.DNSServer, err = lab.StartCoreDNS(ctx, lab.CoreDNSOptions{
			Corefile: text, Kubeconfig: b.cluster.kubeconfig, Upstream: b.upstream,
			Binary: binary, Port: port, Env: []string{"GOGC="},
		})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	err = errors.Join(<-answered, s.WaitReady(ctx))
	if err == nil && strings.Contains(s.Log(), "Serving UDP in batches") == (c == stock) {
		err = fmt.Errorf("%s serves UDP in the other's way:\n%s", c, s.Log())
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
