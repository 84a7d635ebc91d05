package vclusterdns

import (
	"slices"
	"time"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/kubernetes/object"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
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
	readable     = describe("namespace_readable", "0 while a namespace that host lists is missing, forbidden or unread.", "host_namespace")
	known        = describe("vcluster_known", "For inside: 1 once the vCluster is known, so that translated names answer.", "vcluster")
)

func init() { prometheus.MustRegister(watcherCollector{}) }

func describe(name, help string, labels ...string) *prometheus.Desc {
	fullName := prometheus.BuildFQName(plugin.Namespace, config.Name, name)
	return prometheus.NewDesc(fullName, help, append([]string{"scope", "api"}, labels...), nil)
}

// observeProgramming fills the kubernetes plugin's own histogram of the time from a change of endpoints
// to its answer, so that dashboards made for that plugin go on working. Beside an overlay, it does so itself.
func observeProgramming(id connectionID, service *index.Service, delay time.Duration) {
	replacesKubernetes := func(b *block) bool { return b.connection.id == id && !b.options().Overlay }
	if !slices.ContainsFunc(watchers.users(), replacesKubernetes) {
		return
	}
	kind := "cluster_ip"
	if service.IsHeadless() {
		kind = "headless_with_selector" // only the slices of a Service with a selector carry the time
	}
	object.DNSProgrammingLatency.WithLabelValues(kind).Observe(delay.Seconds())
}

// answerCounters spares each question the look-up of its labels.
type answerCounters [resolve.Outcomes]prometheus.Counter

func newAnswerCounters(scope string) *answerCounters {
	var counters answerCounters
	for outcome := resolve.PassOn; outcome < resolve.Outcomes; outcome++ {
		counters[outcome] = answersTotal.WithLabelValues(scope, outcome.String())
	}
	return &counters
}

// watcherCollector reads the watchers at each scrape, so one that has stopped leaves no series behind.
type watcherCollector struct{}

func (watcherCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{indexObjects, synced, apiUp, lastContact, foreign, readable, known} {
		out <- desc
	}
}

func (watcherCollector) Collect(out chan<- prometheus.Metric) {
	type series struct{ scope, api string }
	groups := map[series][]*block{}
	for _, b := range watchers.users() {
		key := series{b.connection.scope.String(), b.connection.config.Host}
		groups[key] = append(groups[key], b)
	}
	for key, blocks := range groups {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			labels = append([]string{key.scope, key.api}, labels...)
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		watcher := blocks[0].watcher
		size := watcher.Index().Size()
		gauge(indexObjects, float64(size.Services), "services")
		gauge(indexObjects, float64(size.Slices), "endpointslices")
		gauge(indexObjects, float64(size.Endpoints), "endpoints")
		gauge(indexObjects, float64(size.Namespaces), "namespaces")
		gauge(synced, oneIf(watcher.Index().Synced()))
		gauge(apiUp, oneIf(watcher.Current()))
		gauge(lastContact, float64(watcher.LastContact()))
		gauge(foreign, float64(countForeignAliases(blocks)))
		for namespace, ok := range watcher.Namespaces() {
			gauge(readable, oneIf(ok), namespace)
		}
		if scope := watcher.Scope(); scope.Inside != (vcluster.ID{}) {
			gauge(known, 1, scope.Inside.String())
		} else if scope.LearnInside {
			gauge(known, 0, "")
		}
	}
}

func countForeignAliases(blocks []*block) int {
	aliases := map[string]bool{}
	for _, b := range blocks {
		for alias := range b.resolver.Load().ForeignAliases() {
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
