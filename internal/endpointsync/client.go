package endpointsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vclusterdns/vclusterdns/internal/version"
)

// client reaches one cluster.
type client struct {
	core      *coreclient.CoreV1Client
	discovery *discoveryclient.DiscoveryV1Client
	leases    *coordinationclient.CoordinationV1Client
}

func hostClient(kubeconfig string) (*client, error) {
	if kubeconfig != "" {
		return loadClient("host", kubeconfig, "")
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("outside a pod, give --host-kubeconfig FILE: %w", err)
	}
	return newClient("host", config)
}

func loadClient(cluster, kubeconfig, server string) (*client, error) {
	// The deferred loader would turn to the pod's own account, on the host, if the file were empty.
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	file, err := rules.Load()
	if err != nil {
		return nil, err
	}
	if clientcmdapi.IsConfigEmpty(file) {
		return nil, errors.New("the kubeconfig is empty")
	}
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: server}}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", overrides, rules).ClientConfig()
	if err != nil {
		return nil, err
	}
	return newClient(cluster, config)
}

func newClient(cluster string, config *rest.Config) (*client, error) {
	config.UserAgent = "endpoint-sync/" + version.String()
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS, config.Burst = 500, 1000
	config.WarningHandler = rest.NoWarnings{} // every request for Endpoints draws one
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &reachability{cluster: cluster, next: next} })
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var c client
	if c.core, err = coreclient.NewForConfigAndClient(config, shared); err != nil {
		return nil, err
	}
	if c.discovery, err = discoveryclient.NewForConfigAndClient(config, shared); err != nil {
		return nil, err
	}
	c.leases, err = coordinationclient.NewForConfigAndClient(config, shared)
	return &c, err
}

// reachability turns the fate of each request into a metric, and a change of it into a log line.
type reachability struct {
	cluster string
	next    http.RoundTripper
	down    atomic.Bool
}

func (r *reachability) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	switch {
	case errors.Is(request.Context().Err(), context.Canceled):
	case err != nil:
		r.failed("is unreachable", err)
	case response.StatusCode == http.StatusUnauthorized:
		r.failed("refuses the credentials", errors.New(response.Status))
	default:
		apiUp.WithLabelValues(r.cluster).Set(1)
		if r.down.Swap(false) {
			slog.Info("the " + r.cluster + " API server answers again")
		}
	}
	return response, err
}

func (r *reachability) failed(how string, err error) {
	apiUp.WithLabelValues(r.cluster).Set(0)
	if !r.down.Swap(true) {
		slog.Error("the "+r.cluster+" API server "+how, "error", err)
	}
}
