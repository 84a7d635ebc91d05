package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const usage = `endpoint-sync replicates Services between a vCluster and its host, and keeps their endpoints right.

Usage:
  endpoint-sync --config FILE --vcluster HOST_NS/NAME --virtual-kubeconfig FILE [flags]
  endpoint-sync release --vcluster HOST_NS/NAME --virtual-kubeconfig FILE [flags]
  endpoint-sync sidecar [--mappings TEXT] [--release]

release hands everything back to vCluster, and exits.
sidecar runs in vCluster's control-plane pod and serves vCluster's own list. It has flags of its own,
which "sidecar --help" lists, and it never exits by itself.

Flags:
`

type flags struct {
	// Options has no connections yet.
	endpointsync.Options
	configFile        string
	hostKubeconfig    string // empty in a pod
	virtualKubeconfig string
	virtualServer     string // empty for the kubeconfig's own
	listen            string
	release           bool
	// unused lists the flags that were given, but that release has no use for.
	unused []string
}

// parseFlags returns flag.ErrHelp once it has written the help.
func parseFlags(args []string, help io.Writer) (flags, error) {
	var f flags
	var vclusterFlag string
	var version bool
	set := flag.NewFlagSet("endpoint-sync", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.configFile, "config", "", "a `FILE` in the shape of vcluster.yaml; read again when it changes")
	set.StringVar(&vclusterFlag, "vcluster", "", "the vCluster, as `HOST_NS/NAME`")
	set.StringVar(&f.virtualKubeconfig, "virtual-kubeconfig", "", "the vCluster's kubeconfig `FILE`; read again when it changes")
	set.StringVar(&f.virtualServer, "virtual-server", "", "a `URL` that replaces the address in the vCluster's kubeconfig")
	set.StringVar(&f.hostKubeconfig, "host-kubeconfig", "", "the host's kubeconfig `FILE`; default: the pod's service account")
	set.BoolVar(&f.LeaderElect, "leader-elect", false, "write only while holding the Lease NAME-endpoint-sync in HOST_NS")
	set.StringVar(&f.listen, "listen", ":8080", "the `ADDRESS` of /healthz, /readyz and /metrics; default :8080")
	set.BoolVar(&f.RescueEndpoints, "rescue-endpoints", false, "publish a twin's endpoints while the vCluster's own are missing")
	set.BoolVar(&f.ToHost, "to-host", false, "also serve the toHost list, which writes Services in HOST_NS")
	set.StringVar(&f.HostDomain, "host-domain", "cluster.local", "the host's cluster `DOMAIN`; default cluster.local")
	set.StringVar(&f.VirtualDomain, "virtual-domain", "", "the vCluster's own cluster `DOMAIN`, if it has one besides cluster.local")
	set.BoolVar(&f.release, "release", false, "the same as the subcommand release")
	set.BoolVar(&version, "version", false, "print the version, and exit")

	err := set.Parse(args)
	if err == nil && set.Arg(0) == "release" {
		err = set.Parse(set.Args()[1:])
		f.release = true
	}
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(help, usage)
		set.VisitAll(func(option *flag.Flag) {
			value, meaning := flag.UnquoteUsage(option)
			fmt.Fprintf(help, "  --%-25s %s\n", option.Name+" "+value, meaning)
		})
	}
	switch {
	case err != nil:
		return f, err
	case version:
		return f, controller.ErrVersion
	case set.NArg() > 0:
		return f, fmt.Errorf("only flags are taken, got %q; the subcommands are release and sidecar", set.Arg(0))
	case f.configFile == "" && !f.release:
		return f, errors.New("--config FILE is required")
	case vclusterFlag == "":
		return f, errors.New("--vcluster HOST_NS/NAME is required")
	case f.virtualKubeconfig == "":
		return f, errors.New("--virtual-kubeconfig FILE is required")
	case f.virtualServer != "" && scheme(f.virtualServer) != "https" && scheme(f.virtualServer) != "http":
		return f, fmt.Errorf("--virtual-server wants https://HOST[:PORT], got %q", f.virtualServer)
	case f.listen == "":
		return f, errors.New(`--listen wants [HOST]:PORT, got ""`)
	}
	f.VCluster, err = vcluster.ParseID(vclusterFlag)
	if err != nil {
		return f, fmt.Errorf("--vcluster: %w", err)
	}
	f.HostDomain, err = controller.ParseDomain("--host-domain", f.HostDomain)
	if err != nil {
		return f, err
	}
	if f.VirtualDomain != "" {
		f.VirtualDomain, err = controller.ParseDomain("--virtual-domain", f.VirtualDomain)
		if err != nil {
			return f, err
		}
	}
	set.Visit(func(option *flag.Flag) {
		if f.release && slices.Contains([]string{"config", "listen", "rescue-endpoints"}, option.Name) {
			f.unused = append(f.unused, "--"+option.Name)
		}
	})
	return f, nil
}

// scheme is empty unless address is a URL with a host.
func scheme(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return ""
	}
	return parsed.Scheme
}
