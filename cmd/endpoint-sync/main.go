// Command endpoint-sync replicates Services between a vCluster and its host, and keeps their endpoints right.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

const program = "endpoint-sync"

func main() {
	if os.Getenv("GOGC") == "" {
		// A host runs one process for each vCluster, and they are idle most of the time.
		debug.SetGCPercent(50)
	}
	if isSidecar(os.Args[1:]) {
		controller.Main(program, parseSidecarFlags, runSidecar)
	} else {
		controller.Main(program, parseFlags, run)
	}
}

func run(ctx context.Context, f flags) error {
	if scheme(f.virtualServer) == "http" {
		slog.Warn("--virtual-server is not https, so the kubeconfig's credentials are not sent")
	}
	if f.release {
		return release(ctx, f)
	}

	files, err := f.loadSettings()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	slog.Info("starting", "version", version.String(), "vcluster", f.VCluster, "listen", listener.Addr())
	monitor := new(endpointsync.Monitor)
	prometheus.MustRegister(monitor)
	ready := func() error {
		if !monitor.Ready() {
			return errors.New("the host and the vCluster have not both been listed yet")
		}
		return nil
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	first, updates := files.settings(), make(chan endpointsync.Settings)
	running.Go(func() { files.watch(ctx, updates) })
	running.Go(func() { endpointsync.Run(ctx, first, updates, monitor) })
	return controller.ServeProbes(ctx, listener, ready, prometheus.DefaultGatherer)
}

func release(ctx context.Context, f flags) error {
	if len(f.unused) > 0 {
		slog.Info("release hands everything back and exits, so it does not use some flags", "flags", f.unused)
	}
	kubeconfig, err := f.loadVirtual()
	if err != nil {
		return err
	}
	f.Virtual = kubeconfig.value
	f.Host, err = f.loadHost()
	if err != nil {
		if f.LeaderElect || f.ToHost || f.hostKubeconfig != "" {
			return err
		}
		slog.Warn("without --host-kubeconfig, the twins of routable replicas stay on the host")
	}
	return endpointsync.Release(ctx, f.Options)
}
