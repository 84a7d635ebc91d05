// Package kube is how every program here reaches an API server: it loads credentials, connects,
// has client-go list and watch, and tracks the server's health.
package kube

import (
	"errors"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vclusterdns/vclusterdns/internal/version"
)

// Target says who connects, and to which of a kubeconfig's clusters.
type Target struct {
	// Program names the caller in the User-Agent.
	Program string
	// Context is empty for the kubeconfig's current one.
	Context string
	// Server, if set, is used in place of the context's URL.
	Server string
}

// Load reads a kubeconfig or, if path is empty, the pod's own service account.
func Load(path string, target Target) (*rest.Config, error) {
	if path == "" {
		return target.identify(rest.InClusterConfig())
	}
	file, err := ReadKubeconfig(path)
	if err != nil {
		return nil, err
	}
	return file.RESTConfig(target)
}

// Kubeconfig is a kubeconfig that has been read.
type Kubeconfig struct {
	*clientcmdapi.Config
	rules *clientcmd.ClientConfigLoadingRules
}

// ParseKubeconfig reads a kubeconfig that is in no file.
func ParseKubeconfig(data []byte) (*Kubeconfig, error) {
	config, err := clientcmd.Load(data)
	return &Kubeconfig{Config: config, rules: &clientcmd.ClientConfigLoadingRules{}}, err
}

// ReadKubeconfig reads a file or, if path is empty, those that kubectl would.
func ReadKubeconfig(path string) (*Kubeconfig, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	config, err := rules.Load()
	return &Kubeconfig{Config: config, rules: rules}, err
}

// RESTConfig uses the kubeconfig alone. Given an empty one, client-go's deferred loader would turn
// to the pod's own account, which may be in another cluster.
func (k *Kubeconfig) RESTConfig(target Target) (*rest.Config, error) {
	if clientcmdapi.IsConfigEmpty(k.Config) {
		return nil, errors.New("the kubeconfig is empty")
	}
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: target.Server}}
	loader := clientcmd.NewNonInteractiveClientConfig(*k.Config, target.Context, overrides, k.rules)
	return target.identify(loader.ClientConfig())
}

func (t Target) identify(config *rest.Config, err error) (*rest.Config, error) {
	if err != nil {
		return nil, err
	}
	config.UserAgent = t.Program + "/" + version.String()
	config.WarningHandler = rest.NoWarnings{} // every request for Endpoints draws one
	return config, nil
}
