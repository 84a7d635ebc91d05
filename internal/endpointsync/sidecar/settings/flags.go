package settings

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	// Subcommand is the first argument of a sidecar.
	Subcommand = "sidecar"
	// DefaultListen has a port that nothing in vCluster's control-plane pod uses.
	DefaultListen = ":9155"
)

// Flags is a sidecar's command line.
type Flags struct {
	// Mappings is nil without --mappings.
	Mappings        *string
	Release         bool
	RescueEndpoints bool
	HostDomain      string
	Listen          string

	// These are for running outside the pod, and empty in it.
	Pod                           kubename.Ref
	HostKubeconfig, VirtualServer string

	// Mistake is what is wrong with the command line. The other fields then hold what could be read,
	// which is enough to report it.
	Mistake error
}

// Find returns the flags of the endpoint-sync sidecar in a control-plane pod, and its container's name.
func Find(pod corev1.PodSpec) (flags Flags, container string, found bool) {
	for _, c := range pod.Containers {
		args := c.Args
		if len(c.Command) > 0 {
			args = slices.Concat(c.Command[1:], c.Args)
		}
		names := strings.Join(append([]string{c.Name, c.Image}, c.Command...), " ")
		if strings.Contains(names, "endpoint-sync") && !NamesVCluster(args) {
			return ParseFlags(args), c.Name, true
		}
	}
	return Flags{}, "", false
}

// NamesVCluster reports whether a command line has --vcluster, and does not begin with the subcommand.
// In a pod, any other is a sidecar's.
func NamesVCluster(args []string) bool {
	isFlag := func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "--vcluster" || name == "-vcluster"
	}
	return slices.ContainsFunc(args, isFlag) && args[0] != Subcommand
}

// ParseFlags reads a program's arguments, which may begin with the subcommand. It goes on after a
// mistake, and keeps the first.
func ParseFlags(args []string) Flags {
	flags := Flags{HostDomain: "cluster.local", Listen: DefaultListen}
	if len(args) > 0 && args[0] == Subcommand {
		args = args[1:]
	}
	set := flags.flagSet()
	for len(args) > 0 {
		err := set.Parse(args)
		rest := set.Args()
		switch {
		case errors.Is(err, flag.ErrHelp):
			err = fmt.Errorf("%w, but a sidecar never exits by itself", err)
		case err == nil && len(rest) > 0 && rest[0] == Subcommand:
			err = errors.New("sidecar must be the first argument")
		case err == nil && len(rest) > 0:
			err = fmt.Errorf("only flags are taken, got %.140q; the first argument may be %s", rest[0], Subcommand)
		}
		if flags.Mistake == nil {
			flags.Mistake = err
		}
		if len(rest) == len(args) {
			rest = rest[1:] // the flag package has not consumed the wrong argument
		}
		args = rest
	}
	return flags
}

// PrintFlags writes a line of help for each flag.
func PrintFlags(w io.Writer) {
	new(Flags).flagSet().VisitAll(func(option *flag.Flag) {
		value, meaning := flag.UnquoteUsage(option)
		fmt.Fprintf(w, "  --%-25s %s\n", option.Name+" "+value, meaning)
	})
}

func (f *Flags) flagSet() *flag.FlagSet {
	set := flag.NewFlagSet(Subcommand, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Func("mappings", "YAML `TEXT` with the lists fromHost and toHost, on top of vCluster's fromHost", f.setMappings)
	set.BoolVar(&f.Release, "release", false, "hand everything back to vCluster, and then idle")
	set.BoolVar(&f.RescueEndpoints, "rescue-endpoints", false, "publish a twin's endpoints while the vCluster's own are missing")
	set.Func("host-domain", "the host's cluster `DOMAIN`; default cluster.local", f.setHostDomain)
	set.Func("listen", "the `ADDRESS` of /healthz and /metrics; default "+DefaultListen, f.setListen)
	set.Func("pod", "the control-plane pod, as `HOST_NS/POD`; default: the one that it runs in", f.setPod)
	set.StringVar(&f.HostKubeconfig, "host-kubeconfig", "", "the host's kubeconfig `FILE`; default: the pod's service account")
	set.Func("virtual-server", "the `URL` of the vCluster's API; default: the one in the same pod", f.setVirtualServer)
	return set
}

func (f *Flags) setMappings(text string) error {
	if f.Mappings != nil {
		return errors.New("it is given twice; put both lists in one text")
	}
	f.Mappings = &text
	return nil
}

func (f *Flags) setHostDomain(text string) error {
	domain := strings.ToLower(strings.TrimSuffix(text, "."))
	if len(validation.IsDNS1123Subdomain(domain)) > 0 {
		return errors.New("it wants a domain such as cluster.local")
	}
	f.HostDomain = domain
	return nil
}

func (f *Flags) setListen(address string) error {
	_, digits, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("it wants [HOST]:PORT")
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return errors.New("it wants [HOST]:PORT, with a port up to 65535")
	}
	if vcluster.IsControlPlanePort(int(port)) {
		return errors.New("vCluster's control plane may need that port; choose another")
	}
	f.Listen = address
	return nil
}

func (f *Flags) setPod(text string) error {
	namespace, name, _ := strings.Cut(text, "/")
	if !kubename.IsLabel(namespace) || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("it wants HOST_NS/POD")
	}
	f.Pod = kubename.Ref{Namespace: namespace, Name: name}
	return nil
}

func (f *Flags) setVirtualServer(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" {
		return errors.New("it wants https://HOST[:PORT]")
	}
	f.VirtualServer = address
	return nil
}
