package endpointsync

import (
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
)

var (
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
	current atomic.Pointer[session] // nil outside Run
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
	s := m.current.Load()
	if s != nil {
		gauge(apiUp, oneIf(s.Host.Health.Up()), hostCluster)
		gauge(apiUp, oneIf(s.Virtual.Health.Up()), virtualCluster)
	}

	var counts reconcile.Counts
	leads := s != nil && s.leading.Load()
	if leads {
		counts = s.count()
	}
	gauge(leading, oneIf(leads))
	gauge(rescuedServices, counts.Rescued)
	for state, count := range counts.Mappings {
		gauge(mappingStates, count, reconcile.State(state).String())
	}
}

func (s *session) count() reconcile.Counts {
	var counts reconcile.Counts
	for _, loop := range s.loops {
		if loop.Count != nil {
			loop.Count(&counts)
		}
	}
	return counts
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
