package values

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	domain = "networking: {advanced: {clusterDomain: shop.internal}}"
	other  = "apiVersion: v1\nkind:   Namespace   # theirs\nmetadata: {name: 'team-a'}\n"
)

func optionsAt(path string) Options {
	return Options{VCluster: vcluster.ID{Namespace: "team-a", Name: "dev"}, Image: testImage, Path: path}
}

func helmRelease(name, chart, spec string) string {
	return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: " + name +
		", namespace: team-a}\nspec:\n  chart: {spec: {chart: " + chart + "}}\n" + spec
}

func application(source string) string {
	return "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: dev}\nspec:\n  source:\n    chart: vcluster\n" + source
}

// valuesAt reads a path as Helm, Flux and Argo CD would. It starts with the number of the document.
func valuesAt(t *testing.T, data []byte, path string) corednsValues {
	t.Helper()
	var node any
	for i, key := range strings.Split(path, "/") {
		var n int
		_, notNumber := fmt.Sscan(key, &n)
		switch {
		case i == 0:
			node = strings.Split(strings.ReplaceAll(string(data), "\r", ""), "\n---\n")[n]
		case notNumber == nil:
			node = node.([]any)[n]
		default:
			node = node.(map[string]any)[key]
		}
		if text, ok := node.(string); ok {
			node = nil
			if err := helmyaml.Unmarshal([]byte(text), &node); err != nil {
				t.Fatalf("%v in:\n%s", err, data)
			}
		}
	}
	values, err := helmyaml.Marshal(node)
	if err != nil {
		t.Fatal(err)
	}
	return asHelmReads(t, values)
}

// lostLines returns the lines of before that after does not have, byte for byte and in order.
func lostLines(before, after string) (lost string) {
	rest := slices.Collect(strings.Lines(after))
	for line := range strings.Lines(before) {
		if i := slices.Index(rest, line); i >= 0 {
			rest = rest[i+1:]
		} else {
			lost += line
		}
	}
	return lost
}

