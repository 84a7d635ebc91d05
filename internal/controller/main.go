// Package controller holds what endpoint-sync and route-webhook share: their main function, their
// probe server, their work queue, and the record of which Services a piece of work depends on.
package controller

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/vclusterdns/vclusterdns/internal/version"
)

// ErrVersion is what a flag parser returns for --version.
var ErrVersion = errors.New("the version was asked for")

// Main runs a program. parse reads its arguments, and returns flag.ErrHelp once it has written the
// help. run gets a context that ends at SIGTERM or SIGINT.
//
// The process exits with 2 if parse fails, and with 1 if run does. A program that must not exit
// keeps such errors to itself, and returns from run only when the context has ended.
func Main[Flags any](
	program string,
	parse func(args []string, help io.Writer) (Flags, error),
	run func(context.Context, Flags) error,
) {
	flags, err := parse(os.Args[1:], os.Stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return
	case errors.Is(err, ErrVersion):
		fmt.Println(program, version.String())
		return
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %v; see --help\n", program, err)
		os.Exit(2)
	}

	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutStack})))
	klog.SetSlogLogger(slog.Default())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, flags)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

// withoutStack logs an error as its message. Some libraries' errors would print a stack trace.
func withoutStack(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		return slog.String(attr.Key, err.Error())
	}
	return attr
}

// ParseDomain reads the value of a flag that names a cluster domain. It returns the domain in lower
// case, without a final dot.
func ParseDomain(flagName, text string) (string, error) {
	domain := strings.ToLower(strings.TrimSuffix(text, "."))
	if len(validation.IsDNS1123Subdomain(domain)) > 0 {
		return "", fmt.Errorf("%s wants a domain such as cluster.local, got %q", flagName, text)
	}
	return domain, nil
}
