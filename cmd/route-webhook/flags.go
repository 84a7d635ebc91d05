package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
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
}

// parseFlags returns flag.ErrHelp once it has written the help.
func parseFlags(args []string, help io.Writer) (flags, error) {
	var f flags
	var policy plan.PolicyFlags
	set := pflag.NewFlagSet("route-webhook", pflag.ContinueOnError)
	set.SortFlags = false
	set.Usage = func() { fmt.Fprint(help, usage, set.FlagUsages()) }
	service := set.String("service", "", "its Service, as `NS/NAME`; its Secret and its webhook configuration have the same name")
	clusterDomain := set.String("cluster-domain", "cluster.local", "the host's `DOMAIN`")
	virtualDomains := set.StringSlice("virtual-domain", nil, "a vCluster's `DOMAIN` other than cluster.local; repeatable")
	policy.AddTo(set)
	set.StringVar(&f.Kubeconfig, "kubeconfig", "", "the host's kubeconfig `FILE` (default: the pod's service account)")
	reviews := set.String("webhook-listen", ":9443", "the `ADDRESS` for admission reviews")
	set.StringVar(&f.Listen, "listen", ":8080", "the `ADDRESS` of /healthz, /readyz and /metrics")
	set.DurationVar(&f.lameduck, "lameduck", 0, "go on serving for this `DURATION` after SIGTERM")
	version := set.Bool("version", false, "print the version, and exit")

	err := set.Parse(args)
	f.Service.Namespace, f.Service.Name, _ = strings.Cut(*service, "/")
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return f, flag.ErrHelp
	case err != nil:
		return f, err
	case *version:
		return f, controller.ErrVersion
	case set.NArg() > 0:
		return f, fmt.Errorf("only flags are taken, got %q", set.Arg(0))
	case !kubename.IsLabel(f.Service.Namespace) || !kubename.IsLabel(f.Service.Name):
		return f, fmt.Errorf("--service wants NS/NAME, got %q", *service)
	case f.lameduck < 0:
		return f, fmt.Errorf("--lameduck wants 0 or more, got %s", f.lameduck)
	}

	var reviewsErr, domainErr, policyErr error
	_, _, listenErr := readAddress("--listen", f.Listen)
	f.Host, f.Port, reviewsErr = readAddress("--webhook-listen", *reviews)
	f.ClusterDomain, domainErr = readDomain("--cluster-domain", *clusterDomain)
	f.Policy, policyErr = policy.Policy()
	problems := []error{reviewsErr, listenErr, domainErr, policyErr}
	for _, text := range *virtualDomains {
		domain, err := readDomain("--virtual-domain", text)
		f.VirtualDomains = append(f.VirtualDomains, domain)
		problems = append(problems, err)
	}
	return f, errors.Join(problems...)
}

func readAddress(flagName, address string) (string, int, error) {
	host, text, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return "", 0, fmt.Errorf("%s wants [HOST]:PORT, got %q", flagName, address)
	}
	return host, int(port), nil
}

// readDomain returns a domain in lower case, with a final dot.
func readDomain(flagName, text string) (string, error) {
	domain, err := controller.ParseDomain(flagName, text)
	if strings.HasSuffix("."+domain, ".arpa") {
		return "", fmt.Errorf("%s wants a domain such as cluster.local, got %q", flagName, text)
	}
	return domain + ".", err
}
