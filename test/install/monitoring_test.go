package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestAlertsFireWhenTheyShouldAndLinkToARemedy(t *testing.T) {
	t.Parallel()
	const runbook = "https://git.example.com/monitor.md"
	objects := hostRelease.render(t, "prometheusRule: {enabled: true, runbookUrl: '"+runbook+"'}")
	rules, err := yaml.Marshal(objects["PrometheusRule vclusterdns/vclusterdns"].Object["spec"])
	lab.Check(t, err)
	cases := readFile(t, "testdata", "alerts_test.yaml")
	dir := t.TempDir()
	lab.Check(t, os.WriteFile(filepath.Join(dir, "alerts.yaml"), rules, 0o600))
	lab.Check(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), []byte(cases), 0o600))
	run(t, lab.Command{Path: lab.Need(t, "promtool"), Args: []string{"test", "rules", "cases.yaml"}, Dir: dir})

	var file struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	lab.Check(t, yaml.Unmarshal(rules, &file))
	page := lab.ReadPage(t, "guides/monitor.md").Text
	for _, rule := range file.Groups[0].Rules {
		// Only a case in which the alert fires spells out its link.
		if !strings.Contains(cases, runbook+"#"+strings.ToLower(rule.Alert)+"\n") {
			t.Errorf("no case makes %s fire", rule.Alert)
		}
		if !strings.Contains(page, "\n### "+rule.Alert+"\n") {
			t.Errorf("the guide has no remedy for %s", rule.Alert)
		}
	}
}

func TestTheDashboardsConfigMapHoldsTheFile(t *testing.T) {
	t.Parallel()
	configMap := hostRelease.render(t, "dashboard: {enabled: true}")["ConfigMap vclusterdns/vclusterdns-dashboard"]
	want, err := json.Marshal(map[string]string{"vclusterdns.json": readFile(t, root, "chart", "files", "dashboard.json")})
	lab.Check(t, err)
	got, err := json.Marshal(configMap.Object["data"])
	lab.Check(t, err)
	if string(got) != string(want) || configMap.GetLabels()["grafana_dashboard"] != "1" {
		t.Errorf("got %v", configMap)
	}
}

func TestAMonitorThatWouldBeIgnoredIsRefused(t *testing.T) {
	t.Parallel()
	_, err := hostRelease.helm(t, "template", []string{"podMonitor: {vclusters: true}"})
	wantError(t, err, "podMonitor.vclusters has no effect without podMonitor.enabled")
}

func TestTheMonitoringGuidesValuesInstallAllThree(t *testing.T) {
	t.Parallel()
	objects := hostRelease.render(t, lab.ReadPage(t, "guides/monitor.md").Example("podMonitor:"))
	for _, name := range []string{"PodMonitor vclusterdns/vclusterdns", "PodMonitor vclusterdns/vclusterdns-vclusters",
		"PrometheusRule vclusterdns/vclusterdns"} {
		if objects[name] == nil || objects[name].GetLabels()["release"] != "kube-prometheus-stack" {
			t.Errorf("%s is %v", name, objects[name])
		}
	}
	if objects["ConfigMap vclusterdns/vclusterdns-dashboard"] == nil {
		t.Error("there is no dashboard")
	}
}
