package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

// isSidecar takes any command line that could be meant as a sidecar's, since a mistake in that must
// not end the process. A bare --version or --help is no such mistake.
func isSidecar(args []string) bool {
	if settings.NamesVCluster(args) {
		return false
	}
	isQuestion := len(args) == 1 && slices.Contains([]string{"version", "help", "h"}, strings.TrimLeft(args[0], "-"))
	inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	return inPod && !isQuestion || slices.Contains(args, settings.Subcommand)
}

// parseSidecarFlags never fails. The sidecar reports a mistake, and keeps running.
func parseSidecarFlags(args []string, help io.Writer) (settings.Flags, error) {
	f := settings.ParseFlags(args)
	if errors.Is(f.Mistake, flag.ErrHelp) {
		settings.PrintFlags(help)
	}
	return f, nil
}

func runSidecar(ctx context.Context, f settings.Flags) error {
	slog.Info("starting as a sidecar, which runs until it is stopped", "version", version.String(), "listen", f.Listen)
	sidecar.Run(ctx, f)
	return nil
}
