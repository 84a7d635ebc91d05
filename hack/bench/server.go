//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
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
func (b *bench) start(ctx context.Context, c contender) (*server, time.Duration, error) {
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
			return c.verify(ctx, fmt.Sprintf("127.0.0.1:%d", port), ask(service(b.cluster.size-1)))
		})
		answered <- err
	}()
	err = b.cores.on(b.cores.server, func() (err error) {
		s.DNSServer, err = lab.StartCoreDNS(ctx, lab.CoreDNSOptions{
			Corefile: c.corefile(b.nodeHosts), Kubeconfig: b.cluster.kubeconfig, Upstream: b.upstream,
			Binary: b.binaryOf(c), Port: port, Env: c.env(),
		})
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	err = errors.Join(<-answered, s.WaitReady(ctx))
	if err == nil && strings.Contains(s.Log(), "Serving UDP in batches") != c.batched {
		err = fmt.Errorf("%s does not serve UDP as its name says:\n%s", c, s.Log())
	}
	if err != nil {
		return nil, 0, errors.Join(err, s.Stop())
	}
	return s, took, nil
}

func (b *bench) binaryOf(c contender) string {
	switch {
	case c.baseline:
		return b.baseline
	case c == floor:
		return b.floorBinary
	}
	return b.binary
}

// buildFloor builds the floor's CoreDNS into a directory, as `make build` builds ours.
func buildFloor(ctx context.Context, dir string) (string, error) {
	root, err := lab.Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, floorPlugin)
	_, err = lab.RunCommand(ctx, lab.Command{
		Path: "go", Args: []string{"build", "-trimpath", "-o", path, "./hack/bench/floor"}, Dir: root, Env: []string{"CGO_ENABLED=0"},
	})
	return path, err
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
