package values

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/ptr"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const testImage = "registry.example.com/dns/coredns:v1"

func testOptions() Options {
	return Options{VCluster: vcluster.ID{Namespace: "team", Name: "dev"}, Image: testImage, HostDNS: []string{"10.96.0.10"}}
}

// rewrite also holds every result to the promise that a second run changes nothing.
func rewrite(t *testing.T, text string, options Options) Result {
	t.Helper()
	result, err := Rewrite(File{"vcluster.yaml", []byte(text)}, options)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Rewrite(File{"vcluster.yaml", result.Data}, options)
	if err != nil || len(again.Changed) > 0 || !slices.Equal(again.Data, result.Data) {
		t.Fatalf("a second run changes %v (%v):\n%s", again.Changed, err, cmp.Diff(string(result.Data), string(again.Data)))
	}
	return result
}

type corednsValues struct {
	OverwriteConfig string
	Deployment      struct {
		Image    string
		Replicas int
	}
}

// asHelmReads decodes with the library that Helm uses.
func asHelmReads(t *testing.T, data []byte) corednsValues {
	t.Helper()
	var file struct {
		ControlPlane struct{ CoreDNS corednsValues }
	}
	if err := helmyaml.Unmarshal(data, &file); err != nil {
		t.Fatalf("%v in:\n%s", err, data)
	}
	return file.ControlPlane.CoreDNS
}

func withCorefile(corefile string) string {
	return "controlPlane:\n  coredns:\n    overwriteConfig: |\n      " +
		strings.ReplaceAll(strings.TrimSpace(corefile), "\n", "\n      ") + "\n"
}

func readTestdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheUsersFileKeepsItsCommentsOrderAndLayout(t *testing.T) {
	result := rewrite(t, readTestdata(t, "vcluster.yaml"), testOptions())
	if diff := cmp.Diff(readTestdata(t, "rewritten.yaml"), string(result.Data)); diff != "" {
		t.Error(diff)
	}
}

