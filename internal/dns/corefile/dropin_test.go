package corefile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"
	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// load is what the drop-in runs for a Corefile on this machine.
func (d DropIn) load(path, text string) Adapted {
	pod := Pod{Files: os.DirFS("/"), LookupEnv: func(name string) (string, bool) { return os.Getenv(name), true }}
	startup, err := Read(path, text, pod)
	if err == nil {
		err = startup.MissingImport
	}
	if err != nil {
		return Adapted{Text: text, Refusals: []error{err}}
	}
	adapted := d.Adapt(startup)
	if adapted.Text == "" {
		adapted.Text = text
	}
	return adapted
}

// directives is what CoreDNS makes of a Corefile: the words of each directive, by server and name.
func directives(t *testing.T, path, text string) map[string]string {
	t.Helper()
	blocks, err := caddyfile.Parse(path, strings.NewReader(text), nil)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	all := map[string]string{}
	for _, block := range blocks {
		for name, tokens := range block.Tokens {
			var words []string
			for _, token := range tokens[1:] {
				words = append(words, token.Text)
			}
			all[strings.Join(block.Keys, " ")+" "+name] = strings.Join(words, "|")
		}
	}
	return all
}

func writeFiles(t *testing.T, files map[string]string) (corefilePath string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "Corefile")
}

func TestTheDropInAdaptsWhatCoreDNSWouldRead(t *testing.T) {
	t.Setenv("DOMAIN", "shop.internal")
	t.Setenv("PLUGIN", "kubernetes")
	t.Setenv("TEXT", `two "words" # and no comment`)
	const api = "kubernetes.default.svc.cluster.local"
	const replaced, overlay = "in place of kubernetes", "as an overlay"
	type plugins = map[string]string
	for _, test := range []struct {
		name, text string
		files      map[string]string
		logs       string
		want       plugins
	}{
		{"zones and options", ". {\n health\n kubernetes a in-addr.arpa {\n  pods insecure\n  ttl 9\n }\n}\nimport *.server\n", nil, replaced,
			plugins{". vclusterdns": "a|in-addr.arpa|{|inside|pods|insecure|ttl|9|}", ". health": "{|lameduck|5s|}"}},
		{"an option that only kubernetes has", ". {\n kubernetes a {\n  pods verified\n  fallthrough\n }\n}", nil, overlay,
			plugins{". vclusterdns": "a|{|inside|fallthrough|}", ". kubernetes": "a|{|pods|verified|fallthrough|}"}},
		{"other server blocks", "a {\n kubernetes\n}\nb,\nc {\n whoami\n}\n", nil, replaced, plugins{"a vclusterdns": "{|inside|}", "b c whoami": ""}},
		{"vCluster's rewrite rule", ". {\n kubernetes a\n rewrite name regex " + `.*\.nodes\.vcluster\.com ` + api + "\n}", nil, replaced,
			plugins{". vclusterdns": "a|{|inside|}", ". rewrite": `name|regex|\.nodes\.vcluster\.com|` + api}},
		{"a rule that uses its match", ". {\n kubernetes a\n rewrite name regex " + `.*\.nodes\.vcluster\.com {0}.b` + "\n}", nil, replaced,
			plugins{". vclusterdns": "a|{|inside|}", ". rewrite": `name|regex|.*\.nodes\.vcluster\.com|{0}.b`}},
		{"udpbatch already", ". {\n udpbatch\n kubernetes a\n}", nil, replaced, plugins{". vclusterdns": "a|{|inside|}"}},
		{"no braces", ".\nkubernetes a\nwhoami\n", nil, replaced, plugins{". vclusterdns": "a|{|inside|}", ". whoami": ""}},
		{"shared lines", ". { kubernetes a { ttl 9\n}\n}", nil, replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"empty braces", ". {\n health { }\n kubernetes a { }\n}", nil, replaced, plugins{". vclusterdns": "a|{|inside|}", ". health": "{|lameduck|5s|}"}},
		{"CRLF and a BOM", "\ufeff. {\r\n kubernetes a {\r\n  ttl 9\r\n }\r\n}\r\n", nil, replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"a comma that ends a line", ". {\n chaos a,\n kubernetes a\n}", nil, replaced, plugins{". vclusterdns": "a|{|inside|}", ". chaos": "a,"}},
		{"quoted words", ". { log . \"a \n b\" \"\\\"\" \"\"\n kubernetes a\n}", nil, replaced, plugins{". vclusterdns": "a|{|inside|}", ". log": ".|a \n b|\"|"}},
		{"variables", ". {\n {$PLUGIN} {$DOMAIN}\n log . {%TEXT%}\n}", nil, replaced,
			plugins{". vclusterdns": "shop.internal|{|inside|}", ". log": `.|two "words" # and no comment`}},
		{"a snippet that one block needs kubernetes from", "(k) {\n kubernetes\n}\na {\n import k\n}\nb {\n import k\n k8s_external c\n}", nil, overlay,
			plugins{"a vclusterdns": "{|inside|}", "b vclusterdns": "{|inside|}", "b kubernetes": "", "b k8s_external": "c"}},
		{"an imported server block", "import *.server\n", map[string]string{"a.server": ". {\n kubernetes a\n}"}, replaced, plugins{". vclusterdns": "a|{|inside|}"}},
		{"imported options", ". {\n kubernetes a {\n  import options\n }\n}", map[string]string{"options": "ttl 9"}, replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"an imported plugin that needs kubernetes", ". {\n kubernetes a\n import *.override\n}", map[string]string{"a.override": "autopath @kubernetes"}, overlay,
			plugins{". vclusterdns": "a|{|inside|}", ". kubernetes": "a", ". autopath": "@kubernetes"}},
		{"vclusterdns in an import", "a {\n kubernetes\n}\nimport more\n", map[string]string{"more": "b {\n vclusterdns {\n  host\n }\n forward . ::1\n}"},
			`"b" has vclusterdns already`, plugins{"a vclusterdns": "{|inside|}", "b vclusterdns": "{|host|}", "b forward": ".|::1"}},
		{"one block that cannot be adapted", "a {\n kubernetes {\n labels x\n}\n}\nb {\n kubernetes\n}", nil, replaced,
			plugins{"a kubernetes": "{|labels|x|}", "b vclusterdns": "{|inside|}"}},
		{"forward", ". {\n kubernetes\n forward a ::1\n forward b ::1 {\n max_concurrent 5\n}\n}\nimport *.server",
			map[string]string{"c.server": "c {\n forward . ::1 {\n prefer_udp\n}\n}"}, "c.server is edited too, and begins at line 13",
			plugins{". vclusterdns": "{|inside|}", ". forward": "a|::1|{|max_concurrent|2500|}|forward|b|::1|{|max_concurrent|5|}",
				"c forward": ".|::1|{|prefer_udp|max_concurrent|2500|}"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := writeFiles(t, test.files)
			adapted := DropIn{}.load(path, test.text)
			if !strings.Contains(strings.Join(adapted.Notes, "\n"), test.logs) {
				t.Fatalf("got %q and %q, want %q", adapted.Notes, adapted.Refusals, test.logs)
			}
			for name, words := range maps.Clone(test.want) {
				if server, ok := strings.CutSuffix(name, " vclusterdns"); ok && strings.Contains(words, "inside") {
					test.want[server+" udpbatch"] = ""
				}
			}
			if diff := cmp.Diff(test.want, directives(t, path, adapted.Text)); diff != "" {
				t.Error(diff)
			}
			if again := (DropIn{}).load(path, test.text); again.Text != adapted.Text {
				t.Errorf("a second reading differs, which would be a reload:\n%s", cmp.Diff(adapted.Text, again.Text))
			}
		})
	}
}

