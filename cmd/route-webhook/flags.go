package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes"
)

const usage = `route-webhook sends a vCluster's Ingress or Gateway route, whose backend is an alias, to the
Service at the end of the chain.

Usage:
  route-webhook --service NS/NAME [flags]

Flags:
`

type flags struct {
	routes.Options
	lameduck time.Duration
	version  bool
}

// parseFlags returns pflag.ErrHelp once it has written the help.
func parseFlags(args []string, help io.Writer) (f flags, err error) {
	set := pflag.NewFlagSet("route-webhook", pflag.ContinueOnError)
	set.SortFlags = false
	set.Usage = func() { fmt.Fprint(help, usage, set.FlagUsages()) }
	service := set.String("service", "", "its Service, as `NS/NAME`; its Secret and its webhook configuration have the same name")
	set.StringVar(&f.ClusterDomain, "cluster-domain", "cluster.local", "the host's `DOMAIN`")
	set.StringSliceVar(&f.VirtualDomains, "virtual-domain", nil, "a vCluster's `DOMAIN` other than cluster.local; repeatable")
	set.StringVar(&f.Kubeconfig, "kubeconfig", "", "the host's kubeconfig `FILE` (default: the pod's service account)")
	reviews := set.String("webhook-listen", ":9443", "the `ADDRESS` for admission reviews")
	set.StringVar(&f.Listen, "listen", ":8080", "the `ADDRESS` of /healthz, /readyz and /metrics")
	set.DurationVar(&f.lameduck, "lameduck", 0, "go on serving for this `DURATION` after SIGTERM")
	set.BoolVar(&f.version, "version", false, "print the version, and exit")

	if err := set.Parse(args); err != nil || f.version {
		return f, err
	}
	f.Service.Namespace, f.Service.Name, _ = strings.Cut(*service, "/")
	switch {
	case set.NArg() > 0:
		return f, fmt.Errorf("only flags are taken, got %q", set.Arg(0))
	case !kubename.IsLabel(f.Service.Namespace) || !kubename.IsLabel(f.Service.Name):
		return f, fmt.Errorf("--service wants NS/NAME, got %q", *service)
	case f.lameduck < 0:
		return f, fmt.Errorf("--lameduck wants 0 or more, got %s", f.lameduck)
	}
	_, _, listenErr := readAddress("--listen", f.Listen)
	f.Host, f.Port, err = readAddress("--webhook-listen", *reviews)
	err = errors.Join(err, listenErr, readDomain("--cluster-domain", &f.ClusterDomain))
	for i := range f.VirtualDomains {
		err = errors.Join(err, readDomain("--virtual-domain", &f.VirtualDomains[i]))
	}
	return f, err
}

func readAddress(flag, address string) (string, int, error) {
	host, text, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%s wants [HOST]:PORT, got %q", flag, address)
	}
	return host, int(port), nil
}

// readDomain puts a domain in lower case, with a final dot.
func readDomain(flag string, domain *string) error {
	name := strings.ToLower(strings.TrimSuffix(*domain, "."))
	if len(validation.IsDNS1123Subdomain(name)) > 0 || strings.HasSuffix("."+name, ".arpa") {
		return fmt.Errorf("%s wants a domain such as cluster.local, got %q", flag, *domain)
	}
	*domain = name + "."
	return nil
}
