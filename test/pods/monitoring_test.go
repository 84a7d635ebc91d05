package pods

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// A query with a wrong metric, label or label value is no error to Prometheus. It just finds nothing.
func TestEveryQueryOfTheDashboardAndTheAlertsFindsItsSeries(t *testing.T) {
	t.Parallel()
	lab.Hold(t, &theEndpointSync, &theRouteWebhook)
	lab.Check(t, dev.Apply(t.Context(), "{apiVersion: v1, kind: Service, metadata: {name: ring}, spec: {type: ExternalName, externalName: ring.default.svc}}"))
	release := lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "monitored"}
	values := fmt.Sprintf(`
resolver: {enabled: true, replicas: 1, image: %s, namespaces: [team-a]}
routes: {enabled: true, replicas: 1, image: %s}
endpointSync: {enabled: true, image: %s, vcluster: team-a/dev, fromHost: []}`, node.Image("coredns"), node.Image("route-webhook"), node.Image("endpoint-sync"))
	release.Install(t, values)
	// The node has no operator, so these are only rendered.
	render := func(setting string) string {
		return release.Must(t, "template", []string{values, setting}, "--show-only=templates/monitoring.yaml")
	}
	prometheus := startPrometheus(t, render("podMonitor: {enabled: true}"))

	var queries []string
	var dashboard struct{ Data map[string]string }
	lab.Check(t, yaml.Unmarshal([]byte(render("dashboard: {enabled: true}")), &dashboard))
	var grafana struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	lab.Check(t, json.Unmarshal([]byte(dashboard.Data["vclusterdns.json"]), &grafana))
	for _, panel := range grafana.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$namespace", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	panels := len(queries)

	// A healthy install fires no alert, so each of an alert's selectors is asked by itself.
	var alerts struct {
		Spec struct {
			Groups []struct{ Rules []struct{ Expr string } }
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(render("prometheusRule: {enabled: true}")), &alerts))
	selector := regexp.MustCompile(`\b(up|(coredns|endpoint|route)_\w+)\b(\{[^}]*\})?`)
	for _, rule := range alerts.Spec.Groups[0].Rules {
		queries = append(queries, selector.FindAllString(rule.Expr, -1)...)
	}
	if panels == 0 || len(queries) == panels {
		t.Fatalf("found only the queries %q", queries)
	}

	resolver, err := env.Host.ReadyPods(t.Context(), release.Namespace, release.Selector()+",app.kubernetes.io/component=resolver", 1)
	lab.Check(t, err)
	for _, query := range queries {
		lab.Eventually(t, func() error {
			// CoreDNS exports a reply code only once it has given it.
			if _, err := lab.Query(t.Context(), "udp", address(&resolver[0], "dns"),
				"ring-x-default-x-dev.team-a.svc.cluster.local", dns.TypeA); err != nil {
				return err
			}
			body, err := lab.Get(t.Context(), "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query))
			if err == nil && !strings.Contains(body, `"value":`) {
				return fmt.Errorf("%s finds nothing", query)
			}
			return err
		})
	}
}

// startPrometheus scrapes the pods and the port that a PodMonitor selects, with the labels that the operator gives.
func startPrometheus(t *testing.T, podMonitor string) (addr string) {
	t.Helper()
	var monitor struct {
		Spec struct {
			NamespaceSelector   struct{ MatchNames []string }
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Port string }
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(podMonitor), &monitor))
	config := "global: {scrape_interval: 1s}\nscrape_configs:\n- job_name: pods\n  static_configs:\n"
	for _, namespace := range monitor.Spec.NamespaceSelector.MatchNames {
		pods, err := env.Host.Client.CoreV1().Pods(namespace).List(t.Context(),
			metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)})
		lab.Check(t, err)
		for _, pod := range pods.Items {
			config += fmt.Sprintf("  - {targets: [%q], labels: {namespace: %s, pod: %s, container: %s}}\n",
				address(&pod, monitor.Spec.PodMetricsEndpoints[0].Port), namespace, pod.Name, pod.Spec.Containers[0].Name)
		}
	}
	addr, err := lab.FreeAddr()
	lab.Check(t, err)
	lab.Run(t, lab.Command{Path: lab.Need(t, "prometheus"), Args: []string{
		"--config.file=" + lab.TempFile(t, config), "--storage.tsdb.path=" + t.TempDir(), "--web.listen-address=" + addr,
	}})
	return addr
}
