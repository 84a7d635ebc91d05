package lab

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Block is a fenced block of a page of the docs.
type Block struct{ Language, Text string }

var fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w+)\n(.*?)^ *```$")

var fileNameLine = regexp.MustCompile(`^# \S+\.yaml\n`)

// Blocks returns the fenced blocks of a page under docs/.
func Blocks(tb testing.TB, page string) (blocks []Block) {
	tb.Helper()
	root, err := Root()
	Check(tb, err)
	content, err := os.ReadFile(filepath.Join(root, "docs", page))
	Check(tb, err)
	for _, match := range fencedBlock.FindAllStringSubmatch(string(content), -1) {
		blocks = append(blocks, Block{Language: match[1], Text: match[2]})
	}
	return blocks
}

// Example returns the first of a page's [Blocks] that starts with the given text. A first line
// that names the block's file, such as "# host.yaml", may come before it, and is then left out.
func Example(tb testing.TB, page, start string) string {
	tb.Helper()
	for _, block := range Blocks(tb, page) {
		if strings.HasPrefix(block.Text, start) {
			return block.Text
		}
		if text := fileNameLine.ReplaceAllString(block.Text, ""); strings.HasPrefix(text, start) {
			return text
		}
	}
	tb.Fatalf("no example in %s starts with %q", page, start)
	return ""
}
