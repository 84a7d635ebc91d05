package lab

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Page is a page of Markdown.
type Page struct {
	// Path is from the repository's root.
	Path, Text string
	tb         testing.TB
}

var (
	fencedBlock  = regexp.MustCompile("(?ms)^( *)(?:```|~~~) ?(\\w+)\n(.*?)^ *(?:```|~~~)$")
	fileNameLine = regexp.MustCompile(`^# \S+\.yaml\n`)
)

// ReadPage takes a path from docs/.
func ReadPage(tb testing.TB, path string) Page {
	tb.Helper()
	root, err := Root()
	Check(tb, err)
	path = filepath.Join("docs", path)
	text, err := os.ReadFile(filepath.Join(root, path))
	Check(tb, err)
	return Page{Path: path, Text: string(text), tb: tb}
}

// Pages returns every page of the repository.
func Pages(tb testing.TB) (pages []Page) {
	tb.Helper()
	root, err := Root()
	Check(tb, err)
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "plugin/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		Check(tb, err)
		for _, path := range paths {
			pages = append(pages, ReadPage(tb, "../"+path))
		}
	}
	return pages
}

// Blocks returns the fenced blocks of a language or, if that is empty, of all.
func (p Page) Blocks(language string) (blocks []string) {
	for _, match := range fencedBlock.FindAllStringSubmatch(p.Text, -1) {
		if language == "" || match[2] == language {
			blocks = append(blocks, strings.ReplaceAll("\n"+match[3], "\n"+match[1], "\n")[1:])
		}
	}
	return blocks
}

// Example returns the first block that starts with the given text. A first line that names the block's
// file, such as "# host.yaml", may come before it, and is then left out.
func (p Page) Example(start string) string {
	p.tb.Helper()
	for _, block := range p.Blocks("") {
		for _, text := range []string{block, fileNameLine.ReplaceAllString(block, "")} {
			if strings.HasPrefix(text, start) {
				return text
			}
		}
	}
	p.tb.Fatalf("no example in %s starts with %q", p.Path, start)
	return ""
}

// Names fails unless the page has each of some names, as code. There must be some.
func (p Page) Names(names ...string) {
	p.tb.Helper()
	if len(names) == 0 {
		p.tb.Errorf("found no name to look for in %s", p.Path)
	}
	for _, name := range names {
		if !regexp.MustCompile("`" + regexp.QuoteMeta(name) + "[` {.]").MatchString(p.Text) {
			p.tb.Errorf("%s lacks %s", p.Path, name)
		}
	}
}

// Listed returns, sorted and once each, what a pattern's group matches in a text.
func Listed(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}