func TestValuesAreEditedWhereHelmReadsThem(t *testing.T) {
	const resolveDNS = "            resolveDNS:\n            - hostname: db.example\n              target: {ip: 192.0.2.9}\n"
	values := "  values:\n    " + domain + "\n"
	for _, test := range []struct{ name, in, path, at, lost string }{
		{name: "a parent chart", in: readTestdata(t, "parent-chart.yaml"), at: "0/vcluster"},
		{name: "a parent chart with values of its own", in: "replicas: 3\nrbac: {create: true}\nvcluster:\n", at: "0/vcluster"},
		{name: "Flux", in: readTestdata(t, "flux.yaml"), at: "0/spec/values"},
		{name: "Flux with no values", in: helmRelease("dev", "vcluster", ""), at: "0/spec/values"},
		{name: "Flux with empty values", in: helmRelease("dev", "vcluster", "  values: {}\n  interval: 1m\n"),
			at: "0/spec/values", lost: "  values: {}\n"},
		{name: "Flux with a parent chart", in: helmRelease("dev", "tenant", "  values:\n    vcluster:\n      "+domain+"\n"),
			at: "0/spec/values/vcluster"},
		{name: "Flux among other documents", at: "2/spec/values",
			in: "# first\n" + other + "---\n" + helmRelease("db", "redis", "  values: {}\n") + "---\n" +
				helmRelease("dev", "vcluster", values) + "\n# next\n---\n- a patch\n---\n" + strings.TrimSpace(other)},
		{name: "Flux with CRLF", in: strings.ReplaceAll(other+"---\n"+helmRelease("dev", "vcluster", values), "\n", "\r\n"),
			at: "1/spec/values"},
		{name: "Flux with no final newline", in: helmRelease("dev", "vcluster", values+"  interval: 1m"), at: "0/spec/values"},
		{name: "Argo CD", in: readTestdata(t, "argo.yaml"), at: "0/spec/source/helm/valuesObject"},
		{name: "Argo CD with no values", in: application(""), at: "0/spec/source/helm/valuesObject"},
		{name: "Argo CD with text, in one of its sources", in: readTestdata(t, "argo-text.yaml"),
			at: "1/spec/sources/1/helm/values", lost: resolveDNS},
		{name: "Argo CD with stripped text", in: application("    helm:\n      values: |-\n        " + domain +
			"  \n  \n        sync: {}\n  project: a\n"), at: "0/spec/source/helm/values"},
		{name: "Argo CD with text of comments", in: application("    helm:\n      values: |\n        # none yet\n"),
			at: "0/spec/source/helm/values"},
		{name: "Argo CD with quoted text", in: application("    helm:\n      values: '" + domain + "'\n"),
			at: "0/spec/source/helm/values", lost: "      values: '" + domain + "'\n"},
		{name: "Argo CD with a parent chart in text", in: application("    helm:\n      values: |\n        vcluster:\n          " + domain +
			"\n"), at: "0/spec/source/helm/values/vcluster"},
		{name: "Argo CD with helm first in a source", at: "0/spec/sources/0/helm/valuesObject", lost: "  - helm: {}\n",
			in: "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: dev}\nspec:\n  sources:\n  - helm: {}\n    chart: vcluster\n"},
		{name: "--path to an alias of the chart", in: "dev:\n  " + domain + "\nprod:\n  " + domain + "\n", path: "dev", at: "0/dev"},
		{name: "--path in an empty file", path: "a.b", at: "0/a/b"},
		{name: "--path to a ConfigMap's text", in: "apiVersion: v1\nkind: ConfigMap\ndata:\n  values.yaml: |\n    " + domain + "\n",
			path: "data.values.yaml", at: "0/data/values.yaml"},
		{name: "--path with two releases", in: helmRelease("prod", "vcluster", values) + "---\n" + helmRelease("dev", "vcluster", values),
			path: "spec.values", at: "1/spec/values"},
		{name: "--path to text in a list", in: "tenants:\n- |\n  " + domain + "\n", path: "tenants.0", at: "0/tenants/0"},
		{name: "--path to the top", in: "newKey: 1\n", path: ".", at: "0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := rewrite(t, test.in, optionsAt(test.path))
			got := valuesAt(t, result.Data, test.at)
			zones := "vclusterdns cluster.local"
			if strings.Contains(test.in, "shop.internal") {
				zones = "vclusterdns shop.internal cluster.local"
			}
			if got.Deployment.Image != testImage || !strings.Contains(got.OverwriteConfig, zones) ||
				strings.Count(string(result.Data), "overwriteConfig") != 1 {
				t.Errorf("got %+v from:\n%s", got, result.Data)
			}
			if diff := cmp.Diff(test.lost, lostLines(test.in, string(result.Data))); diff != "" {
				t.Errorf("lines that changed: %s\n%s", diff, result.Data)
			}
			if strings.Contains(test.in, "\r") && strings.Count(string(result.Data), "\r\n") != strings.Count(string(result.Data), "\n") {
				t.Errorf("mixed line endings: %q", result.Data)
			}
		})
	}
}

func TestKeysThatHelmWouldIgnoreAreNeverWritten(t *testing.T) {
	values := "  values:\n    " + domain + "\n"
	both := application("    helm:\n      values: '" + domain + "'\n      valuesObject: {sync: {}}\n")
	for _, test := range []struct{ name, in, path, want string }{
		{"settings under another key", "tenant:\n  " + domain, "", "seem to be at tenant (line 2); if they are, give --path tenant"},
		{"settings at the top and beneath it", domain + "\nvcluster:\n  " + domain, "",
			"could be at the top (line 1) or vcluster (line 3); choose with --path"},
		{"another chart's values", "replicaCount: 1\nrbac: {create: true}", "", "the keys here are not vCluster's; say with --path"},
		{"two plain documents", domain + "\n---\n" + domain, "", "--path"},
		{"two releases", helmRelease("dev", "vcluster", "") + "---\n" + helmRelease("prod", "vcluster", ""),
			"", "HelmRelease for team-a/prod (line 11); choose with --path"},
		{"two releases, and neither is the one", helmRelease("a", "vcluster", "") + "---\n" + helmRelease("b", "vcluster", ""),
			"spec.values", "not just one of them is the release team-a/dev"},
		{"another chart's release", helmRelease("dev", "redis", "  values: {}\n"), "",
			"no Kubernetes manifest here is a Flux HelmRelease or an Argo CD Application of the chart vcluster; give --path"},
		{"a release whose settings are in a ConfigMap",
			helmRelease("dev", "vcluster", "") + "---\napiVersion: v1\nkind: ConfigMap\ndata:\n  values.yaml: |\n    " + domain,
			"", "--path data.values.yaml"},
		{"an ApplicationSet",
			"apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nspec: {template: {spec: {source: {helm: {valuesObject: {" + domain +
				"}}}}}}", "", "--path spec.template.spec.source.helm.valuesObject"},
		{"both of Argo CD's forms", both, "", "--path spec.source.helm.valuesObject"},
		{"the form that Argo CD passes over", both, "spec.source.helm.values", "takes no values from spec.source.helm.values"},
		{"an object where Argo CD wants text", application("    helm:\n      values: {" + domain + "}\n"), "", "takes no values from"},
		{"a parameter that wins",
			application("    helm:\n      parameters:\n      - {name: controlPlane.coredns.deployment.image, value: a}\n"), "", ":9: controlPlane.coredns.deployment.image is set here"},
		{"a targetPath that wins", helmRelease("dev", "vcluster",
			"  valuesFrom: [{kind: Secret, name: a, targetPath: networking.advanced}]\n"), "", ":6: networking.advanced is set here"},
		{"a mistyped --path", "vcluster: {}", "vclutser", "--path vclutser leads to no key"},
		{"--path to another chart", "redis: {auth: {}}", "redis", "leads to keys that are not vCluster's"},
		{"--path that stops short", helmRelease("dev", "vcluster", values), "spec", "give --path spec.values"},
		{"--path beside the values", helmRelease("dev", "vcluster", "  install: {}\n"), "spec.install",
			"takes no values from spec.install"},
		{"--path to the top of a manifest", helmRelease("dev", "vcluster", ""), ".", "leads to a Kubernetes manifest"},
		{"the values of 0.19", "vcluster: {image: k3s}\nsyncer: {}", "", "vcluster convert config"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if result, err := Rewrite(File{"f.yaml", []byte(test.in)}, optionsAt(test.path)); err == nil ||
				!strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q\n%s", err, test.want, result.Data)
			}
		})
	}
}

