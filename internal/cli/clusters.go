package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const clustersHelp = `After 'vcluster connect' no flag is needed: the context that it made names the
vCluster and the host. Otherwise --kubeconfig and --context lead to the host, and
--virtual-kubeconfig and --virtual-context to the vCluster.`

// clusterFlags say where the host and the vCluster are.
type clusterFlags struct {
	kubeconfig, context               string
	virtualKubeconfig, virtualContext string
	virtualServer                     string
	vcluster                          string
	corefile, hostCorefile            string
	timeout                           string
	dropIn                            bool
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.vcluster, "vcluster", "", "the vCluster, as `HOST_NS/NAME`; default: the context's, or the host's only one")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the host's kubeconfig `FILE`; default as for kubectl")
	flags.StringVar(&f.context, "context", "", "the host's kubeconfig context `NAME`")
	flags.StringVar(&f.virtualKubeconfig, "virtual-kubeconfig", "", "the vCluster's kubeconfig `FILE`; default: the host's")
	flags.StringVar(&f.virtualContext, "virtual-context", "", "the vCluster's kubeconfig context `NAME`")
	flags.StringVar(&f.virtualServer, "virtual-server", "", "`URL` of the vCluster's API, in place of its kubeconfig's")
	flags.StringVar(&f.corefile, "corefile", "", "read the vCluster's Corefile from `FILE`, not from the cluster")
	flags.StringVar(&f.hostCorefile, "host-corefile", "", "read the host's Corefile from `FILE`, not from the cluster")
	flags.BoolVar(&f.dropIn, "drop-in", false, "the vCluster's DNS is the drop-in image, renamed, and its log cannot be read")
	flags.StringVar(&f.timeout, "request-timeout", "30s", "the `DURATION` to wait for one API request; 0 is for ever")
	complete(cmd, "context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return contextNames(f.kubeconfig), cobra.ShellCompDirectiveNoFileComp
	})
	complete(cmd, "virtual-context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return contextNames(cmp.Or(f.virtualKubeconfig, f.kubeconfig)), cobra.ShellCompDirectiveNoFileComp
	})
	complete(cmd, "vcluster", cobra.NoFileCompletions)
}

func contextNames(path string) []string {
	config, err := kube.ReadKubeconfig(path)
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(config.Contexts))
}

// read checks the flags, and reads the Corefiles and kubeconfigs that they name.
func (f *clusterFlags) read() (source snapshot.Source, c contexts, err error) {
	source.DropIn = f.dropIn
	if f.vcluster != "" {
		source.VCluster, err = vcluster.ParseID(f.vcluster)
		if err != nil {
			return source, c, fmt.Errorf("--vcluster %w", err)
		}
	}
	if _, err := clientcmd.ParseTimeout(f.timeout); err != nil {
		return source, c, fmt.Errorf("--request-timeout wants a duration such as 30s, got %q", f.timeout)
	}
	if f.virtualServer != "" && !f.namesVirtual() {
		return source, c, errors.New("--virtual-server wants credentials too: give --virtual-kubeconfig or --virtual-context")
	}
	var insideErr, hostErr error
	source.Corefile, insideErr = readCorefile(f.corefile)
	source.HostCorefile, hostErr = readCorefile(f.hostCorefile)
	c, err = f.contexts(source.VCluster.Name)
	return source, c, cmp.Or(insideErr, hostErr, err)
}

func (f *clusterFlags) namesVirtual() bool {
	return f.virtualKubeconfig != "" || f.virtualContext != ""
}

// kubeContext is one context of a kubeconfig. path is empty for kubectl's default files.
type kubeContext struct {
	*kube.Kubeconfig
	path, name string
}

// contexts is what the flags and the kubeconfigs say, before any cluster is asked.
type contexts struct {
	// virtual has no name if nothing says which context is the vCluster's.
	host, virtual kubeContext
	// connected is what the name of a context from `vcluster connect` says of the vCluster.
	connected vcluster.Connection
}

// contexts finds the host's context and the vCluster's. wanted is the name that --vcluster gives, if any.
func (f *clusterFlags) contexts(wanted string) (contexts, error) {
	config, err := kube.ReadKubeconfig(f.kubeconfig)
	if err != nil {
		return contexts{}, fmt.Errorf("--kubeconfig: %w", err)
	}
	c := contexts{
		host:    kubeContext{config, f.kubeconfig, cmp.Or(f.context, config.CurrentContext)},
		virtual: kubeContext{config, f.kubeconfig, f.virtualContext},
	}
	current, _ := vcluster.ParseConnectContext(config.CurrentContext)
	switch {
	case f.context != "":
		// An explicit --context is the host even if it is a vCluster itself, since vClusters nest.
		// A current context from vCluster's platform still says which vCluster is meant.
		if current.Driver == vcluster.Platform && f.context != config.CurrentContext {
			c.connected = current
		}
	case current.HostContext != "" && config.Contexts[current.HostContext] != nil:
		c.host.name, c.connected = current.HostContext, current
	case current.Driver == vcluster.Platform:
		return c, fmt.Errorf("the context %s does not lead to its host; "+
			"give the context of the cluster that the vCluster runs on with --context", c.host.name)
	case current.Driver == vcluster.Docker && !f.namesVirtual() && wanted == "":
		// If a flag names a vCluster, this context is that one's host instead.
		c.connected = current
	}
	if f.virtualKubeconfig != "" {
		virtual, err := kube.ReadKubeconfig(f.virtualKubeconfig)
		if err != nil {
			return c, fmt.Errorf("--virtual-kubeconfig: %w", err)
		}
		c.virtual = kubeContext{virtual, f.virtualKubeconfig, cmp.Or(f.virtualContext, virtual.CurrentContext)}
	}
	isWanted := wanted == "" || c.connected.Driver == vcluster.Platform && c.connected.VCluster.Name == wanted
	if given, ok := vcluster.ParseConnectContext(c.virtual.name); ok {
		c.connected = given
	} else if c.connected.Driver != "" && !f.namesVirtual() && isWanted {
		c.virtual.name = config.CurrentContext
	}
	return c, nil
}

