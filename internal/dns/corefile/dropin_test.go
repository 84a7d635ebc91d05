package corefile

import (
	"errors"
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

func accept(*config.Options) error { return nil }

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
	type plugins = map[string]string
	for _, test := range []struct {
		name, text string
		files      map[string]string
		outcome    Outcome
		want       plugins
	}{
		{"zones and options", ". {\n health\n kubernetes a in-addr.arpa {\n  pods insecure\n  ttl 9\n }\n}\nimport *.server\n", nil, Replaced,
			plugins{". vclusterdns": "a|in-addr.arpa|{|inside|pods|insecure|ttl|9|}", ". health": "{|lameduck|5s|}"}},
		{"an option that only kubernetes has", ". {\n kubernetes a {\n  pods verified\n  fallthrough\n }\n}", nil, Overlay,
			plugins{". vclusterdns": "a|{|inside|fallthrough|}", ". kubernetes": "a|{|pods|verified|fallthrough|}"}},
		{"other server blocks", "a {\n kubernetes\n}\nb,\nc {\n whoami\n}\n", nil, Replaced, plugins{"a vclusterdns": "{|inside|}", "b c whoami": ""}},
		{"vCluster's rewrite rule", ". {\n kubernetes a\n rewrite name regex " + `.*\.nodes\.vcluster\.com ` + api + "\n}", nil, Replaced,
			plugins{". vclusterdns": "a|{|inside|}", ". rewrite": `name|regex|\.nodes\.vcluster\.com|` + api}},
		{"a rule that uses its match", ". {\n kubernetes a\n rewrite name regex " + `.*\.nodes\.vcluster\.com {0}.b` + "\n}", nil, Replaced,
			plugins{". vclusterdns": "a|{|inside|}", ". rewrite": `name|regex|.*\.nodes\.vcluster\.com|{0}.b`}},
		{"udpbatch already", ". {\n udpbatch\n kubernetes a\n}", nil, Replaced, plugins{". vclusterdns": "a|{|inside|}"}},
		{"no braces", ".\nkubernetes a\nwhoami\n", nil, Replaced, plugins{". vclusterdns": "a|{|inside|}", ". whoami": ""}},
		{"shared lines", ". { kubernetes a { ttl 9\n}\n}", nil, Replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"empty braces", ". {\n health { }\n kubernetes a { }\n}", nil, Replaced, plugins{". vclusterdns": "a|{|inside|}", ". health": "{|lameduck|5s|}"}},
		{"CRLF and a BOM", "\ufeff. {\r\n kubernetes a {\r\n  ttl 9\r\n }\r\n}\r\n", nil, Replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"a comma that ends a line", ". {\n chaos a,\n kubernetes a\n}", nil, Replaced, plugins{". vclusterdns": "a|{|inside|}", ". chaos": "a,"}},
		{"quoted words", ". { log . \"a \n b\" \"\\\"\" \"\"\n kubernetes a\n}", nil, Replaced, plugins{". vclusterdns": "a|{|inside|}", ". log": ".|a \n b|\"|"}},
		{"variables", ". {\n {$PLUGIN} {$DOMAIN}\n log . {%TEXT%}\n}", nil, Replaced,
			plugins{". vclusterdns": "shop.internal|{|inside|}", ". log": `.|two "words" # and no comment`}},
		{"a snippet that one block needs kubernetes from", "(k) {\n kubernetes\n}\na {\n import k\n}\nb {\n import k\n k8s_external c\n}", nil, Overlay,
			plugins{"a vclusterdns": "{|inside|}", "b vclusterdns": "{|inside|}", "b kubernetes": "", "b k8s_external": "c"}},
		{"an imported server block", "import *.server\n", map[string]string{"a.server": ". {\n kubernetes a\n}"}, Replaced, plugins{". vclusterdns": "a|{|inside|}"}},
		{"imported options", ". {\n kubernetes a {\n  import options\n }\n}", map[string]string{"options": "ttl 9"}, Replaced, plugins{". vclusterdns": "a|{|inside|ttl|9|}"}},
		{"an imported plugin that needs kubernetes", ". {\n kubernetes a\n import *.override\n}", map[string]string{"a.override": "autopath @kubernetes"}, Overlay,
			plugins{". vclusterdns": "a|{|inside|}", ". kubernetes": "a", ". autopath": "@kubernetes"}},
		{"vclusterdns in an import", "a {\n kubernetes\n}\nimport more\n", map[string]string{"more": "b {\n vclusterdns {\n  host\n }\n}"}, Unchanged,
			plugins{"a kubernetes": "", "b vclusterdns": "{|host|}"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := writeFiles(t, test.files)
			adapted := Load(path, test.text, accept)
			if adapted.Outcome != test.outcome {
				t.Fatalf("got outcome %d (%s), want %d", adapted.Outcome, adapted.Reason, test.outcome)
			}
			for _, name := range slices.Collect(maps.Keys(test.want)) {
				if server, ok := strings.CutSuffix(name, " vclusterdns"); ok && test.outcome != Unchanged {
					test.want[server+" udpbatch"] = ""
				}
			}
			if diff := cmp.Diff(test.want, directives(t, path, adapted.Text)); diff != "" {
				t.Error(diff)
			}
			if again := Load(path, test.text, accept); again != adapted {
				t.Errorf("a second reading differs, which would be a reload:\n%s", cmp.Diff(adapted, again))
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
		". {\n kubernetes {\n  ttl 5 6\n }\n}":                     `cannot take over the kubernetes block: ttl wants`,
		". {\n kubernetes {\n  ttl 5\n  ttl 6\n }\n}":              "ttl is given twice",
		". {\n kubernetes a {$UNSET}\n}":                           `wants ZONES..., got ""`,
		". {\n kubernetes {\n  kubeconfig empty\n }\n}":            "no such cluster",
		". {\n kubernetes\n log . {$UNWRITABLE}\n}":                "cannot be written",
		". {\n kubernetes\n}\nimport absent":                       "File to import not found",
	} {
		adapted := Load(path, text, func(options *config.Options) error {
			if options.Kubeconfig != "" {
				return errors.New("no such cluster")
			}
			return nil
		})
		if adapted.Outcome != Refused || adapted.Text != text || !strings.Contains(adapted.Reason, want) {
			t.Errorf("%q:\ngot %+v, want it refused for %q", text, adapted, want)
		}
	}
}

func TestImportsStayImportsWhereTheyCan(t *testing.T) {
	path := writeFiles(t, map[string]string{"a.server": "a {\n whoami\n}"})
	text := Load(path, ". {\n kubernetes\n}\nimport *.server\nimport *.none\n", accept).Text
	if !strings.Contains(text, "import *.server") || strings.Contains(text, "*.none") {
		t.Errorf("got:\n%s", text)
	}
}

func TestTheExcerptHoldsNoOtherPlugin(t *testing.T) {
	excerpt := DropIn(".:1053 {\n  tsig {\n    secret key. c2VjcmV0\n  }\n  kubernetes a\n}").Excerpt
	if !strings.HasPrefix(excerpt, ".:1053 {\n  vclusterdns a {\n    inside\n  }\n") || strings.Contains(excerpt, "secret") {
		t.Errorf("got:\n%s", excerpt)
	}
}

func TestACorefileFromAClusterOpensNoFile(t *testing.T) {
	options := filepath.Join(filepath.Dir(writeFiles(t, map[string]string{"more": "k8s_external b"})), "more")
	for text, want := range map[string]Outcome{
		". {\n kubernetes a\n import " + options + "\n}": Replaced,
		". { kubernetes a\n import " + options + "\n}":   Replaced,
		". { import " + options + "\n kubernetes a\n}":   Refused,
	} {
		if adapted := DropIn(text); adapted.Outcome != want {
			t.Errorf("%q: got %+v, want outcome %d", text, adapted, want)
		}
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
		after := directives(t, path, Load(path, text, accept).Text)
		for name, words := range directives(t, path, text) {
			if got, ok := after[name]; (!ok || got != words) && !strings.HasSuffix(name, " kubernetes") && !strings.HasSuffix(name, " health") {
				t.Errorf("%s: got %q, want %q", name, got, words)
			}
		}
	})
}
