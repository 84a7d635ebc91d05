package vcluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// gitOpsFile has the keys from which Flux and Argo CD take a release's values.
type gitOpsFile struct {
	Spec struct {
		Values  json.RawMessage
		Source  argoSource
		Sources []argoSource
	}
}

type argoSource struct {
	Helm struct {
		Values       string
		ValuesObject json.RawMessage
	}
}

func TestEachConvertedFileGivesACorefileThatStarts(t *testing.T) {
	root, err := lab.Root()
	lab.Check(t, err)
	account, err := env.Host.CoreDNSAccount(t.Context())
	lab.Check(t, err)
	const image = "registry.example.com/vclusterdns/coredns:v1"
	for _, test := range []struct {
		file, chart, domain string
		// values takes from a manifest what its controller gives to Helm.
		values func(gitOpsFile) string
	}{
		{"vcluster.yaml", vclusterChart, "shop.internal", nil},
		{"fallback.yaml", vclusterChart, "cluster.local", nil},
		{"parent-chart.yaml", parentChart(t), "shop.internal", nil},
		{"flux.yaml", vclusterChart, "cluster.local", func(f gitOpsFile) string { return string(f.Spec.Values) }},
		{"argo.yaml", vclusterChart, "shop.internal", func(f gitOpsFile) string { return string(f.Spec.Source.Helm.ValuesObject) }},
		{"argo-text.yaml", vclusterChart, "shop.internal", func(f gitOpsFile) string { return f.Spec.Sources[1].Helm.Values }},
	} {
		t.Run(test.file, func(t *testing.T) {
			original, err := os.ReadFile(filepath.Join(root, "internal/cli/values/testdata", test.file))
			lab.Check(t, err)
			file := filepath.Join(t.TempDir(), test.file)
			lab.Check(t, os.WriteFile(file, original, 0o600))
			_, err = cli(t, "values", "--in-place", "-f", file, "--vcluster", "team-a/dev", "--image", image, "--host-dns", "10.96.0.10")
			lab.Check(t, err)
			if test.values != nil {
				converted, err := os.ReadFile(file)
				lab.Check(t, err)
				documents := strings.Split(string(converted), "\n---\n")
				var manifest gitOpsFile
				lab.Check(t, yaml.Unmarshal([]byte(documents[len(documents)-1]), &manifest))
				lab.Check(t, os.WriteFile(file, []byte(test.values(manifest)), 0o600))
			}

			coredns := renderedCoreDNS(t, test.chart, file)
			spread := coredns.Deployment.TopologySpreadConstraints
			if !strings.HasSuffix(image, coredns.Deployment.Image) || coredns.Deployment.Image == "" || len(spread) != 1 || spread[0].WhenUnsatisfiable != corev1.ScheduleAnyway {
				t.Errorf("vCluster gets %+v", coredns.Deployment)
			}
			upstream := lab.Upstream(t)
			server := lab.CoreDNS(t, lab.CoreDNSOptions{Corefile: coredns.OverwriteConfig, Kubeconfig: account.Kubeconfig, Upstream: upstream, HostDNS: upstream})
			t.Cleanup(server.Kill) // sooner than waiting out its lameduck
			lab.Check(t, server.WaitReady(t.Context()))
			reply, err := lab.Query(t.Context(), "udp", server.Addr, "kubernetes.default.svc."+test.domain+".", dns.TypeA)
			lab.Check(t, err)
			lab.Check(t, lab.Expect(reply, "NOERROR 10.96.0.1"))
			if !strings.Contains(coredns.OverwriteConfig, "inside team-a/dev") {
				t.Errorf("the Corefile is\n%s", coredns.OverwriteConfig)
			}
		})
	}
}

// parentChart returns a chart that has vCluster's as a dependency.
func parentChart(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	lab.Check(t, os.CopyFS(filepath.Join(dir, "charts", "vcluster"), os.DirFS(vclusterChart)))
	lab.Check(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: tenant, version: 1.0.0, dependencies: [{name: vcluster, version: '*'}]}"), 0o600))
	return dir
}

type corednsConfig struct {
	OverwriteConfig string
	Deployment      struct {
		Image                     string
		TopologySpreadConstraints []corev1.TopologySpreadConstraint
	}
}

// renderedCoreDNS returns CoreDNS's part of the config that the chart hands to vCluster.
func renderedCoreDNS(t *testing.T, chart, valuesFile string) corednsConfig {
	t.Helper()
	rendered, err := env.Host.Helm(t.Context(), "template", "dev", chart, "--namespace", "team-a", "--values", valuesFile)
	lab.Check(t, err)
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var secret corev1.Secret
		if yaml.Unmarshal([]byte(document), &secret) == nil && secret.Name == "vc-config-dev" {
			var config struct {
				ControlPlane struct{ CoreDNS corednsConfig }
			}
			lab.Check(t, yaml.Unmarshal(secret.Data["config.yaml"], &config))
			return config.ControlPlane.CoreDNS
		}
	}
	t.Fatal("the chart renders no Secret vc-config-dev")
	return corednsConfig{}
}
