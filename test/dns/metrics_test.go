package dns_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const programmingTime = "coredns_kubernetes_dns_programming_duration_seconds"

// series is a metric, and for some the label that names a plugin.
type series struct{ name, label string }

var seriesInDocs = regexp.MustCompile("`(coredns_\\w+)(?:\\{(\\w+)=\"(\\w+)\"\\})?`")

func findSeries(text string) (all []series) {
	for _, match := range seriesInDocs.FindAllStringSubmatch(text, -1) {
		all = append(all, series{match[1], strings.TrimPrefix(match[2]+"="+match[3], "=")})
	}
	return all
}

// scrape sums CoreDNS's own metrics over all labels but those that name a plugin.
func scrape(t *testing.T, server *lab.DNSServer) map[series]float64 {
	t.Helper()
	metrics, err := server.Metrics(t.Context())
	lab.Check(t, err)
	values := map[series]float64{}
	for name, family := range metrics {
		if !strings.HasPrefix(name, "coredns_") {
			continue
		}
		values[series{name: name}], _ = metrics.Value(name)
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == "plugin" || label.GetName() == "name" {
					pair := label.GetName() + "=" + label.GetValue()
					values[series{name, pair}], _ = metrics.Value(name, pair)
				}
			}
		}
	}
	return values
}

// This test counts changes to endpoints, so it does not run in parallel.
func TestTheGuideReplacesEachMetricThatTheDropInTakesAway(t *testing.T) {
	// Stock exports more if it lists in pages, as it does before Kubernetes 1.34.
	options := lab.CoreDNSOptions{Corefile: serverWith(stock), Env: []string{"KUBE_FEATURE_WatchListClient=false"}}
	stockServer := two.startWith(t, options)
	dropIn := two.startWith(t, lab.CoreDNSOptions{Corefile: options.Corefile, Args: []string{"-drop-in"}})
	overlay := two.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(ours(insideTwo), stock)})
	two.apply(t, namespace("measured"), headless("measured/db"), alias("measured/site", "www.example.org"))
	two.apply(t, statefulPod("measured/db", "db-0", "10.244.9.1"))

	for _, server := range []*lab.DNSServer{stockServer, dropIn, overlay} {
		lab.Eventually(t, func() error {
			metrics, err := server.Metrics(t.Context())
			if _, found := metrics.Value(programmingTime, "service_kind=headless_with_selector"); err == nil && !found {
				return fmt.Errorf("%s has no observation", programmingTime)
			}
			return err
		})
		for range 5 {
			check(t, server,
				"search.shop~ A => NOERROR 10.96.3.1", "private.shop~ A => NOERROR 10.96.3.2", "gone.shop~ A => NXDOMAIN -",
				"site.measured~ A => NOERROR www.example.org. 192.0.2.80")
		}
	}
	fromStock, fromDropIn := scrape(t, stockServer), scrape(t, dropIn)

	guide := lab.ReadPage(t, "guides/monitor.md").Text
	// What is observed while a Service is still unknown depends on the order of two watches.
	explained := map[series]bool{{name: programmingTime}: true}
	for _, row := range regexp.MustCompile("(?m)^\\| (`coredns_.*) \\| (\\w+).* \\| (.*) \\|$").FindAllStringSubmatch(guide, -1) {
		for _, s := range findSeries(row[1]) {
			explained[s] = true
			before, stockHasIt := fromStock[s]
			after, dropInHasIt := fromDropIn[s]
			holds := map[string]bool{"vanishes": !dropInHasIt, "falls": after < before, "rises": after > before, "counts": true}
			if !stockHasIt || !holds[row[2]] {
				t.Errorf("the guide says that %v %s, but it is %g with stock and %g with the drop-in", s, row[2], before, after)
			}
		}
		for _, s := range findSeries(row[3]) {
			if _, ok := fromDropIn[s]; !ok {
				t.Errorf("the guide recommends %v, which the drop-in does not export", s)
			}
		}
	}
	for s, before := range fromStock {
		if after, ok := fromDropIn[s]; (!ok || after < before) && !explained[s] {
			t.Errorf("%v is %g with stock and %g with the drop-in, and the guide does not say so", s, before, after)
		}
	}
}
