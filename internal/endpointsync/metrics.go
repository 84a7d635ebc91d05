package endpointsync

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	fileValid = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "endpoint_sync_file_valid", Help: "0 while an edit of the file is refused and the last good one is in use.",
	}, []string{"file"})
	writes = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_writes_total", Help: "Write requests sent to either cluster, but for the Lease.",
	})
	failures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_errors_total", Help: "Attempts that failed and will be repeated.",
	})

	mappingStates   = prometheus.NewDesc("endpoint_sync_mappings", "Mappings by state. Only the leader counts them.", []string{"state"}, nil)
	apiUp           = prometheus.NewDesc("endpoint_sync_api_up", "1 if the API server answers, and accepts the credentials.", []string{"cluster"}, nil)
	leading         = prometheus.NewDesc("endpoint_sync_leader", "1 in the process that writes.", nil, nil)
	rescuedServices = prometheus.NewDesc("endpoint_sync_rescued_services", "Services that have rescued endpoints now.", nil, nil)
)

// Describe is part of prometheus.Collector.
func (r *Replicator) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(r, out) }

// Collect reads the gauges off the present state.
func (r *Replicator) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	number := map[bool]int{true: 1}
	virtual, _ := r.kubeconfig.current()
	gauge(apiUp, number[r.hostAPI.Health.Up()], hostCluster)
	gauge(apiUp, number[virtual.Health.Up()], virtualCluster)

	var states map[state]int
	var rescued int
	t := r.term.Load()
	if t != nil {
		states, rescued = t.countStates(), t.rescue.Count()
	}
	gauge(leading, number[t != nil])
	gauge(rescuedServices, rescued)
	for _, s := range []state{ready, degraded, pending, blocked} {
		gauge(mappingStates, states[s], s.String())
	}
}