// hostSource connects to the host alone.
func (f *clusterFlags) hostSource() (snapshot.Source, error) {
	source, c, err := f.read()
	if err != nil {
		return source, err
	}
	source.Host, err = f.hostClient(c.host)
	return source, err
}

// source connects to the host and, if it can be found, to the vCluster.
func (f *clusterFlags) source(ctx context.Context) (snapshot.Source, error) {
	source, c, err := f.read()
	if err != nil {
		return source, err
	}
	if c.virtual.name != "" || f.namesVirtual() {
		source.Virtual, err = f.virtualClient(c.virtual)
		if err != nil {
			return source, err
		}
	}
	if c.connected.Driver == vcluster.Docker {
		return f.standalone(source, c.connected.VCluster.Name)
	}
	source.Host, err = f.hostClient(c.host)
	if err != nil {
		return source, err
	}
	source.VCluster = cmp.Or(source.VCluster, c.connected.VCluster)
	if source.VCluster.Namespace == "" {
		source.VCluster, err = snapshot.FindVCluster(ctx, source.Host, source.Virtual, source.VCluster.Name)
	}
	if errors.Is(err, snapshot.ErrNoVCluster) && source.Virtual == nil && snapshot.IsStandalone(ctx, source.Host) {
		source.Host, source.Virtual = nil, source.Host
		return f.standalone(source, "vcluster")
	}
	if err != nil || source.Virtual != nil {
		return source, err
	}
	c.virtual.name = connectContext(c.host, source.VCluster)
	if c.virtual.name != "" {
		source.Virtual, err = f.virtualClient(c.virtual)
	} else if f.corefile != "" || f.dropIn {
		err = fmt.Errorf("--corefile and --drop-in are of no use without a way into the vCluster: %s", howToReach(source.VCluster))
	}
	return source, err
}

func (f *clusterFlags) standalone(source snapshot.Source, name string) (snapshot.Source, error) {
	if f.hostCorefile != "" || f.vcluster != "" {
		return source, errors.New("this vCluster is standalone, so --vcluster and --host-corefile have no host to apply to")
	}
	source.VCluster = vcluster.StandaloneID(name)
	return source, nil
}

// connectContext finds the context that `vcluster connect` has left for a vCluster, or returns "".
func connectContext(host kubeContext, vc vcluster.ID) string {
	var platform []string
	for name := range host.Contexts {
		c, _ := vcluster.ParseConnectContext(name)
		switch {
		case c.HostContext != host.name:
		case c.VCluster == vc:
			return name
		case c.Driver == vcluster.Platform && c.VCluster.Name == vc.Name:
			platform = append(platform, name)
		}
	}
	if len(platform) != 1 {
		return ""
	}
	return platform[0]
}

func (f *clusterFlags) hostClient(c kubeContext) (*snapshot.Client, error) {
	client, err := f.client(c, "")
	if err != nil {
		return nil, fmt.Errorf("host (--kubeconfig, --context): %w", err)
	}
	return client, nil
}

func (f *clusterFlags) virtualClient(c kubeContext) (*snapshot.Client, error) {
	client, err := f.client(c, f.virtualServer)
	if err != nil {
		return nil, fmt.Errorf("vCluster (--virtual-kubeconfig, --virtual-context): %w", err)
	}
	return client, nil
}

func (f *clusterFlags) client(c kubeContext, server string) (*snapshot.Client, error) {
	if c.name == "" {
		return nil, errors.New("found no kubeconfig with a current context")
	}
	if c.Contexts[c.name] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q", c.name)
	}
	config, err := c.RESTConfig(kube.Target{Program: "vclusterdns", Context: c.name, Server: server})
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // Requests are made one at a time, so they need no rate limit.
	config.ContentType = runtime.ContentTypeProtobuf
	config.Timeout, _ = clientcmd.ParseTimeout(f.timeout) // read has checked the flag.
	client := &snapshot.Client{ContextFlag: shellFlag("context", c.name)}
	client.Kubectl = "kubectl" + shellFlag("kubeconfig", c.path) + client.ContextFlag + shellFlag("server", server)
	client.Interface, err = kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	client.Dynamic, err = dynamic.NewForConfig(config)
	return client, err
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellFlag writes a flag for a command that is to be pasted, or nothing for an empty value.
func shellFlag(name, value string) string {
	if value == "" {
		return ""
	}
	if !plainWord.MatchString(value) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return " --" + name + " " + value
}

func readCorefile(path string) (snapshot.File, error) {
	if path == "" {
		return snapshot.File{}, nil
	}
	data, err := readFile(path)
	return snapshot.File{Name: path, Text: string(data)}, err
}

// howToReach says how to give the CLI a way into a vCluster.
func howToReach(v vcluster.ID) string {
	return fmt.Sprintf("run `vcluster connect %s -n %s`, or give --virtual-kubeconfig or --virtual-context", v.Name, v.Namespace)
}