func TestAnErrorNamesItsCauseAndItsLineInTheFile(t *testing.T) {
	inText := other + "---\n" + application("    helm:\n      values: |\n        sync: {}\n        ")
	for in, want := range map[string]string{
		readTestdata(t, "template.yaml"):                        "line 4 has a template, which is not YAML until it is rendered; render the file first",
		readTestdata(t, "bare-wildcard.yaml"):                   "line 3: a value that starts with * needs quotes",
		readTestdata(t, "fallback.yaml"):                        "the drop-in image vcluster-coredns, which needs none",
		"sync: {}\nnetworking: {{ .Values.net }}\n":             "line 2 has a template",
		"sync:\n  a: 1\n{{- if .a }}\n  b: 1\n{{- end }}":       "line 3 has a template",
		"sync:\n  a: 1\n  {{ include \"b\" . }}\n  c: 1":        "line 3 has a template",
		"a: |\n  {{ kept }}\nb: [1\nc: 2\n":                     "did not find expected",
		"sync:\n  hosts: [a, *.example.com]\n":                  "line 2: a value that starts with * needs quotes",
		"sync:\n  hosts:\n  - *\n":                              "line 3: a value that starts with * needs quotes",
		"sync:\n  owner: @team\n":                               "line 2: a value that starts with @ needs quotes",
		"sync:\n\ta: 1\n":                                       "line 2 is indented with a tab",
		"```yaml\nsync: {}\n```\n":                              "line 1 is a Markdown fence",
		"apiVersion:\u00a0v1\nkind: List\n":                     "line 1 has a no-break space",
		"networking:\n  advanced:\n    clusterDomain:\u00a0a\n": "line 3 has a no-break space",
		"sync: *absent\n":                                       "line 1: unknown anchor",
		inText + "a: *.b\n":                                     "in the text of spec.source.helm.values: line 14: a value that starts with *",
		inText + "controlPlane: {coredns: {embedded: true}}\n":  "f.yaml:14: controlPlane.coredns.embedded",
	} {
		if _, err := Rewrite(File{"f.yaml", []byte(in)}, optionsAt("")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot %v, want an error with %q", in, err, want)
		}
	}
}

