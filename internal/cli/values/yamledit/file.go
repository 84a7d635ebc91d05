package yamledit

import (
	"bytes"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

const (
	secondDocument = "a second YAML document begins; merge the two into one"
	notAMapping    = "wants keys and values at the top level"
)

// file is what the documents of one file share.
type file struct {
	name        string
	original    []byte
	parts       []*part
	changed     []string
	reformatted bool
}

// part is the text of one document. An edit of it leaves the file's other parts alone.
type part struct {
	text string
	tree *yaml.Node // It is nil if the text holds nothing but comments.
	// offset is the number of lines above it in the file.
	offset int
	// store, for a document that is a string in another, puts a new text there.
	store func(text string) error
}

// lineBreak is what the YAML library counts lines by.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// ParseAll reads a file of one or more documents. The name is for error messages.
func ParseAll(name string, data []byte) ([]*Document, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	trees, err := parseAll([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, explain(text, err))
	}
	f := &file{name: name, original: data, parts: splitParts(text, trees)}
	var docs []*Document
	for _, p := range f.parts {
		if p.tree != nil {
			docs = append(docs, &Document{file: f, part: p})
		}
	}
	if len(docs) == 0 {
		docs = append(docs, &Document{file: f, part: f.parts[0]})
	}
	return docs, nil
}

// splitParts cuts a file's text above each document but the first.
func splitParts(text string, trees []*yaml.Node) []*part {
	parts := []*part{{text: text}}
	breaks := lineBreak.FindAllStringIndex(text, -1)
	for i, tree := range trees {
		if i > 0 {
			next := &part{text: text[breaks[tree.Line-2][1]:], offset: tree.Line - 1}
			previous := parts[i-1]
			previous.text = previous.text[:len(previous.text)-len(next.text)]
			parts = append(parts, next)
		}
		if !IsNull(tree.Content[0]) {
			parts[i].tree = tree
			walk(tree, func(node *yaml.Node) { node.Line -= parts[i].offset })
		}
	}
	return parts
}

// Parse reads a file that has to be one mapping.
func Parse(name string, data []byte) (*Document, error) {
	docs, err := ParseAll(name, data)
	switch {
	case err != nil:
		return nil, err
	case len(docs) > 1:
		return nil, fmt.Errorf("%s: line %d: %s", name, docs[1].offset+1, secondDocument)
	case docs[0].root().Kind != yaml.MappingNode:
		return nil, fmt.Errorf("%s: line %d: %s", name, docs[0].offset+docs[0].root().Line, notAMapping)
	}
	return docs[0], nil
}

func parseAll(data []byte) ([]*yaml.Node, error) {
	trees, err := yamlnode.Decode(data)
	if err != nil {
		return nil, err
	}
	_, err = newChecker().check(&yaml.Node{Content: trees})
	return trees, err
}

// parse reads the text of one part.
func parse(text string) (*yaml.Node, error) {
	trees, err := parseAll([]byte(text))
	switch {
	case err != nil || len(trees) == 0:
		return nil, err
	case len(trees) > 1:
		return nil, fmt.Errorf("line %d: %s", trees[1].Line, secondDocument)
	case IsNull(trees[0].Content[0]):
		return nil, nil
	}
	return trees[0], nil
}

// Bytes returns the whole file as it now stands; if nothing changed, exactly as it was given.
func (f *file) Bytes() []byte {
	if len(f.changed) == 0 {
		return f.original
	}
	var out []byte
	if bytes.HasPrefix(f.original, []byte("\ufeff")) {
		out = []byte("\ufeff")
	}
	for _, p := range f.parts {
		out = append(out, p.text...)
	}
	return out
}

// Changed lists the paths that were set to something new, or deleted.
func (f *file) Changed() []string { return f.changed }

// Reformatted reports whether an edit had to lay a whole document out anew, as it must for JSON.
func (f *file) Reformatted() bool { return f.reformatted }
