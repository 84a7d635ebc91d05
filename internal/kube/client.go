package kube

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// Client reaches one cluster. For another API group, call its NewForConfigAndClient(Config, HTTP).
type Client struct {
	Config    *rest.Config
	HTTP      *http.Client
	Core      *coreclient.CoreV1Client
	Discovery *discoveryclient.DiscoveryV1Client
}

// NewClient does not contact the API server.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	if file := config.BearerTokenFile; file != "" {
		// This reads a rotated token as soon as the old one is refused, not a minute later.
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clientTransport{next} })
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	discovery, err := discoveryclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{Config: config, HTTP: httpClient, Core: core, Discovery: discovery}, nil
}
