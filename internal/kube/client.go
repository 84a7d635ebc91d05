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
func NewClient(config *rest.Config) (c *Client, err error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	if file := config.BearerTokenFile; file != "" {
		// This reads a rotated token as soon as the old one is refused, not a minute later.
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	c = &Client{Config: config}
	if c.HTTP, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	if c.Core, err = coreclient.NewForConfigAndClient(config, c.HTTP); err != nil {
		return nil, err
	}
	c.Discovery, err = discoveryclient.NewForConfigAndClient(config, c.HTTP)
	return c, err
}
