package endpointsync

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The clusters, as the log and the metrics call them.
const (
	hostCluster    = "host"
	virtualCluster = "virtual"
)

// connect reads a kubeconfig or, with an empty path, the pod's own account. It sends no request.
func connect(cluster, kubeconfig, server string) (cache.Cluster, error) {
	config, err := kube.Load(kubeconfig, kube.Target{Program: "endpoint-sync", Server: server})
	if err != nil && kubeconfig == "" {
		return cache.Cluster{}, fmt.Errorf("outside a pod, give --host-kubeconfig FILE: %w", err)
	} else if err != nil {
		return cache.Cluster{}, err
	}
	config.QPS, config.Burst = 500, 1000
	log := slog.Error
	if cluster == virtualCluster {
		log = slog.Warn // it may only be asleep or paused
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return letSleep{next} })
	}
	health := &kube.Health{
		Server:    "the " + cluster + " API server",
		Failed:    func(problem string, err error) { log(problem, "error", err) },
		Recovered: func() { slog.Info("the " + cluster + " API server answers again") },
	}
	config.Wrap(health.Transport)
	client, err := kube.NewClient(config)
	return cache.Cluster{Client: client, Health: health}, err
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
	_, unanswered := errors.AsType[*url.Error](err)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return !cluster.Health.Up() &&
		(unanswered || answered && (status.ErrStatus.Code == http.StatusBadGateway || status.ErrStatus.Code == http.StatusServiceUnavailable))
}
