// Command demo shows stock CoreDNS beside vclusterdns, inside a vCluster and on its host, against
// real API servers. It fails if an answer of ours is wrong. With -playground it leaves everything
// running instead, and prints commands to try.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	playground := flag.Bool("playground", false, "keep running until Ctrl-C, and print commands to try")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *playground)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, playground bool) (err error) {
	s := &stage{}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.start(ctx); err != nil {
		return err
	}
	if playground {
		return s.play(ctx)
	}
	out, ask := os.Stdout, newAsker()
	return errors.Join(
		showAliases(ctx, out, ask, s.servers),
		showHostNames(ctx, out, ask, s.servers),
		showReplica(ctx, out, s.lab),
		showReplicaAddress(ctx, out, ask, s.servers),
		showIngress(out, s.backends),
	)
}
