package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	head  = "networking:\n  replicateServices:\n    fromHost:\n"
	clean = head + "    - from: prod/billing\n      to: shared/billing\n" +
		"    - from: db\n      to: shared/db\n      type: ClusterIP\n      endpoints: backends\n"
	cleanJSON = `{"networking": {"replicateServices": {"fromHost": [
	{"from": "prod/billing", "to": "shared/billing"},
	{"from": "db", "to": "shared/db", "type": "ClusterIP", "endpoints": "backends"}]}}}`
)

func parse(text string) (Config, error) {
	return Parse([]byte(text), vcluster.ID{Namespace: "team", Name: "vc"})
}

func utf16(ascii string) string {
	return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00"
}

func bomb() string {
	text := "m0: &m0 {a: b}\n"
	for i := range 30 {
		text += fmt.Sprintf("m%d: &m%[1]d {<<: [*m%d, *m%[2]d]}\n", i+1, i)
	}
	return text
}

func TestAConfigReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := []Mapping{
		{kubename.Ref{Namespace: "prod", Name: "billing"}, kubename.Ref{Namespace: "shared", Name: "billing"}, Headless, Service, false},
		{kubename.Ref{Namespace: "team", Name: "db"}, kubename.Ref{Namespace: "shared", Name: "db"}, ClusterIP, Backends, false},
	}
	for name, text := range map[string]string{
		"clean":               clean,
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":                 "\ufeff" + clean,
		"UTF-16":              utf16(clean),
		"comments":            "# ours\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
		"document markers":    "---\n" + clean + "---\n",
		"JSON":                cleanJSON,
		"JSON with a BOM":     "\ufeff" + cleanJSON,
		"whole vcluster.yaml": "sync: {toHost: {pods: {enabled: true}}}\n" + clean + "    toHost: [{from: a/b, to: c}]\n  advanced: {clusterDomain: x}\n",
		"anchors and merges": "x: &first {from: prod/billing, to: shared/billing}\ny: &direct {type: ClusterIP, endpoints: backends, to: lost/here}\n" +
			head + "    - *first\n    - {<<: [*direct, {type: Headless}], from: db, to: shared/db}\n",
		"a mapping merged into itself": strings.Replace(clean, "networking:\n", "networking: &n\n  <<: *n\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parse(text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got.Mappings); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{"two mappings to one target", clean + "    - {from: a/b, to: shared/db}\n", "line 10: shared/db is already the target of the mapping at line 6"},
		{"upper case", head + "    - from: Prod/b\n      to: a/b\n", `line 4: from wants NS/NAME or NAME`},
		{"target without a namespace", head + "    - from: a/b\n      to: b\n", `line 5: to wants NS/NAME,`},
		{"three parts", head + "    - {from: a/b/c, to: a/b}\n", `line 4: from wants`},
		{"number for a name", head + "    - {from: 12, to: a/b}\n", `got the int "12"`},
		{"no target", head + "    - from: a/b\n", `line 4: the mapping has no "to"`},
		{"empty entry", head + "    -\n", `line 4: the mapping has no "from"`},
		{"wrong type", head + "    - {from: a/b, to: a/b, type: NodePort}\n", `line 4: type wants one of Headless, ClusterIP, LoadBalancer, got "NodePort"`},
		{"wrong endpoints", head + "    - {from: a/b, to: a/b, endpoints: [pods]}\n", `line 4: endpoints wants one of service, backends, got a list`},
		{"unknown key in an entry", clean + "      typ: x\n", `line 10: unknown key "typ"`},
		{"unknown key in the section", clean + "    fromhost:\n    - a\n", `line 10: unknown key "fromhost"`},
		{"unknown key in toHost", clean + "    toHost: [{from: a/b, to: c, routable: true}]\n", `line 10: unknown key "routable"`},
		{"a word for routable", clean + "      routable: always\n", `line 10: routable wants true or false, got "always"`},
		{"too many keys", strings.Repeat("k: v\n", maxKeys+1), "line 1: the file has more than 10000 keys"},
		{"merges that multiply", bomb() + "networking: {<<: *m30}", "excessive aliasing"},
		{"repeated key", clean + "    fromHost: []\n", `line 10: "fromHost" is already set at line 3`},
		{"keys for a list", head + "      from: a/b\n", "line 4: fromHost wants a list"},
		{"text for an entry", head + "    - a/b=c/d\n", "line 4: a fromHost entry wants keys and values"},
		{"two documents with lists", clean + "---\n" + clean, "line 12: replicateServices is also in the document at line 2"},
		{"unknown anchor", head + "    - *absent\n", "line 4: unknown anchor"},
		{"broken YAML", head + "\t- from: a\n", "line 4"},
		{"over 4 MiB", clean + "#" + strings.Repeat("x", MaxSize), "line 10: the file passes its limit of 4 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := parse(test.text)
			if err == nil || !strings.Contains(err.Error(), test.want) || got.Mappings != nil {
				t.Errorf("got %v, %v; want an error with %q", got, err, test.want)
			}
		})
	}
}

func TestOnlyAnExplicitEmptyListMeansNoReplicas(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "{}", "networking:\n", "networking: {replicateServices: {toHost: []}}", head} {
		if _, err := parse(text); !errors.Is(err, ErrNoList) {
			t.Errorf("%q: got %v, want ErrNoList", text, err)
		}
	}
	if got, err := parse(head + "      []\n    toHost: [{from: a/b, to: c}]\n"); err != nil || len(got.Mappings) != 0 || got.SkippedToHost != 1 {
		t.Errorf("got %v, %v; want no mappings and one toHost entry", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, cleanJSON, "a: &a [*a]\nnetworking: {<<: *a}", "networking: &n {replicateServices: *n}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := parse(text)
		if err != nil && config.Mappings != nil {
			t.Errorf("mappings beside the error %v", err)
		}
		targets := map[kubename.Ref]bool{}
		for _, m := range config.Mappings {
			if targets[m.To] || !kubename.IsLabel(m.To.Name) || !kubename.IsLabel(m.From.Namespace) {
				t.Errorf("accepted %v", m)
			}
			targets[m.To] = true
		}
	})
}
