package endpointsync

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	mappingStates = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "endpoint_sync_mappings", Help: "Mappings by state. Only the leader counts them.",
	}, []string{"state"})
	apiUp = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "endpoint_sync_api_up", Help: "1 if the API server answered the last request and accepted its credentials.",
	}, []string{"cluster"})
	fileValid = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "endpoint_sync_file_valid", Help: "0 while an edit of the file is refused and the last good one is in use.",
	}, []string{"file"})
	leading = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "endpoint_sync_leader", Help: "1 in the process that writes.",
	})
	writes = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_writes_total", Help: "Write requests sent to the vCluster.",
	})
	failures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_errors_total", Help: "Attempts that failed and will be repeated.",
	})
	rescuedServices = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "endpoint_sync_rescued_services", Help: "Services that have rescued endpoints now.",
	})
)
