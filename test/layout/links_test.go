package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	fenced    = regexp.MustCompile("(?ms)^ *(```|~~~).*?^ *(```|~~~)$")
	link      = regexp.MustCompile(`\]\(([^):]+)\)`) // with a colon, it leaves the tree
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string {
	t.Helper()
	return fenced.ReplaceAllString(readFile(t, page), "")
}

func anchors(t *testing.T, page string) []string {
	t.Helper()
	var slugs []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return slugs
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsLinked(t *testing.T) {
	root, err := lab.Root()
	lab.Check(t, err)
	t.Chdir(root)
	var pages []string
	lab.Check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && under(path, "bin", "dist", ".git") {
			return fs.SkipDir
		}
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	if !slices.Contains(pages, "docs/design.md") {
		t.Fatalf("the pages are %v", pages)
	}

	linked := map[string]bool{}
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
	for _, page := range pages {
		if under(page, "docs") && !linked[page] {
			t.Errorf("no page links to %s", page)
		}
	}
}