func TestWhatTheDropInCannotAdaptRunsAsItIs(t *testing.T) {
	t.Setenv("UNWRITABLE", `a b\`)
	path := writeFiles(t, map[string]string{"hidden": "\nnamespaces a"})
	for text, want := range map[string]string{
		". {\n whoami\n}": "no server block has the kubernetes plugin",
		". {\n whoami\n kubernetes {\n  endpoint https://a\n }\n}": "Corefile:4: vclusterdns cannot reach an API server",
		". {\n kubernetes {\n  import hidden\n }\n}":               `hidden:2: the kubernetes option "namespaces" hides`,
		"a {\n kubernetes\n}\nb {\n etcd\n}":                       `Corefile:5: the vclusterdns image has no plugin "etcd"`,
		". {\n kubernetes {\n  ttl 5 6\n }\n}":                     `Corefile:3: ttl wants`,
		". {\n kubernetes {\n  ttl 5\n  ttl 6\n }\n}":              "ttl is given twice",
		". {\n kubernetes a {$UNSET}\n}":                           `wants ZONES..., got ""`,
		". {\n kubernetes {\n  kubeconfig empty\n }\n}":            "no such cluster",
		". {\n kubernetes\n log . {$UNWRITABLE}\n}":                "cannot be written",
		". {\n kubernetes\n}\nimport absent":                       `no file or snippet "absent"`,
	} {
		adapted := DropIn{Check: refuseKubeconfig}.load(path, text)
		if adapted.Text != text || !strings.Contains(fmt.Sprint(adapted.Refusals), want) {
			t.Errorf("%q:\ngot %+v, want it refused for %q", text, adapted, want)
		}
	}
}

func refuseKubeconfig(options *config.Options) error {
	if options.Kubeconfig != "" {
		return options.Lines["kubeconfig"].Errorf("no such cluster")
	}
	return nil
}

func TestImportsStayImportsWhereTheyCan(t *testing.T) {
	path := writeFiles(t, map[string]string{"a.server": "a {\n whoami\n}"})
	text := DropIn{}.load(path, ". {\n kubernetes\n}\nimport *.server\nimport *.none\n").Text
	if !strings.HasSuffix(text, "\nimport "+filepath.Dir(path)+"/a.server\n") {
		t.Errorf("got:\n%s", text)
	}
}

func TestTheLogHoldsNoOtherPlugin(t *testing.T) {
	log := fmt.Sprint(DropIn{}.load("/Corefile", ".:1053 {\n  tsig {\n    secret key. c2VjcmV0\n  }\n  kubernetes a\n}").Notes)
	if !strings.Contains(log, ".:1053 {\n    vclusterdns a {\n        inside\n    }\n") || strings.Contains(log, "secret") {
		t.Errorf("got:\n%s", log)
	}
}

func TestOptionsFromThePod(t *testing.T) {
	const (
		corefile = "a {\n kubernetes {\n  ttl 30\n }\n}\nb {\n kubernetes\n}\nc {\n vclusterdns {\n  inside\n }\n}"
		toHost   = "map service a/b host-service c/d"
	)
	for _, test := range []struct{ options, want, mistakes string }{
		{"", "inside ttl 30", ""},
		{"ttl 7", "inside ttl 7", ""},
		{"inside team/dev # ours\r\n\r\n# a comment\r\n\tshow_host_names", "ttl 30 inside team/dev show_host_names", ""},
		{toHost + "\nhost_dns 10.0.0.1", "inside ttl 30 " + toHost + " host_dns 10.0.0.1", ""},
		{"ttl soon\nshow_host_names", "inside ttl 30 show_host_names", "1"},
		{"ttl 1\nttl 2", "inside ttl 1", "2"},
		{toHost + "\nhost_dns nowhere\npods insecure", "inside ttl 30 pods insecure", "2 1"},
		{"map hostname a ip ::1\nmap hostname a ip ::2", "inside ttl 30 map hostname a ip ::1", "2"},
		{"host\nexpose a/b c\nkubeconfig absent", "inside ttl 30", "1 2 3"},
		{"}\nlog\nimport /etc/passwd\nvclusterdns {\nhost_domain {$HOME}\nhost_domain \"a\nb\"", "inside ttl 30 host_domain a", "1 4 5 2 3 7"},
		{strings.Repeat("# nothing\n", 2000) + "ttl 7", "inside ttl 7", ""},
	} {
		adapted := DropIn{Options: test.options, Check: refuseKubeconfig}.load("/Corefile", corefile)
		var lines []string
		for _, mistake := range adapted.Mistakes {
			line, _, _ := strings.Cut(strings.TrimPrefix(mistake.Error(), "vclusterdns/options:"), ":")
			lines = append(lines, line)
		}
		got := directives(t, "/Corefile", adapted.Text)
		block := func(key string) string {
			return strings.ReplaceAll(strings.Trim(got[key+" vclusterdns"], "{|}"), "|", " ")
		}
		wantInB := strings.Join(strings.Fields(strings.Replace(test.want, "ttl 30", "", 1)), " ")
		if block("a") != test.want || block("b") != wantInB || block("c") != "inside" || len(got) != 5 || strings.Join(lines, " ") != test.mistakes {
			t.Errorf("%.60q: got %q and the mistakes %q\nwant %q and mistakes in %q", test.options, got, adapted.Mistakes, test.want, test.mistakes)
		}
	}
}

func TestOptionsPastTheLimitAreOneMistake(t *testing.T) {
	var options strings.Builder
	for i := range 3 * maxOptions {
		fmt.Fprintf(&options, "map hostname a%d ip ::1\n", i)
	}
	adapted := DropIn{Options: options.String()}.load("/Corefile", ". {\n kubernetes\n}")
	if len(adapted.Made[0].Options.Maps) != maxOptions || len(adapted.Mistakes) != 1 {
		t.Errorf("got %d rules and the mistakes %q", len(adapted.Made[0].Options.Maps), adapted.Mistakes)
	}
}

func TestTheDropInImageIsKnownByItsName(t *testing.T) {
	for image, want := range map[string]bool{
		"vcluster-coredns": true,
		"registry.example.com:5000/dns/vcluster-coredns:v1@sha256:00": true,
		"registry.example.com/vcluster-coredns/coredns:v1":            false,
		"coredns:vcluster-coredns":                                    false,
	} {
		if IsDropInImage(image) != want {
			t.Errorf("%s: want %v", image, want)
		}
	}
}

// Whatever CoreDNS can parse it can parse once adapted, and no other plugin's words change.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{". {\nkubernetes a\nhealth\n}", "a,\nb { kubernetes { ttl 1\n}\nlog \"a\n\" b\n}", "(a) {\nkubernetes\n}\n. {\nimport a\n}", ".\nkubernetes a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "/*?[$%") || strings.Contains(text, "..") {
			t.Skip("it might name a file")
		}
		path := filepath.Join(t.TempDir(), "Corefile")
		if _, err := caddyfile.Parse(path, strings.NewReader(text), nil); err != nil {
			return
		}
		after := directives(t, path, DropIn{}.load(path, text).Text)
		for name, words := range directives(t, path, text) {
			if got, ok := after[name]; (!ok || got != words) && !slices.Contains([]string{"kubernetes", "health", "forward"}, name[strings.LastIndex(name, " ")+1:]) {
				t.Errorf("%s: got %q, want %q", name, got, words)
			}
		}
	})
}
