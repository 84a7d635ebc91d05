// Command endpoint-sync replicates Services between a vCluster and its host, and keeps their endpoints right.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

func main() {
	f, err := parseFlags(os.Args[1:], os.Stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
	case err != nil:
		fmt.Fprintf(os.Stderr, "endpoint-sync: %v; see --help\n", err)
		os.Exit(2)
	case f.version:
		fmt.Println("endpoint-sync", version.String())
	default:
		if err := run(f); err != nil {
			fmt.Fprintln(os.Stderr, "endpoint-sync:", err)
			os.Exit(1)
		}
	}
}

func run(f flags) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // a host runs one for each vCluster, and they are idle most of the time
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	klog.SetSlogLogger(slog.Default())
	if scheme(f.VirtualServer) == "http" {
		slog.Warn("--virtual-server is not https, so the kubeconfig's credentials are not sent")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if f.release {
		if len(f.unused) > 0 {
			slog.Info("release hands everything back and exits, so it does not use some flags", "flags", f.unused)
		}
		return endpointsync.Release(ctx, f.Options)
	}

	replicator, err := endpointsync.New(f.Options)
	if err != nil {
		return err
	}
	prometheus.MustRegister(replicator)
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	slog.Info("starting", "version", version.String(), "vcluster", f.VCluster, "listen", listener.Addr())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx, listener, replicator.Ready) })
	group.Go(func() error { return replicator.Run(ctx) })
	return group.Wait()
}

// serve answers the probes without asking a cluster: a restart would not bring one back.
func serve(ctx context.Context, listener net.Listener, ready func() bool) error {
	ok := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !ready() {
			http.Error(w, "the host and the vCluster have not both been listed yet", http.StatusServiceUnavailable)
			return
		}
		ok(w, r)
	})
	mux.Handle("GET /metrics", promhttp.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
