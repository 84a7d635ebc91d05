// Command route-webhook sends a vCluster's Ingress or Gateway route, whose backend is an alias, to
// the Service at the end of the chain.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vclusterdns/vclusterdns/internal/routes"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

func main() {
	f, err := parseFlags(os.Args[1:], os.Stdout)
	switch {
	case errors.Is(err, pflag.ErrHelp):
	case err != nil:
		fmt.Fprintf(os.Stderr, "route-webhook: %v; see --help\n", err)
		os.Exit(2)
	case f.version:
		fmt.Println("route-webhook", version.String())
	default:
		if err := run(f); err != nil {
			fmt.Fprintln(os.Stderr, "route-webhook:", err)
			os.Exit(1)
		}
	}
}

// withoutStack keeps the stack traces of cert-controller's errors out of the log.
func withoutStack(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		return slog.String(attr.Key, err.Error())
	}
	return attr
}

func run(f flags) error {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutStack})))
	klog.SetSlogLogger(slog.Default())
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	slog.Info("starting", "version", version.String(), "service", f.Service)

	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// Reviews keep coming until every API server has seen the pod leave its Service.
	context.AfterFunc(signalled, func() { time.AfterFunc(f.lameduck, cancel) })
	return routes.Run(ctx, f.Options)
}
