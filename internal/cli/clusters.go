package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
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

// source connects to the host and, if it can be found, to the vCluster.
func (f *clusterFlags) source(cmd *cobra.Command) (source snapshot.Source, err error) {
	if f.vcluster != "" {
		if source.VCluster, err = vcluster.ParseID(f.vcluster); err != nil {
			return source, fmt.Errorf("--vcluster %w", err)
		}
	}
	if _, err := clientcmd.ParseTimeout(f.timeout); err != nil {
		return source, fmt.Errorf("--request-timeout wants a duration such as 30s, got %q", f.timeout)
	}
	if f.virtualServer != "" && f.virtualKubeconfig == "" && f.virtualContext == "" {
		return source, errors.New("--virtual-server wants credentials too: give --virtual-kubeconfig or --virtual-context")
	}
	if source.Corefile, err = readCorefile(f.corefile); err != nil {
		return source, err
	}
	if source.HostCorefile, err = readCorefile(f.hostCorefile); err != nil {
		return source, err
	}
	hostConfig, err := kube.ReadKubeconfig(f.kubeconfig)
	if err != nil {
		return source, fmt.Errorf("--kubeconfig: %w", err)
	}
	virtualConfig, virtualContext := hostConfig, f.virtualContext
	if f.virtualKubeconfig != "" {
		if virtualConfig, err = kube.ReadKubeconfig(f.virtualKubeconfig); err != nil {
			return source, fmt.Errorf("--virtual-kubeconfig: %w", err)
		}
		virtualContext = cmp.Or(virtualContext, virtualConfig.CurrentContext)
	}

	named, _, _ := vcluster.ParseConnectContext(virtualContext)
	hostContext := cmp.Or(f.context, hostConfig.CurrentContext)
	// An explicit --context is the host even if it is a vCluster itself: they nest.
	if current, itsHost, ok := vcluster.ParseConnectContext(hostContext); ok && f.context == "" && hostConfig.Contexts[itsHost] != nil {
		hostContext, named = itsHost, cmp.Or(named, current)
	}
	if source.Host, err = f.client(hostConfig, hostContext, ""); err != nil {
		return source, fmt.Errorf("host (--kubeconfig, --context): %w", err)
	}
	if source.VCluster = cmp.Or(source.VCluster, named); source.VCluster == (vcluster.ID{}) {
		if source.VCluster, err = snapshot.FindVCluster(cmd.Context(), source.Host); err != nil {
			return source, err
		}
	}

	if connected := source.VCluster.ConnectContext(hostContext); virtualContext == "" && virtualConfig.Contexts[connected] != nil {
		virtualContext = connected
	}
	if virtualContext == "" && f.virtualKubeconfig == "" {
		if source.Corefile != nil {
			return source, fmt.Errorf("--corefile is of no use without a way into the vCluster: %s", howToReach(source.VCluster))
		}
		return source, nil
	}
	if source.Virtual, err = f.client(virtualConfig, virtualContext, f.virtualServer); err != nil {
		return source, fmt.Errorf("vCluster (--virtual-kubeconfig, --virtual-context): %w", err)
	}
	return source, nil
}

func (f *clusterFlags) client(kubeconfig *kube.Kubeconfig, context, server string) (kubernetes.Interface, error) {
	if context == "" {
		return nil, errors.New("found no kubeconfig with a current context")
	}
	if kubeconfig.Contexts[context] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q", context)
	}
	config, err := kubeconfig.RESTConfig(kube.Target{Program: "vclusterdns", Context: context, Server: server})
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // requests are made one at a time
	if config.Timeout, err = clientcmd.ParseTimeout(f.timeout); err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

func readCorefile(path string) ([]snapshot.Corefile, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readFile(path)
	return []snapshot.Corefile{{Name: path, Text: string(data)}}, err
}

// howToReach says how to give the CLI a way into a vCluster.
func howToReach(v vcluster.ID) string {
	return fmt.Sprintf("run `vcluster connect %s -n %s`, or give --virtual-kubeconfig or --virtual-context", v.Name, v.Namespace)
}
