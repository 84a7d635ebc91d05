package vclusterdns

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// connection is what an index is read from.
type connection struct {
	config *rest.Config
	scope  watch.Scope
	// id is equal for connections that can share an index.
	id connectionID
}

type connectionID [sha256.Size]byte

func loadConnection(options *config.Options) (connection, error) {
	restConfig, err := loadConfig(options)
	if err != nil {
		return connection{}, err
	}
	if restConfig.BearerTokenFile != "" {
		restConfig.BearerToken = "" // a rotated token is the same connection
	}
	scope := watch.Scope{Inside: options.Inside, LearnInside: options.LearnInside, Namespaces: options.Namespaces}
	var proxy *url.URL
	if restConfig.Proxy != nil { // a kubeconfig's proxy-url, which is the same for every request
		proxy, err = restConfig.Proxy(&http.Request{})
		if err != nil {
			return connection{}, err
		}
	}
	identity, err := json.Marshal([]any{
		scope, restConfig.Host, fmt.Sprint(proxy), restConfig.DisableCompression, restConfig.TLSClientConfig,
		restConfig.BearerToken, restConfig.BearerTokenFile, restConfig.Username, restConfig.Password,
		restConfig.Impersonate, restConfig.AuthProvider, restConfig.ExecProvider,
	})
	return connection{config: restConfig, scope: scope, id: sha256.Sum256(identity)}, err
}

func loadConfig(options *config.Options) (*rest.Config, error) {
	restConfig, err := kube.Load(options.Kubeconfig, kube.Target{Program: config.Name, Context: options.KubeContext})
	switch {
	case err == nil:
		return restConfig, nil
	case options.Kubeconfig == "":
		return nil, options.Lines[config.Name].Errorf("outside a pod, give kubeconfig FILE [CONTEXT]: %w", err)
	}
	return nil, options.Lines["kubeconfig"].Errorf("kubeconfig FILE [CONTEXT] cannot use %q: %w", options.Kubeconfig, err)
}
