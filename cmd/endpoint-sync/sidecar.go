package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/version"
)

// isSidecar also takes a command line with the subcommand in the wrong place, which must not end the
// process either. In one that is valid as it stands, the word is a flag's value.
func isSidecar(args []string) bool {
	if !slices.Contains(args, settings.Subcommand) {
		return false
	}
	_, err := parseFlags(args, io.Discard)
	return err != nil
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
