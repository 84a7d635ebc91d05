package yamledit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

var one = Literal("1")

func TestAnEditTouchesOnlyItsOwnLines(t *testing.T) {
	for _, test := range []struct {
		name, in, path string
		value          *yaml.Node
		want           string
	}{
		{"empty file", "", "a.b", one, "a:\n  b: 1\n"},
		{"only comments", "# mine\n---\n", "a", one, "# mine\n---\na: 1\n"},
		{"no final newline", "x:   'y'", "a", one, "x:   'y'\na: 1\n"},
		{"same value", "a:   {b:  0x1}", "a.b", one, "a:   {b:  0x1}"},
		{"new key in the file's indentation", "a:\n    x:   1\n\n# about z\nz:  [ 1 ]\n", "a.b.c",
			one, "a:\n    x:   1\n    b:\n        c: 1\n\n# about z\nz:  [ 1 ]\n"},
		{"after a list in its key's column", "a:\n  x:\n  - 1\n  # last\nz:  1\n", "a.b", one,
			"a:\n  x:\n  - 1\n  # last\n  b: 1\nz:  1\n"},
		{"before the document's end", "---\nx:  1\n...\n", "a", one, "---\nx:  1\na: 1\n...\n"},
		{"comments around a value", "a:\n  # head\n  b: old # line\n  # foot\n\nz:  1\n", "a.b",
			String("new"), "a:\n  # head\n  b: new # line\n  # foot\n\nz:  1\n"},
		{"bare key", "a: # line\nz:  1\n", "a.b", one, "a: # line\n  b: 1\nz:  1\n"},
		{"flow mapping", "a: {x: 1} # line\nz:  1\n", "a.b", one, "a: # line\n  x: 1\n  b: 1\nz:  1\n"},
		{"block text that ends in a hash", "a: |\n  one\n\n  # two\n# three\nz:  1\n", "a",
			String("1\n2\n"), "a: |\n  1\n  2\n# three\nz:  1\n"},
		{"CRLF and a BOM", "\ufeffa:\r\n  x:  1\r\n", "a.b", String("1\n2\n"), "\ufeffa:\r\n  x:  1\r\n  b: |\r\n    1\r\n    2\r\n"},
		{"through an alias", "x:  &x {k: 1}\na: *x\n", "a.b", one, "x:  &x {k: 1}\na:\n  k: 1\n  b: 1\n"},
		{"through a merge key", "x:  &x {b: {k: 1}}\na:\n  <<: *x\n", "a.b.c", one,
			"x:  &x {b: {k: 1}}\na:\n  <<: *x\n  b:\n    k: 1\n    c: 1\n"},
		{"delete a list", "a:\n  b:\n  - 1\n  - 2\n\n  # about x\n  x:  1\n", "a.b", nil, "a:\n\n  # about x\n  x:  1\n"},
		{"delete leaves no bare key", "z:  1\na: # line\n  b:\n    # head\n    c: [1]\n", "a.b.c", nil, "z:  1\n# line\n    # head\n"},
		{"delete what is absent", "a:\nz:  1\n", "a.b", nil, "a:\nz:  1\n"},
		{"JSON", `{"on": "no", "long": ["word", "1234"]}`, "a", one, "\"on\": \"no\"\nlong:\n  - word\n  - \"1234\"\na: 1\n"},
		{"UTF-16", "\xff\xfex\x00:\x00 \x001\x00\n\x00", "a", one, "x: 1\na: 1\n"},
	} {
		t.Run(test.name, func(t *testing.T) {
			doc, err := Parse("f", []byte(test.in))
			if err == nil {
				err = doc.Set(test.path, test.value)
			}
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(test.want, string(doc.Bytes())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func aliasBomb() string {
	text := "k0: &k0 [x]\n"
	for i := range 30 {
		text += fmt.Sprintf("k%d: &k%[1]d [*k%d, *k%[2]d]\n", i+1, i)
	}
	return text
}

func TestWhatCannotBeEditedIsAnError(t *testing.T) {
	for in, want := range map[string]string{
		"a: &a\n  x: 1\nz: *a\n": "through a YAML anchor",
		"a: text\n":              "f:1: a wants keys and values",
		"a: b: c\n":              "line 1: mapping values are not allowed",
		"- a\n":                  "line 1: wants keys and values",
		"a: {}\na: {}\n":         `line 2: mapping key "a" already defined`,
		"a: {}\n---\nb: 1\n":     "line 2: a second YAML document",
		"a: &a {x: *a}\n":        "contains itself",
		"a: {<<: 1}\n":           "line 1: << wants a mapping",
		"a: {[b]: 1}\n":          "line 1: a key wants to be text",
		aliasBomb():              "excessive aliasing",
		"a: [" + strings.Repeat("1,", 2_000_000) + "]":                "the limit of 500,000 commas",
		"a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000): "line 1: values nest deeper than the limit",
		"a:\n\tb: 1\n": "line 2",
	} {
		doc, err := Parse("f", []byte(in))
		if err == nil {
			err = doc.Set("a.b", one)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want an error with %q", in, err, want)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, seed := range []string{"a:\n  c: [1]\n", "x: &x {c: 1}\na: {<<: *x}\n", "a:\r  c: 1\rz: 1",
		"? a\n: c: 1\n", "a: |+\n\n", "{a: {c: }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Parse("f", []byte(text))
		if err != nil || doc.Set("a.b", String("1\n2\n")) != nil || doc.Delete("a.c") != nil {
			return
		}
		var got struct{ A map[string]yaml.Node }
		doc, err = Parse("f", doc.Bytes())
		if err != nil || doc.root().Decode(&got) != nil {
			t.Fatalf("unreadable result: %v", err)
		}
		if _, kept := got.A["c"]; kept || got.A["b"].Value != "1\n2\n" && got.A["b"].Alias == nil {
			t.Errorf("got %q", doc.Bytes())
		}
	})
}
