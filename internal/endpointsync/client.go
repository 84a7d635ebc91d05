package endpointsync

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The clusters, as the log and the metrics call them.
const (
	hostCluster    = "host"
	virtualCluster = "virtual"
)

// ConnectHost prepares a connection to the host's API server. It sends no request.
func ConnectHost(config *rest.Config) (cache.Cluster, error) {
	return connect(hostCluster, rest.CopyConfig(config), slog.Error)
}

// ConnectVirtual does the same for the vCluster's. An outage there is only a warning, since the
// vCluster may be asleep or paused.
func ConnectVirtual(config *rest.Config) (cache.Cluster, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return letSleep{next} })
	return connect(virtualCluster, config, slog.Warn)
}

func connect(name string, config *rest.Config, logOutage func(string, ...any)) (cache.Cluster, error) {
	health := &kube.Health{
		Server:    "the " + name + " API server",
		Failed:    func(problem string, err error) { logOutage(problem, "error", err) },
		Recovered: func() { slog.Info("the " + name + " API server answers again") },
	}
	config.Wrap(health.Transport)
	config.QPS, config.Burst = 500, 1000
	client, err := kube.NewClient(config)
	if err != nil {
		return cache.Cluster{}, err
	}
	leases, err := coordinationclient.NewForConfigAndClient(client.Config, client.HTTP)
	return cache.Cluster{Name: name, Client: client, Leases: leases, Health: health}, err
}

// letSleep keeps our requests from counting as activity, which would keep a vCluster awake or wake it.
type letSleep struct{ next http.RoundTripper }

func (t letSleep) RoundTrip(request *http.Request) (*http.Response, error) {
	request = utilnet.CloneRequest(request)
	request.Header.Set(vcluster.SleepModeIgnoreHeader, "true")
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections, to close them.
func (t letSleep) WrappedRoundTripper() http.RoundTripper { return t.next }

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
