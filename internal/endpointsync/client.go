package endpointsync

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// connect reads a kubeconfig or, with an empty path, the pod's own account. It sends no request.
func connect(cluster, kubeconfig, server string) (*kube.Client, error) {
	config, err := kube.Load(kubeconfig, kube.Target{Program: "endpoint-sync", Server: server})
	if err != nil && kubeconfig == "" {
		return nil, fmt.Errorf("outside a pod, give --host-kubeconfig FILE: %w", err)
	} else if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = 500, 1000
	health := &kube.Health{
		Server:    "the " + cluster + " API server",
		Failed:    func(problem string, err error) { slog.Error(problem, "error", err) },
		Recovered: func() { slog.Info("the " + cluster + " API server answers again") },
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport{cluster, health, health.Transport(next)}
	})
	return kube.NewClient(config)
}

// transport turns the fate of each request into a metric.
type transport struct {
	cluster string
	health  *kube.Health
	next    http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	up := 0.0
	if t.health.Up() {
		up = 1
	}
	apiUp.WithLabelValues(t.cluster).Set(up)
	return response, err
}
