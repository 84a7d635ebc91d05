package endpointsync

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// The clusters, as the log and the metrics call them.
const (
	hostCluster    = "host"
	virtualCluster = "virtual"
)

// ConnectHost prepares a connection to the host's API server. It sends no request.
func ConnectHost(config *rest.Config) (cache.Cluster, error) {
	return connect(hostCluster, config, slog.Error)
}

// ConnectVirtual does the same for the vCluster's. An outage there is only a warning, since the
// vCluster may be asleep or paused.
func ConnectVirtual(config *rest.Config) (cache.Cluster, error) {
	return connect(virtualCluster, config, slog.Warn)
}

func connect(name string, config *rest.Config, logOutage func(string, ...any)) (cache.Cluster, error) {
	health := &kube.Health{
		Server:    "the " + name + " API server",
		Failed:    func(problem string, err error) { logOutage(problem, "error", err) },
		Recovered: func() { slog.Info("the " + name + " API server answers again") },
	}
	config = rest.CopyConfig(config)
	config.Wrap(health.Transport)
	config.QPS, config.Burst = 500, 1000
	client, err := kube.NewClient(config)
	if err != nil {
		return cache.Cluster{}, err
	}
	leases, err := coordinationclient.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return cache.Cluster{}, err
	}
	authorization, err := authorizationclient.NewForConfigAndClient(client.Config, client.HTTP)
	return cache.Cluster{Name: name, Client: client, Leases: leases, Authorization: authorization, Health: health}, err
}

// outage reports whether a request failed because the API server is away, as its health has told.
func outage(cluster cache.Cluster, err error) bool {
	if cluster.Health.Up() {
		return false
	}
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code == http.StatusBadGateway || status.ErrStatus.Code == http.StatusServiceUnavailable
	}
	_, unanswered := errors.AsType[*url.Error](err)
	return unanswered
}
