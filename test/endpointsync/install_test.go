package endpointsync_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestASleepingVClusterIsTakenQuietlyAndNotWoken(t *testing.T) {
	f := newParallelFixture(t)
	var asleep atomic.Bool
	awake, endWatches := context.WithCancel(t.Context())
	defer endWatches()
	f.proxyInside(t, func(proxy http.Handler, w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Sleep-Mode-Ignore") != "true" {
			t.Errorf("%s %s would count as activity", r.Method, r.URL)
		}
		if asleep.Load() {
			http.Error(w, "asleep", http.StatusServiceUnavailable)
			return
		}
		if awake.Err() == nil {
			r = r.WithContext(awake)
		}
		proxy.ServeHTTP(w, r)
	})
	f.apply(t, f.host, service("a", "clusterIP: 10.96.0.100, "+http80))
	f.configure(t, same("a"), "from: $NS/a, to: $NS/b")
	p := f.start(t)
	p.awaitMetric(t, 2, "mappings", "state=ready")

	before := len(p.Log())
	asleep.Store(true)
	endWatches()
	p.awaitMetric(t, 0, "api_up", "cluster=virtual")
	f.apply(t, f.host, service("a", "clusterIP: 10.96.0.100, ports: [{name: http, port: 81}]"))
	p.awaitMetric(t, 2, "mappings", "state=pending")
	p.expectProbes(t)
	if log := p.Log()[before:]; strings.Count(log, "\n") > 1 || strings.Contains(log, "ERROR") {
		t.Errorf("want one line, and no error:\n%s", log)
	}
	asleep.Store(false)
	f.expect(t, "b", shape{service: "ClusterIP None http:81", endpoints: "10.96.0.100:81"})
}

func TestASourceNamespaceThatIsMissingAffectsOnlyItsOwnMappings(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.101, "+http80))
	f.configure(t, same("s"), "from: $NS-late/s, to: $NS-new/late")
	p := f.start(t)
	f.expect(t, "s", headlessAt("10.96.0.101"))
	p.expectProbes(t)
	p.awaitMetric(t, 1, "mappings", "state=blocked")
	f.expectEventIn(t, f.inside.Cluster, f.namespace+"-new", "late", "SourceUnreadable",
		"host namespace $NS-late, or that namespace is missing")

	lab.Check(t, f.account.Grant(t.Context(), mayWatch(t, f.namespace+"-late")))
	f.expectEventIn(t, f.inside.Cluster, f.namespace+"-new", "late", "SourceMissing", "")
	f.apply(t, f.host, strings.Replace(service("s", http80), "$NS", "$NS-late", 1))
	p.awaitMetric(t, 2, "mappings", "state=ready")
}

func TestTheChartGrantsOnlyTheWritesOnTheHostThatAreNeeded(t *testing.T) {
	t.Parallel()
	const writes = "services[get create patch delete] endpointslices[create patch delete] events[get create update]"
	for values, want := range map[string]string{
		"fromHost: [{from: b, to: a/b}], rescueEndpoints: true": "endpointslices[patch]",
		"fromHost: [{from: a/b, to: a/b, routable: false}]":     "services[delete] endpointslices[patch delete]",
		"toHost: []":   "services[delete] endpointslices[patch delete] endpoints[list watch delete]",
		routableValues: writes,
		toHostValues:   writes + " endpoints[list watch create patch delete]",
	} {
		var got []string
		for _, rule := range chartGrant(t, hostNamespace, values).Rules {
			if verbs := fmt.Sprint(rule.Verbs); verbs != "[list watch]" && rule.Resources[0] != "leases" {
				got = append(got, strings.Join(rule.Resources, ",")+verbs)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", values, got, want)
		}
	}
}

func TestWhatTheChartRendersAndRefusesWithoutACluster(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		values string
		want   []string
		fails  bool
	}{
		{"toHost: []", []string{"- --to-host", "toHost: []", "secretName: \"vc-vcluster\"",
			"--virtual-server=https://vcluster.vcluster\n"}, false},
		{`fromHost: [], virtualServer: "https://dev.example.com:8443", kubeconfigSecret: exported, ` +
			`clusterDomain: host.internal, virtualDomain: dev.internal`,
			[]string{"--virtual-server=https://dev.example.com:8443\n", `secretName: "exported"`, "--host-domain=host.internal",
				"--virtual-domain=dev.internal"}, false},
		{"rescueEndpoints: true", []string{"endpointSync.fromHost is required"}, true},
		{"fromHost: [{from: a/a, to: a/b}, {from: a/c, to: a/b}]", []string{"maps both a/a and a/c to a/b"}, true},
		{"toHost: [{from: a/a, to: b}, {from: a/c, to: vcluster/b}]", []string{"maps both a/a and a/c to vcluster/b"}, true},
		{"toHost: [{from: a/a, to: other/b}]", []string{"wants a NAME in the vCluster's host namespace vcluster"}, true},
		{"toHost: [{from: a/a, to: b, annotations: {vclusterdns/source: x}}]", []string{"is reserved"}, true},
		{"toHost: [{from: a/a, to: b}], fromHost: [{from: b, to: a/c, routable: true}]", []string{"cannot be routable"}, true},
	} {
		output, err := render(t, test.values)
		if (err != nil) != test.fails {
			t.Errorf("%s: got %v", test.values, err)
		}
		contains(t, output, test.want...)
	}
}
