package corefile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// Load adapts the Corefile at path as CoreDNS reads it: with its imports, snippets and environment
// variables. check may refuse the options of a vclusterdns block that was made. Whatever goes wrong,
// the result is a Corefile to run, and the same files always give the same one.
func Load(path, text string, check func(*config.Options) error) Adapted {
	flat, err := flatten(path, text)
	if err != nil {
		return Adapted{Outcome: Refused, Text: text, Reason: err.Error()}
	}
	if !flattensTo(path, flat.text, flat.text) {
		return Adapted{Outcome: Refused, Text: text, Reason: "an environment variable gives a word that cannot be written in a Corefile"}
	}
	adapted, err := adapt(flat.text, check)
	if located := new(lineError); errors.As(err, &located) && located.line <= len(flat.origins) {
		err = fmt.Errorf("%s: %s", flat.origins[located.line-1], located.problem)
	}
	switch {
	case err != nil:
		return Adapted{Outcome: Refused, Text: withoutEmptyImports(path, text), Reason: err.Error()}
	case adapted.Outcome == Unchanged:
		return Adapted{Outcome: Unchanged, Text: withoutEmptyImports(path, text)}
	}
	// If editing the text as it was written comes to the same, CoreDNS's errors keep naming the imported files.
	edited, err := editInPlace(withoutEmptyImports(path, text))
	if err != nil {
		return adapted
	}
	want, err := flatten(path, adapted.Text)
	if err == nil && flattensTo(path, edited, want.text) {
		adapted.Text = edited
	}
	return adapted
}

func editInPlace(text string) (string, error) {
	f, err := Parse(text)
	if err != nil {
		return "", err
	}
	_, err = f.convertForDropIn()
	return f.String(), err
}

// flatCorefile has no imports, snippets, variables or comments, and its directives are sorted.
type flatCorefile struct {
	text string
	// origins has the FILE:LINE that each line came from.
	origins []string
}

func flatten(path, text string) (flatCorefile, error) {
	blocks, err := caddyfile.Parse(path, strings.NewReader(text), nil)
	if err != nil {
		return flatCorefile{}, err
	}
	var out strings.Builder
	var origins []string
	write := func(text, origin string) {
		out.WriteString(text)
		origins = append(origins, slices.Repeat([]string{origin}, strings.Count(text, "\n"))...)
	}
	for _, block := range blocks {
		write(joinWords(block.Keys)+" {\n", path)
		for _, name := range slices.Sorted(maps.Keys(block.Tokens)) {
			tokens := slices.Clone(block.Tokens[name])
			tokens[0].Text = name // the only word in which CoreDNS leaves a variable
			depth := 1
			// The editor needs braces on lines of their own. Other plugins may depend on their layout.
			for _, line := range splitLines(tokens, name == Stock || name == "health") {
				var words []string
				for _, token := range line {
					words = append(words, token.Text)
				}
				if words[0] == "}" {
					depth = max(depth-1, 1)
				}
				origin := fmt.Sprintf("%s:%d", cmp.Or(line[0].File, path), line[0].Line)
				write(strings.Repeat("    ", min(depth, 4))+joinWords(words)+"\n", origin)
				if words[len(words)-1] == "{" {
					depth++
				}
			}
		}
		write("}\n", path)
	}
	return flatCorefile{out.String(), origins}, nil
}

func splitLines(tokens []caddyfile.Token, atBraces bool) (lines [][]caddyfile.Token) {
	start := 0
	for i, token := range tokens[1:] {
		previous := tokens[i]
		if token.File != previous.File || token.Line != previous.Line+strings.Count(previous.Text, "\n") ||
			atBraces && (previous.Text == "{" || token.Text == "}") {
			lines = append(lines, tokens[start:i+1])
			start = i + 1
		}
	}
	return append(lines, tokens[start:])
}

func flattensTo(path, text, want string) bool {
	flat, err := flatten(path, text)
	return err == nil && flat.text == want
}

// joinWords writes words so that CoreDNS reads them back as they are.
func joinWords(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || word[0] == '"' || strings.ContainsFunc(word, func(c rune) bool { return c == '#' || unicode.IsSpace(c) }) {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}

// withoutEmptyImports blanks each import whose pattern matches no file. CoreDNS warns of one whenever
// it parses the text, and Load, which runs at every check for changes, has done so already.
func withoutEmptyImports(path, text string) string {
	f, err := Parse(text)
	if err != nil {
		return text
	}
	for _, block := range f.Blocks {
		for _, s := range append([]*Statement{block}, block.Body...) {
			if s.Name() != "import" || len(s.Words) != 2 || s.sharesLine || s.End != s.Line {
				continue
			}
			pattern := s.Words[1]
			if !strings.Contains(pattern, "*") || strings.Contains(pattern, "{") {
				continue
			}
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(path), pattern)
			}
			if matches, err := filepath.Glob(pattern); err == nil && len(matches) == 0 {
				f.lines[s.Line-1] = ""
			}
		}
	}
	return f.String()
}
