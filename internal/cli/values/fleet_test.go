package values

import (
	"strings"
	"testing"
)

const inTemplate = "spec.template.spec.source.helm.valuesObject"

func TestWithoutAVClusterTheFileFitsEveryTenant(t *testing.T) {
	set := readTestdata(t, "applicationset.yaml")
	for _, test := range []struct{ name, in, path, at, note string }{
		{name: "an empty file", at: "0"},
		{name: "rules", in: "networking: {resolveDNS: [{hostname: a.example, target: {ip: 192.0.2.9}}]}", at: "0"},
		{name: "a Corefile of the user's", in: withCorefile(".:1053 {\n reload\n health\n kubernetes\n}"), at: "0"},
		{name: "a file that named one", in: string(rewrite(t, "", optionsAt("")).Data), at: "0",
			note: "`inside team-a/dev` becomes `inside`"},
		{name: "a release", in: readTestdata(t, "flux.yaml"), at: "0/spec/values"},
		{name: "an ApplicationSet", in: set, path: inTemplate, at: "0/" + strings.ReplaceAll(inTemplate, ".", "/")},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := rewrite(t, test.in, Options{Image: testImage, Path: test.path})
			if got := valuesAt(t, result.Data, test.at).OverwriteConfig; !strings.Contains(got, " inside\n") ||
				strings.Contains(got, "team-a") {
				t.Errorf("got the Corefile:\n%s", got)
			}
			if len(result.Warnings) > 0 || !strings.Contains(strings.Join(result.Notes, "\n"), test.note) {
				t.Errorf("got the warnings %q and the notes %q, want only the note %q", result.Warnings, result.Notes, test.note)
			}
		})
	}
}

func TestWhatIsForOneVClusterAsksForIt(t *testing.T) {
	_, err := ChartValues(File{"f.yaml", []byte(readTestdata(t, "vcluster.yaml"))}, File{"chart.yaml", nil}, Options{})
	wantError(t, err, "--chart-values needs --vcluster")

	two := helmRelease("dev", "vcluster", "") + "---\n" + helmRelease("prod", "vcluster", "")
	_, err = Rewrite(File{"f.yaml", []byte(two)}, Options{Image: testImage, Path: "spec.values"})
	wantError(t, err, "choose with --vcluster")
}

func TestOneVClustersNameIsNotGivenToMany(t *testing.T) {
	const refusal = "every vCluster of this ApplicationSet would get `inside team-a/dev`; leave out --vcluster"
	set := readTestdata(t, "applicationset.yaml")
	oneNamespace := strings.Replace(set, `namespace: "{{tenant}}"`, "namespace: team-a", 1)
	for _, test := range []struct{ name, in, path, want string }{
		{"a namespace for each", set, inTemplate, refusal},
		{"a release name for each", strings.Replace(oneNamespace, "releaseName: dev", `releaseName: "{{ .name }}"`, 1),
			inTemplate, refusal},
		{"the Application's name for each", strings.Replace(oneNamespace, "releaseName: dev", "", 1), inTemplate, refusal},
		{"a patch for each", oneNamespace + "  templatePatch: '{{ .patch }}'\n", inTemplate, refusal},
		{"values as text", strings.Replace(set, "valuesObject:", "values: |", 1), "spec.template.spec.source.helm.values", refusal},
		{"the same release on many hosts", oneNamespace, inTemplate, ""},
		{"one tenant's own values", strings.Replace(set, "- tenant: team-a", "- vc: {}", 1), "spec.generators.0.list.elements.0.vc", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := Rewrite(File{"f.yaml", []byte(test.in)}, optionsAt(test.path))
			wantError(t, err, test.want)
		})
	}
}

// wantError wants none if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
