package guide

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// page lets a raw string hold fences.
func page(text string) string { return strings.ReplaceAll(text, "'''", "```") }

func TestParse(t *testing.T) {
	got, err := Parse(page(`# Title
'''yaml
# vcluster.yaml
a: 1
'''
1. In a list:
   '''sh
   one \
     two
   '''
'''console
$ dig \
  web
10.96.0.7
$ true
'''
<!-- test: skip, it needs Argo CD -->

'''sh
argocd
'''
<!-- test: file twins.server -->
'''corefile
.:53
'''
<!-- test: run
plant
-->
'''yaml
# shop.yaml
apiVersion: v1
'''
'''yaml
# vcluster.yaml: remove this
a: 1
'''
'''yaml
unnamed: true
'''
`))
	if err != nil {
		t.Fatal(err)
	}
	want := []Step{
		{Line: 2, Action: Merge, File: "vcluster.yaml", Text: "# vcluster.yaml\na: 1\n"},
		{Line: 7, Action: Run, Text: "one \\\n  two\n"},
		{Line: 12, Action: Check, Text: "dig \\\n  web\n", Want: "10.96.0.7\n"},
		{Line: 15, Action: Check, Text: "true\n"},
		{Line: 23, Action: Write, File: "twins.server", Text: ".:53\n"},
		{Line: 26, Action: Run, Text: "plant\n"},
		{Line: 29, Action: Write, File: "shop.yaml", Text: "# shop.yaml\napiVersion: v1\n"},
		{Line: 33, Action: Remove, File: "vcluster.yaml", Text: "# vcluster.yaml: remove this\na: 1\n"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"\n'''sh\ntrue\n":                     "line 2: the block does not end",
		"<!-- test: run\ntrue\n":              "line 1: the block does not end with -->",
		"'''console\ndig\n'''":                "line 1: a console block begins with a command",
		"<!-- test: skip -->\n'''sh\n'''":     "line 1: \"<!-- test: skip -->\" is none of",
		"<!-- test: skip, why -->\nSome text": "line 2: want a block after",
	} {
		if _, err := Parse(page(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestEveryGuideParses(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/guides/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("the guides are %v: %v", pages, err)
	}
	for _, path := range append(pages, "../../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Parse(string(text)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		shown, got string
		want       bool
	}{
		{"NAME  TYPE\nweb   ClusterIP\n", "NAME TYPE\n\n  web\tClusterIP", true},
		{"", "", true},
		{"", "error\n", false},
		{"200\n", "", false},
		{"200\n", "200\n200\n", false},
		{"web.shop.\n", "webxshop.\n", false},
		{"a\n...\nz\n", "a\nz\n", true},
		{"a\n...\nz\n", "a\nb\nc\nz\n", true},
		{"coredns-... Running\n", "coredns-7d-x Running\n", true},
		{"coredns-... Running\n", "coredns-7d-x\nRunning\n", false},
		{"web 5s\n", "web 2m10s\n", true},
		{"10.96.0.7:80\n", "10.96.200.31:80\n", true},
		{"10.96.0.7\n", "10.244.0.7\n", false},
		{"192.0.2.1 10.244.0.5\n", "192.0.2.9 10.244.0.66\n", true},
		{"10.96.0.7\n10.96.0.7\n", "10.96.1.1\n10.96.1.2\n", false},
		{"10.0.0.7\n", "10.0.0.8\n", false},
	} {
		if got := new(Matcher).Match(test.shown, test.got); got != test.want {
			t.Errorf("%q against %q: got %t", test.got, test.shown, got)
		}
	}
}

func TestAReaderNoticesEachWrongStep(t *testing.T) {
	const right = `
'''yaml
# values.yaml
dns: {image: stock, replicas: 2}
sync: {list: [a]}
'''
'''yaml
# values.yaml
dns: {image: ours}
'''
'''yaml
# values.yaml: remove this
sync: {list: [a]}
'''
'''sh
cat values.yaml | cat > applied.yaml
echo 10.96.3.3 > address
'''
'''console
$ cat applied.yaml address
dns:
  image: ours
  replicas: 2
10.96.0.7
$ head -n 1 address
10.96.0.7
'''
`
	for _, test := range []struct {
		name, old, new string
		failingLine    int
	}{
		{"the page as it is", "", "", 0},
		{"a key that is not there", "remove this\nsync", "remove this\nsnyc", 11},
		{"a command that fails in a pipe", "cat values.yaml", "cat value.yaml", 15},
		{"a wrong value", "{image: ours}", "{image: theirs}", 20},
		{"a mistyped command", "$ head", "$ haed", 25},
		{"another address", "head -n 1 address", "echo 10.96.4.4", 25},
	} {
		t.Run(test.name, func(t *testing.T) {
			steps, err := Parse(page(strings.Replace(right, test.old, test.new, 1)))
			if err != nil {
				t.Fatal(err)
			}
			reader, failingLine := Reader{Dir: t.TempDir()}, 0
			for _, step := range steps {
				if output, err := reader.Do(t.Context(), step); err != nil {
					t.Log(output, err)
					failingLine = step.Line
					break
				}
			}
			if failingLine != test.failingLine {
				t.Errorf("line %d failed, want %d", failingLine, test.failingLine)
			}
		})
	}
}
