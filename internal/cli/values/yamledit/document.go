// Package yamledit changes single keys of a YAML file that a person keeps.
//
// Decoding and encoding a file loses its blank lines, indentation and quoting, which makes a
// three-line change unreviewable. So an edit replaces only the lines of the key it is about, and
// the result is parsed again to prove that it means what was asked for, and nothing else.
package yamledit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/vclusterdns/vclusterdns/internal/yamlerr"
)

// Document is one YAML file whose top level is a mapping. Paths are keys joined by dots.
type Document struct {
	name        string
	original    []byte
	text        string
	tree        *yaml.Node // the document node; nil if the file holds nothing but comments
	changed     []string
	reformatted bool
}

// Parse reads a file. The name is for error messages.
func Parse(name string, data []byte) (*Document, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	tree, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", name, tidy(err))
	}
	return &Document{name: name, original: data, text: text, tree: tree}, nil
}

func parse(text string) (*yaml.Node, error) {
	var tree *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		next := new(yaml.Node)
		switch err := decoder.Decode(next); {
		case errors.Is(err, io.EOF):
			return tree, nil
		case err != nil:
			return nil, yamlerr.Locate([]byte(text), err)
		case isNull(next.Content[0]):
			continue
		case tree != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins; merge the two into one", next.Line)
		case next.Content[0].Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: wants keys and values at the top level", next.Content[0].Line)
		}
		// Only decoding finds repeated keys and runaway aliases.
		if _, err := canonical(next); err != nil {
			return nil, err
		}
		tree = next
	}
}

// tidy puts the YAML library's error on one line.
func tidy(err error) string {
	var typeErr *yaml.TypeError
	if errors.As(err, &typeErr) {
		return strings.Join(typeErr.Errors, "; ")
	}
	return strings.TrimPrefix(err.Error(), "yaml: ")
}

// Bytes returns the file as it now stands; if nothing changed, exactly as it was given.
func (d *Document) Bytes() []byte {
	if len(d.changed) == 0 {
		return d.original
	}
	if bytes.HasPrefix(d.original, []byte("\ufeff")) {
		return []byte("\ufeff" + d.text)
	}
	return []byte(d.text)
}

// Changed lists the paths that were set to something new, or deleted.
func (d *Document) Changed() []string { return d.changed }

// Reformatted reports whether an edit had to lay the whole file out anew, as it must for JSON.
func (d *Document) Reformatted() bool { return d.reformatted }

// Empty reports whether the file sets nothing.
func (d *Document) Empty() bool { return len(d.root().Content) == 0 }

func (d *Document) root() *yaml.Node {
	if d.tree == nil {
		return newMapping()
	}
	return d.tree.Content[0]
}

// Errorf returns an error that starts with the file and the node's line.
func (d *Document) Errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.name, node.Line, fmt.Errorf(format, args...))
}

// Get returns a copy of the value at path with aliases and merge keys resolved, or nil if it is
// absent or null. It fails if something on the way is not a mapping.
func (d *Document) Get(path string) (*yaml.Node, error) {
	node, keys := d.root(), strings.Split(path, ".")
	for i, key := range keys {
		if node.Kind != yaml.MappingNode {
			return nil, d.Errorf(node, "%s wants keys and values beneath it", strings.Join(keys[:i], "."))
		}
		if node = lookup(node, key); node == nil || isNull(node) {
			return nil, nil
		}
	}
	return expand(node), nil
}

// Set gives path a value, and creates the mappings on the way to it.
func (d *Document) Set(path string, value *yaml.Node) error { return d.edit(path, value) }

// Delete removes path, and each mapping above it that is then empty: Helm would read one that was
// left as a bare key as "drop the chart's defaults".
func (d *Document) Delete(path string) error { return d.edit(path, nil) }

func (d *Document) edit(path string, value *yaml.Node) error {
	if _, err := d.Get(path); err != nil {
		return err
	}
	keys := strings.Split(path, ".")
	wanted := expand(d.root())
	put(wanted, keys, value)
	if equal(wanted, d.root()) {
		return nil
	}
	if text, ok := d.splice(keys, value); !ok || !d.accept(text, wanted) {
		if !d.accept(d.rewrite(keys, value), wanted) {
			return fmt.Errorf("%s: changing %s would change another key too, through a YAML anchor; write that key's value out in place of its alias", d.name, path)
		}
		d.reformatted = true
	}
	d.changed = append(d.changed, path)
	return nil
}

// accept makes text the file if it has the wanted meaning.
func (d *Document) accept(text string, wanted *yaml.Node) bool {
	tree, err := parse(text)
	if err != nil || tree == nil || !equal(tree, wanted) {
		return false
	}
	d.text, d.tree = text, tree
	return true
}

// canonical is a node's data in a form that ignores layout, order and comments.
func canonical(node *yaml.Node) ([]byte, error) {
	var data any
	if err := node.Decode(&data); err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%#v", data), nil
}

func equal(a, b *yaml.Node) bool {
	left, errLeft := canonical(a)
	right, errRight := canonical(b)
	return errLeft == nil && errRight == nil && bytes.Equal(left, right)
}
