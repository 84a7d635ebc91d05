package endpointsync

import (
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	writes = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_writes_total", Help: "Write requests sent to either cluster, but for the Lease.",
	})
	failures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_errors_total", Help: "Attempts that failed and will be repeated.",
	})

	mappingStates = prometheus.NewDesc("endpoint_sync_mappings",
		"Mappings by state. Only the leader counts them.", []string{"state"}, nil)
	apiUp = prometheus.NewDesc("endpoint_sync_api_up",
		"1 if the API server answers, and accepts the credentials.", []string{"cluster"}, nil)
	leading = prometheus.NewDesc("endpoint_sync_leader",
		"1 in the process that writes.", nil, nil)
	rescuedServices = prometheus.NewDesc("endpoint_sync_rescued_services",
		"Services that have rescued endpoints now.", nil, nil)
)

// Monitor tells the probes and Prometheus how Run is doing. The zero value is ready for use.
type Monitor struct {
	ready   atomic.Bool
	current atomic.Pointer[reconciler] // nil outside Run
}

// Ready reports whether both clusters have been listed. A later outage does not change that.
func (m *Monitor) Ready() bool { return m.ready.Load() }

func (m *Monitor) setReady() {
	if m.ready.CompareAndSwap(false, true) {
		slog.Info("both clusters are listed")
	}
}

// Describe is part of prometheus.Collector.
func (m *Monitor) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{mappingStates, apiUp, leading, rescuedServices} {
		out <- desc
	}
}

// Collect reads the gauges off the present state.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	r := m.current.Load()
	if r != nil {
		gauge(apiUp, oneIf(r.Host.Health.Up()), hostCluster)
		gauge(apiUp, oneIf(r.Virtual.Health.Up()), virtualCluster)
	}

	var states map[state]int
	var rescued int
	leads := r != nil && r.leading.Load()
	if leads {
		states, rescued = r.countStates(), r.statuses.countRescued()
	}
	gauge(leading, oneIf(leads))
	gauge(rescuedServices, rescued)
	for _, s := range []state{ready, degraded, pending, blocked} {
		gauge(mappingStates, states[s], s.String())
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// countStates counts a routable mapping once, by the worse of its replica and its twin.
func (r *reconciler) countStates() map[state]int {
	all, counts := r.mappings.Load(), map[state]int{}
	for name, m := range all.replicas {
		s := r.statuses.get(key{replicaJob, name}).state
		if m.Routable {
			s = max(s, r.statuses.get(key{hostJob, r.VCluster.HostService(name)}).state)
		}
		counts[s]++
	}
	for name := range all.published {
		counts[r.statuses.get(key{hostJob, name}).state]++
	}
	return counts
}