func TestWhatWillNotWorkIsAWarning(t *testing.T) {
	const policy = "policies: {networkPolicy: {enabled: true}}\n"
	const rule = "networking: {resolveDNS: [{service: a/b, target: {hostService: c/d}}]}"
	for _, test := range []struct{ in, want string }{
		{readTestdata(t, "namespace-syncing.yaml"),
			"with experimental.multiNamespaceMode.enabled, a Service of a synced namespace keeps its name on the host"},
		{"sync: {toHost: {namespaces: {enabled: true}}}", "its translated name will not work inside the vCluster"},
		{"privateNodes: {enabled: true}", "translated names do not"},
		{withCorefile(".:1053 {\n health\n kubernetes\n}"), "has no reload plugin"},
		{policy + rule, "not the chart's resolver; make sure that 10.96.0.10 is the host's kube-dns Service"},
		{policy + rule, "workload.egress (in v0.30, extraWorkloadRules)"},
		{"controlPlane: {coredns: {deployment: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}}}",
			"a second replica stays Pending"},
		{helmRelease("dev", "vcluster", "  valuesFrom: [{kind: ConfigMap, name: shared}]\n"), "also has valuesFrom, which is not read"},
		{helmRelease("dev", "vcluster", "  targetNamespace: team-b\n"), "this is the HelmRelease for team-b/team-b-dev"},
		{readTestdata(t, "flux.yaml"), ""},
		{readTestdata(t, "argo-text.yaml"), ""},
	} {
		options := optionsAt("")
		options.HostDNS = []string{"10.96.0.10"}
		if got := strings.Join(rewrite(t, test.in, options).Warnings, "\n"); !strings.Contains(got, test.want) ||
			test.want == "" && got != "" {
			t.Errorf("%q:\nwarnings %q, want %q", test.in, got, test.want)
		}
	}
}

func TestTwoReplicasFitOnOneWorker(t *testing.T) {
	for deployment, want := range map[string]bool{"{}": true, "{replicas: 3}": true, "{replicas: 1}": false,
		"{topologySpreadConstraints: []}": false} {
		got := rewrite(t, "controlPlane: {coredns: {deployment: "+deployment+"}}", testOptions()).Data
		if strings.Contains(string(got), "whenUnsatisfiable: ScheduleAnyway") != want {
			t.Errorf("%s gives:\n%s", deployment, got)
		}
	}
}

func TestToHostMovesOnlyWhenAsked(t *testing.T) {
	const lists = "vcluster:\n  networking:\n    replicateServices:\n      fromHost: [{from: a/b, to: c/d}]\n      toHost: [{from: shop/web, to: web}]\n"
	const sync = "endpointSync:\n  enabled: true\n  vcluster: team-a/dev\n  fromHost:\n    - {from: a/b, to: c/d}\n"
	for toHost, want := range map[bool]struct{ chart, rest string }{
		false: {sync, strings.Replace(lists, "      fromHost: [{from: a/b, to: c/d}]\n", "", 1)},
		true:  {sync + "  toHost:\n    - {from: shop/web, to: web}\n", "vcluster: {}\n"},
	} {
		options := Options{VCluster: optionsAt("").VCluster, ToHost: toHost, RemoveReplication: true}
		chart, err := ChartValues(File{"f.yaml", []byte(lists)}, File{"chart.yaml", nil}, options)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want.chart+want.rest, string(chart.Data)+string(rewrite(t, lists, options).Data)); diff != "" {
			t.Errorf("--to-host=%v: %s", toHost, diff)
		}
	}
}

func FuzzRewriteAnyFile(f *testing.F) {
	for _, name := range []string{"argo.yaml", "argo-text.yaml", "flux.yaml", "parent-chart.yaml", "template.yaml"} {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data), "")
	}
	f.Add("a: [{}, '']\n---\nb: &b {}\n", "a.1")
	f.Fuzz(func(t *testing.T, text, path string) {
		if _, err := Rewrite(File{"f.yaml", []byte(text)}, optionsAt(path)); err == nil {
			rewrite(t, text, optionsAt(path))
		}
	})
}

// BenchmarkRewrite shows that the time for each key does not grow with their number.
func BenchmarkRewrite(b *testing.B) {
	for name, form := range map[string]struct{ head, line string }{
		"keys":      {"plugins:\n", "  k%d: v\n"},
		"merged":    {"sync: {<<: {toHost: {}}, \n", "  k%d: v,\n"},
		"documents": {helmRelease("dev", "vcluster", ""), "---\napiVersion: v%d\n"},
		"text":      {application("    helm:\n      values: |\n        plugins:\n"), "          k%d: v\n"},
		"rules":     {"networking:\n  resolveDNS:\n", "  - {hostname: h%d, target: {ip: '::1'}}\n"},
	} {
		for _, keys := range []int{5_000, 50_000} {
			data := []byte(form.head)
			for i := range keys {
				data = fmt.Appendf(data, form.line, i)
			}
			if name == "merged" {
				data = append(data, '}')
			}
			b.Run(fmt.Sprint(name, "/", keys), func(b *testing.B) {
				for b.Loop() {
					if _, err := Rewrite(File{"f.yaml", data}, optionsAt("")); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*keys), "µs/key")
			})
		}
	}
}
