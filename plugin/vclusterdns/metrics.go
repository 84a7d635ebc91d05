package vclusterdns

import (
	"slices"

	"github.com/coredns/coredns/plugin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

var (
	answersTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Namespace: plugin.Namespace, Subsystem: config.Name, Name: "answers_total",
		Help: "Questions that reached the plugin, by how they ended.",
	}, []string{"scope", "outcome"})

	indexObjects = describe("index_objects", "Objects in the index, by kind.", "kind")
	synced       = describe("synced", "1 once the whole cluster has been read.")
	apiUp        = describe("api_up", "1 while the watches work; 0 while answers come from the last known state.")
	lastContact  = describe("last_contact_timestamp_seconds", "When the API server last answered.")
	foreign      = describe("exposed_foreign_aliases", "Aliases whose target is a name exposed to another vCluster.")
)

func init() { prometheus.MustRegister(feedCollector{}) }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prometheus.BuildFQName(plugin.Namespace, config.Name, name), help, append([]string{"scope", "api"}, labels...), nil)
}

// answerCounters spares each question the look-up of its labels.
type answerCounters [resolve.Outcomes]prometheus.Counter

func newAnswerCounters(scope string) *answerCounters {
	var counters answerCounters
	for outcome := range resolve.Outcomes {
		if outcome != resolve.AskHost { // never how a question ends
			counters[outcome] = answersTotal.WithLabelValues(scope, outcome.String())
		}
	}
	return &counters
}

// feedCollector reads the feeds at each scrape, so a feed that has stopped leaves no series behind.
type feedCollector struct{}

func (feedCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{indexObjects, synced, apiUp, lastContact, foreign} {
		out <- desc
	}
}

func (feedCollector) Collect(out chan<- prometheus.Metric) {
	type series struct{ scope, api string }
	groups := map[series][]*lease{}
	for _, l := range feeds.snapshot() {
		key := series{l.feed.connection.scope.String(), l.feed.connection.config.Host}
		groups[key] = append(groups[key], l)
	}
	for key, leases := range groups {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, slices.Concat([]string{key.scope, key.api}, labels)...)
		}
		feed := leases[0].feed
		size := feed.Index().Size()
		gauge(indexObjects, float64(size.Services), "services")
		gauge(indexObjects, float64(size.Slices), "endpointslices")
		gauge(indexObjects, float64(size.Endpoints), "endpoints")
		gauge(indexObjects, float64(size.Namespaces), "namespaces")
		gauge(synced, oneIf(feed.Index().Synced()))
		gauge(apiUp, oneIf(feed.Current()))
		gauge(lastContact, float64(feed.LastContact()))
		gauge(foreign, float64(countForeignAliases(leases)))
	}
}

func countForeignAliases(leases []*lease) int {
	aliases := map[string]bool{}
	for _, l := range leases {
		for alias := range l.resolver.ForeignAliases() {
			aliases[alias.String()] = true
		}
	}
	return len(aliases)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
