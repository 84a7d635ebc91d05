// Command route-webhook sends a vCluster's Ingress or Gateway route, whose backend is an alias, to
// the Service at the end of the chain.
package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/routes"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

func main() { controller.Main("route-webhook", parseFlags, run) }

func run(signalled context.Context, f flags) error {
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	slog.Info("starting", "version", version.String(), "service", f.Service)

	ctx, cancel := context.WithCancel(context.WithoutCancel(signalled))
	defer cancel()
	// Reviews keep coming until every API server has seen the pod leave its Service.
	context.AfterFunc(signalled, func() { time.AfterFunc(f.lameduck, cancel) })
	return routes.Run(ctx, f.Options)
}