func TestAFileGivesTheSameResultHoweverItWasSaved(t *testing.T) {
	clean := readTestdata(t, "vcluster.yaml")
	want := asHelmReads(t, []byte(readTestdata(t, "rewritten.yaml")))
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"document markers": "---\n" + clean + "---\n",
		"yes for true":     strings.ReplaceAll(clean, ": true", ": yes"),
		"no final newline": strings.TrimSpace(clean),
		"anchors":          "x: &x {clusterDomain: shop.internal}\n" + strings.Replace(clean, "clusterDomain: shop.internal", "<<: *x", 1),
	} {
		if diff := cmp.Diff(want, asHelmReads(t, rewrite(t, text, testOptions()).Data)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestSettingsReachTheCorefile(t *testing.T) {
	ours := string(rewrite(t, "", testOptions()).Data)
	for _, test := range []struct {
		name, yaml string
		has, lacks []string
	}{
		{"defaults", "", []string{"lameduck 5s", kubeletRewrite, "inside team/dev", "pods insecure",
			"forward . /etc/resolv.conf\n"}, []string{"kubernetes cluster.local"}},
		{"clusterDomain", "networking: {advanced: {clusterDomain: Shop.Internal.}}",
			[]string{"vclusterdns shop.internal cluster.local in-addr.arpa ip6.arpa {"}, nil},
		{"fallbackHostCluster", "networking: {advanced: {fallbackHostCluster: true}}\npolicies: {networkPolicy: {enabled: true}}",
			[]string{"fallthrough cluster.local in-addr.arpa ip6.arpa", "forward . 10.96.0.10\n"}, []string{"resolv.conf"}},
		{"proxyKubelets", "networking: {advanced: {proxyKubelets: {byHostname: false}}}", nil, []string{"rewrite"}},
		{"network policy", "policies: {networkPolicy: {enabled: true}}",
			[]string{"forward . /etc/resolv.conf 8.8.8.8 {\n        policy sequential\n    }"}, nil},
		{"fallbackDns", "policies: {networkPolicy: {enabled: true, fallbackDns: 192.0.2.53}}",
			[]string{"/etc/resolv.conf 192.0.2.53 {"}, nil},
		{"resolveDNS", `networking: {resolveDNS: [
			{service: a/b, hostname: "", target: {vClusterService: other/vc/c/d, ip: ""}},
			{namespace: a, target: {hostNamespace: prod}},
			{hostname: db.example, target: {ip: "2001:db8::1"}}]}`,
			[]string{"map service a/b vcluster-service other/vc/c/d", "map namespace a host-namespace prod",
				"map hostname db.example ip 2001:db8::1"}, nil},
	} {
		for when, base := range map[string]string{"at first": "", "later": ours} {
			t.Run(test.name+" "+when, func(t *testing.T) {
				result := rewrite(t, base+test.yaml, testOptions())
				corefile := asHelmReads(t, result.Data).OverwriteConfig
				for _, text := range test.has {
					if !strings.Contains(corefile, text) {
						t.Errorf("lacks %q:\n%s", text, corefile)
					}
				}
				for _, text := range append(test.lacks, "resolveDNS") {
					if strings.Contains(string(result.Data), text) {
						t.Errorf("has %q:\n%s", text, result.Data)
					}
				}
			})
		}
	}
}

func TestASettingThatIsTakenBackLeavesTheCorefile(t *testing.T) {
	want := string(rewrite(t, "", testOptions()).Data)
	for _, setting := range []string{"networking: {advanced: {fallbackHostCluster: true}}\n",
		"policies: {networkPolicy: {enabled: true}}\n"} {
		before := strings.TrimPrefix(string(rewrite(t, setting, testOptions()).Data), setting)
		if diff := cmp.Diff(want, string(rewrite(t, before, testOptions()).Data)); diff != "" || before == want {
			t.Errorf("%s: %s", setting, diff)
		}
	}
}

func TestFlagsThatAreLeftOutKeepTheirValue(t *testing.T) {
	options := testOptions()
	options.ShowHostNames, options.HostDomain = ptr.To(true), "host.internal"
	first := rewrite(t, readTestdata(t, "vcluster.yaml"), options).Data
	if changed := rewrite(t, string(first), Options{VCluster: options.VCluster, Image: testImage}).Changed; len(changed) > 0 {
		t.Errorf("changed %v", changed)
	}
	options.ShowHostNames, options.HostDNS = ptr.To(false), []string{"10.96.0.99"}
	want := strings.NewReplacer("              show_host_names\n", "", "10.96.0.10", "10.96.0.99").Replace(string(first))
	if diff := cmp.Diff(want, string(rewrite(t, string(first), options).Data)); diff != "" ||
		!strings.Contains(string(first), "show_host_names") {
		t.Errorf("%s\nfrom:\n%s", diff, first)
	}
}

func TestAnExistingCorefileIsEdited(t *testing.T) {
	for _, test := range []struct{ name, in, want, warning string }{
		{"options and comments stay", `
.:1053 {
  health :8080 # probes
  kubernetes cluster.local { # ours
    ttl 30 # seconds
  }
  forward . 192.0.2.1
  reload
}
corp.example:1053 {
  forward . 192.0.2.2
}`, `
.:1053 {
  health :8080 { # probes
    lameduck 5s
  }
  vclusterdns cluster.local { # ours
    inside team/dev
    ttl 30 # seconds
  }
  forward . 192.0.2.1
  reload
}
corp.example:1053 {
  forward . 192.0.2.2
}`, ""},
		{"no options, and a lameduck of the user's",
			".:1053 {\n\treload\n\thealth {\n\t\tlameduck 9s\n\t}\n\tkubernetes cluster.local\n}",
			".:1053 {\n\treload\n\thealth {\n\t\tlameduck 9s\n\t}\n\tvclusterdns cluster.local {\n\t\tinside team/dev\n\t}\n}", ""},
		{"one written for the embedded CoreDNS",
			".:1053 {\n  reload\n  health\n  vcluster\n  kubernetes cluster.local {\n    kubeconfig /data/vcluster/admin.conf\n  }\n}",
			".:1053 {\n  reload\n  health {\n    lameduck 5s\n  }\n  vclusterdns cluster.local {\n    inside team/dev\n  }\n}", ""},
		{"an option that we lack",
			".:1053 {\n  kubernetes cluster.local {\n    pods verified\n    ttl 9\n  }\n}",
			".:1053 {\n  vclusterdns cluster.local {\n    inside team/dev\n    ttl 9\n  }\n  kubernetes cluster.local {\n    pods verified\n    ttl 9\n  }\n}", "`pods verified`; vclusterdns runs before it as an overlay"},
		{"a plugin that needs kubernetes",
			".:1053 {\n  k8s_external lb.example\n  kubernetes cluster.local\n}",
			".:1053 {\n  k8s_external lb.example\n  vclusterdns cluster.local {\n    inside team/dev\n  }\n  kubernetes cluster.local\n}", "`k8s_external`"},
	} {
		t.Run(test.name, func(t *testing.T) {
			options := testOptions()
			options.HostDNS = nil
			result := rewrite(t, withCorefile(test.in), options)
			if diff := cmp.Diff(strings.TrimSpace(test.want)+"\n", asHelmReads(t, result.Data).OverwriteConfig); diff != "" {
				t.Error(diff)
			}
			if warnings := strings.Join(result.Warnings, "\n"); !strings.Contains(warnings, test.warning) ||
				test.warning == "" && warnings != "" {
				t.Errorf("warnings %q, want %q", warnings, test.warning)
			}
		})
	}
}

func TestASettingThatTheUsersCorefileOverrulesIsReported(t *testing.T) {
	own := withCorefile(".:1053 {\n  reload\n  health\n  kubernetes cluster.local\n  forward . /etc/resolv.conf\n}")
	edited := strings.Replace(string(rewrite(t, "", testOptions()).Data), "/etc/resolv.conf", "192.0.2.1", 1)
	for key, text := range map[string]string{
		keyClusterDomain: own + "networking: {advanced: {clusterDomain: shop.internal}}",
		keyFallbackHost:  own + "networking: {advanced: {fallbackHostCluster: true}}",
		keyKubeletNames:  own + "networking: {advanced: {proxyKubelets: {byHostname: true}}}",
		keyFallbackDNS:   edited + "policies: {networkPolicy: {enabled: true, fallbackDns: 192.0.2.53}}",
	} {
		warnings := rewrite(t, text, testOptions()).Warnings
		if len(warnings) == 0 || !strings.HasPrefix(warnings[0], key+" has no effect") {
			t.Errorf("%s: warnings %q", key, warnings)
		}
	}
}

func TestTheImageThatWillBePulledIsReported(t *testing.T) {
	for registry, want := range map[string]struct{ setting, pulled string }{
		"":                     {testImage, testImage},
		"registry.example.com": {"dns/coredns:v1", testImage},
		"mirror.example":       {testImage, "mirror.example/" + testImage},
	} {
		result := rewrite(t, "controlPlane: {advanced: {defaultImageRegistry: '"+registry+"'}, coredns: {deployment: {replicas: 3}}}", testOptions())
		got := asHelmReads(t, result.Data).Deployment
		if got.Image != want.setting || got.Replicas != 3 || !slices.Contains(result.Notes, "vCluster will pull "+want.pulled) {
			t.Errorf("registry %q: got %+v, notes %q", registry, got, result.Notes)
		}
	}
}

func TestWhatCannotBeCarriedOverIsAnErrorWithItsPlace(t *testing.T) {
	rules := "networking:\n  resolveDNS:\n  - "
	for text, want := range map[string]string{
		"controlPlane:\n  coredns:\n    embedded: true":                                       "vcluster.yaml:3: controlPlane.coredns.embedded",
		"controlPlane: {coredns: {overwriteManifests: x}}":                                    ":1: controlPlane.coredns.overwriteManifests",
		"controlPlane: {coredns: {enabled: no}}":                                              "controlPlane.coredns.enabled is false",
		"controlPlane: {coredns: {deployment: {replicas: two}}}":                              "replicas wants a whole number",
		"coredns: {image: x}":                                                                 "vcluster convert config",
		"apiVersion: v1\nkind: Service":                                                       "Kubernetes manifest",
		"networking: {advanced: {fallbackHostCluster: 'true'}}":                               "wants true or false",
		"\nnetworking: {advanced: {fallbackHostCluster: true}}":                               ":2: networking.advanced.fallbackHostCluster forwards to the host, so give --host-dns",
		"networking: {advanced: {clusterDomain: \"a {\\n}\"}}":                                "clusterDomain wants a domain",
		"policies: {networkPolicy: {enabled: true, fallbackDns: '} whoami'}}":                 "fallbackDns wants IP",
		rules + "{service: a/b, target: {hostService: c/d}}":                                  ":3: networking.resolveDNS[0] leads to the host",
		rules + "{service: a/b, target: {ip: \"::1\\nwhoami\"}}":                              "resolveDNS[0].target.ip wants one name or address",
		rules + "{service: a/b, hostname: c, target: {ip: '::1'}}":                            "resolveDNS[0] wants exactly one of",
		rules + "{service: a/b}":                                                              "resolveDNS[0].target wants exactly one of",
		rules + "{servce: a/b}":                                                               `unknown key "servce"`,
		rules + "{hostname: 'test.*', target: {hostname: 'prod.*'}}":                          ":3: networking.resolveDNS[0] cannot become a map rule",
		rules + "{hostname: a, target: {ip: '::1'}}\n  - {hostname: A., target: {ip: '::2'}}": ":4: networking.resolveDNS[1] maps a name that already has",
		withCorefile(". {\n whoami\n}"):                                                       ":3: controlPlane.coredns.overwriteConfig: no server block has the kubernetes plugin",
		withCorefile(". {\n kubernetes {\n}"):                                                 "line 1: this { is never closed",
		withCorefile(". { kubernetes\n}"):                                                     "line 1: cannot edit",
		withCorefile(". {\n kubernetes\n route53 x\n}"):                                       `line 3: the vclusterdns image has no plugin "route53"`,
		withCorefile(". {\n kubernetes {\n  namespaces a\n }\n}"):                             `line 3: the kubernetes option "namespaces" hides`,
		withCorefile(". {\n kubernetes {\n  endpoint https://a\n }\n}"):                       `option "endpoint"`,
		withCorefile(". {\n kubernetes {\n  ttl 9999\n }\n}"):                                 "ttl",
	} {
		options := testOptions()
		options.HostDNS = nil
		if result, err := Rewrite(File{"vcluster.yaml", []byte(text)}, options); err == nil ||
			!strings.Contains(err.Error(), want) || result.Data != nil {
			t.Errorf("%q:\ngot %v, want an error with %q", text, err, want)
		}
	}
}

func TestChartValuesGainMappingsAndLoseNone(t *testing.T) {
	source := File{"vcluster.yaml", []byte(readTestdata(t, "vcluster.yaml"))}
	const sync = "endpointSync:\n  enabled: true\n  vcluster: team/dev\n  fromHost:\n"
	const billing = "    - from: prod/billing # owned by finance\n      to: shared/billing\n"
	for _, test := range []struct{ name, in, want, err string }{
		{name: "new file", want: sync + billing},
		{name: "other values", in: "# ours\nresolver:   {enabled: true}\n\n",
			want: "# ours\nresolver:   {enabled: true}\n" + sync + billing + "\n"},
		{name: "other mappings", in: sync + "    - {from: a/b, to: a/b}\n", want: sync + "    - {from: a/b, to: a/b}\n" + billing},
		{name: "a type that was added", in: sync + billing + "      type: ClusterIP\n", want: sync + billing + "      type: ClusterIP\n"},
		{name: "another source", in: sync + "    - {from: a/b, to: shared/billing}\n",
			err: "chart.yaml:5: shared/billing is a copy of a/b here, but of prod/billing in vcluster.yaml:16"},
		{name: "another vCluster", in: "endpointSync: {vcluster: a/b}", err: "is a/b, not team/dev"},
		{name: "a bad mapping", in: sync + "    - {from: a/b}\n", err: `chart.yaml:5: endpointSync.fromHost[0]: the mapping has no "to"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			result, err := ChartValues(source, File{"chart.yaml", []byte(test.in)}, testOptions())
			if (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
				t.Fatalf("got error %v, want %q", err, test.err)
			}
			if diff := cmp.Diff(test.want, string(result.Data)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRemovingReplicationLeavesTheChartValuesAlone(t *testing.T) {
	options := testOptions()
	options.RemoveReplication = true
	result := rewrite(t, readTestdata(t, "vcluster.yaml"), options)
	if strings.Contains(string(result.Data), "replicateServices") {
		t.Errorf("still replicates:\n%s", result.Data)
	}
	chart, err := ChartValues(File{"vcluster.yaml", result.Data},
		File{"chart.yaml", []byte("endpointSync: {fromHost: [{from: a/b, to: a/b}]}")}, options)
	if err != nil || len(chart.Changed) > 0 {
		t.Errorf("changed %v, error %v", chart.Changed, err)
	}
}

func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{startingCorefile, ". {\nkubernetes\nhealth\n}", "a,\nb {\n kubernetes {\n }\n}",
		". {\n kubernetes \"a\nb\" {\n}\n}", ". {\nvclusterdns\n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, corefile string) {
		if _, err := Rewrite(File{"vcluster.yaml", []byte(withCorefile(corefile))}, testOptions()); err == nil {
			rewrite(t, withCorefile(corefile), testOptions())
		}
	})
}
