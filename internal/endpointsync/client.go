package endpointsync

import (
	"log/slog"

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
	return cache.Cluster{Name: name, Client: client, Leases: leases, Health: health}, err
}
