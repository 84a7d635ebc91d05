package corefile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func convert(text string) (converted, warnings string, err error) {
	file, err := Parse("", text)
	if err != nil {
		return "", "", err
	}
	conversion, err := file.Convert("inside team/dev")
	return file.String(), conversion.NeedsStock + strings.Join(conversion.Warnings, "\n"), err
}

func TestKubernetesIsReplacedOrOverlaid(t *testing.T) {
	const health = "  health {\n    lameduck 9s\n  }\n"
	const overlay = "  vclusterdns a {\n    inside team/dev\n  }\n"
	for _, test := range []struct{ name, in, want, warning string }{
		{"zones, options and comments stay",
			health + "  kubernetes a 10.0.0.0/8 { # ours\n    pods insecure\n    ttl 30 # seconds\n  }\n",
			health + "  vclusterdns a 10.0.0.0/8 { # ours\n    inside team/dev\n    pods insecure\n    ttl 30 # seconds\n  }\n", ""},
		{"health gets a lameduck",
			"  health :8080\n  kubernetes {\n    ttl 1\n  }\n",
			"  health :8080 {\n    lameduck 5s\n  }\n  vclusterdns {\n    inside team/dev\n    ttl 1\n  }\n", ""},
		{"no health", overlay, overlay, "has no health plugin"},
		{"an option that only kubernetes has",
			health + "  kubernetes a {\n    ttl 9\n    noendpoints\n  }\n",
			health + "  vclusterdns a {\n    inside team/dev\n    ttl 9\n  }\n  kubernetes a {\n    ttl 9\n    noendpoints\n  }\n", "the kubernetes option `noendpoints`"},
		{"pods verified", health + "  kubernetes a {\n    pods verified\n  }\n", health + overlay + "  kubernetes a {\n    pods verified\n  }\n", "`pods verified`"},
		{"k8s_external", health + "  k8s_external b\n  kubernetes a\n", health + "  k8s_external b\n" + overlay + "  kubernetes a\n", "the plugin `k8s_external`"},
		{"autopath", health + "  autopath @kubernetes\n  kubernetes a\n", health + "  autopath @kubernetes\n" + overlay + "  kubernetes a\n", "`autopath @kubernetes`"},
		{"an overlay already", health + overlay + "  kubernetes a\n", health + overlay + "  kubernetes a\n", ""},
		{"a build of the user's own", health + overlay + "  route53 b\n", health + overlay + "  route53 b\n", `uses the plugin "route53"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, warnings, err := convert(".:1053 {\n" + test.in + "}\n")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(".:1053 {\n"+test.want+"}\n", got); diff != "" {
				t.Error(diff)
			}
			if !strings.Contains(warnings, test.warning) || test.warning == "" && warnings != "" {
				t.Errorf("warnings %q, want %q", warnings, test.warning)
			}
		})
	}
}

func TestWhatCannotBeConvertedIsAnErrorWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		". {\n whoami\n}":                             "no server block has the kubernetes plugin",
		". {\n kubernetes {\n}":                       "line 1: this { is never closed",
		". {\n kubernetes\n}\n}":                      "line 4: this } closes nothing",
		". { kubernetes\n}":                           "line 1: cannot edit",
		". {\n kubernetes\n etcd\n}":                  `line 3: the vclusterdns image has no plugin "etcd"`,
		". {\n kubernetes {\n  labels a=b\n }\n}":     `line 3: the kubernetes option "labels" hides`,
		". {\n kubernetes {\n  tls crt key ca\n }\n}": `line 3: vclusterdns cannot reach an API server by the kubernetes option "tls"`,
	} {
		if _, _, err := convert(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
