package yamlnode

import (
	"strings"
	"testing"
)

func TestEverySyntaxErrorHasItsLine(t *testing.T) {
	padding := strings.Repeat("# padding\n", 500)
	for text, want := range map[string]string{
		"a: b: c\nd: 1\n":                         "line 1: mapping values are not allowed",
		"```yaml\na: 1\n```\n":                    "line 1 is a Markdown fence",
		"a: 1\n\tb: 2\n":                          "line 2 is indented with a tab",
		"a:\n  - b: 1\n    c:\u00a02\n    d: 3\n": "line 3 has a no-break space",
		"a: 1\nb: *absent\nc: 3\n":                "line 2: unknown anchor 'absent'",
		"a: 1\n---\nb: *absent":                   "line 3: unknown anchor 'absent'",
		"a: 1\r\nb: \x00\r\nc: 3\r\n":             "line 2: control characters are not allowed",
		padding + "a: \xff\n" + padding:           "line 501: invalid leading UTF-8 octet",
		"a: 1\n# caf\xe9 au lait\n" + padding:     "line 2: invalid trailing UTF-8 octet",
	} {
		_, err := Decode([]byte(text))
		if got := Explain(text, err, Decode).Error(); !strings.HasPrefix(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestKeysAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"a: &a {b: 1}\n<<: [*a, {b: 2}]\nb: 3\n": "",
		"'<<': 1\n":                              "",
		"a: 1\nb: 2\n'a': 3\n":                   `line 3: mapping key "a" already defined at line 1`,
		"&k a: 1\n*k : 2\n":                      `line 2: mapping key "a" already defined at line 1`,
		"a: 1\n[b]: 2\n":                         "line 2: a key wants to be text, not a list or a mapping",
		"a: 1\n<<: [{b: 1}, c]\n":                "line 2: << wants a mapping, or a list of them",
	} {
		documents, err := Decode([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if err := CheckKeys(documents[0].Content[0]); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
