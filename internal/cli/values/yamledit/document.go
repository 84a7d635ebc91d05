// Package yamledit changes single keys of a YAML file that a person keeps.
//
// Decoding and encoding a file loses its blank lines, indentation and quoting, which makes a
// three-line change unreviewable. So an edit replaces only the lines of the key it is about, and
// the result is parsed again to prove that it means what was asked for, and nothing else.
package yamledit

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// Document is a mapping in a YAML file: a whole document, or one beneath some of its keys.
// Paths are keys joined by dots, and a number among them is a place in a list.
type Document struct {
	*file
	*part
	// base leads from the top of the part to the mapping, and path from the top of the file's document.
	base, path []string
}

// Beneath returns the mapping at these keys, which need not exist yet. A string on the way is read
// as YAML, and edits go back into it.
func (d *Document) Beneath(keys ...string) (*Document, error) {
	if len(keys) == 0 {
		return d, nil
	}
	base := slices.Concat(d.base, keys[:1])
	inner := &Document{file: d.file, part: d.part, base: base, path: slices.Concat(d.path, keys[:1])}
	node, err := d.find(base)
	if err != nil {
		return nil, err
	}
	if node != nil && node.ShortTag() == "!!str" {
		inner.base = nil
		inner.part, err = d.embedded(base, node)
		if err != nil {
			return nil, fmt.Errorf("%s: in the text of %s: %w", d.name, strings.Join(inner.path, "."), err)
		}
	}
	return inner.Beneath(keys[1:]...)
}

// embedded reads the string at keys as a document.
func (d *Document) embedded(keys []string, node *yaml.Node) (*part, error) {
	offset := d.offset + node.Line - 1
	literal := node.Style&yaml.LiteralStyle != 0
	if literal {
		offset++ // The text begins below the key.
	}
	tree, err := parse(node.Value)
	if err != nil {
		// Blank lines before the text make the error name the line in the file.
		inPlace := strings.Repeat("\n", offset) + node.Value
		_, err = parse(inPlace)
		return nil, explain(inPlace, err)
	}
	stripped := literal && node.Value != "" && !strings.HasSuffix(node.Value, "\n")
	store := func(text string) error {
		if stripped {
			text = strings.TrimSuffix(text, "\n")
		}
		_, err := d.replace(keys, String(text))
		return err
	}
	return &part{text: node.Value, tree: tree, offset: offset, store: store}, nil
}

// Embedded returns the YAML in a string from Get, as Get would, or nil if there is none. It also
// returns nil if the text's aliases multiply, since each of a file's many strings could do that.
func Embedded(node *yaml.Node) *yaml.Node {
	tree, err := parse(node.Value)
	if err != nil || tree == nil {
		return nil
	}
	if e, _ := newChecker().check(tree); e.values > 4*len(node.Value) {
		return nil
	}
	inner := expand(tree.Content[0])
	walk(inner, func(child *yaml.Node) { child.Line += node.Line })
	return inner
}

// Empty reports whether the mapping sets nothing.
func (d *Document) Empty() bool {
	node, _ := d.find(d.base)
	return node == nil || len(node.Content) == 0
}

func (d *Document) root() *yaml.Node {
	if d.tree == nil {
		return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: 1}
	}
	return d.tree.Content[0]
}

// Errorf returns an error that starts with the file and the line of a node from Get.
func (d *Document) Errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.name, node.Line, fmt.Errorf(format, args...))
}

// Get returns a copy of the value at path with aliases and merge keys resolved, or nil if it is
// absent or null. It fails if something on the way is not a mapping. An empty path gives all.
func (d *Document) Get(path string) (*yaml.Node, error) {
	node, err := d.find(d.keys(path))
	if node == nil {
		return nil, err
	}
	node = expand(node)
	walk(node, func(child *yaml.Node) { child.Line += d.offset })
	return node, nil
}

func (d *Document) keys(path string) []string {
	return slices.Concat(d.base, strings.FieldsFunc(path, func(c rune) bool { return c == '.' }))
}

func (d *Document) find(keys []string) (*yaml.Node, error) {
	node := d.root()
	for i, key := range keys {
		if node.Kind != yaml.MappingNode && itemIndex(node, key) < 0 {
			if err := yamlnode.CheckSpaces(node.Value, d.offset+node.Line); err != nil {
				return nil, fmt.Errorf("%s: %w", d.name, err)
			}
			if i == 0 {
				return nil, fmt.Errorf("%s: line %d: %s", d.name, d.offset+node.Line, notAMapping)
			}
			return nil, fmt.Errorf("%s:%d: %s wants keys and values beneath it", d.name, d.offset+node.Line, strings.Join(keys[:i], "."))
		}
		node = Lookup(node, key)
		if IsNull(node) {
			return nil, nil
		}
	}
	return node, nil
}

// Delete removes path, and each mapping above it that is then empty: Helm would read one that was
// left as a bare key as "drop the chart's defaults". The Document's own mapping stays, as {}, so
// that it is found again.
func (d *Document) Delete(path string) error {
	rest, _ := d.Get("")
	if len(d.base) > 0 && rest != nil && rest.Kind == yaml.MappingNode && len(rest.Content) > 0 {
		put(rest, strings.Split(path, "."), nil)
		if len(rest.Content) == 0 {
			d.noteChange(path)
			_, err := d.replace(d.base, newMapping())
			return err
		}
	}
	return d.Set(path, nil)
}

// Set gives path a value, and creates the mappings on the way to it. A nil value removes it.
func (d *Document) Set(path string, value *yaml.Node) error {
	changed, err := d.replace(d.keys(path), value)
	if changed {
		d.noteChange(path)
	}
	return err
}

func (d *Document) noteChange(path string) {
	d.changed = append(d.changed, strings.Join(slices.Concat(d.path, []string{path}), "."))
}

// replace tries three ways to edit the text, from the one that touches the fewest lines to the one
// that touches all, and takes the first whose result means what was asked for.
func (d *Document) replace(keys []string, value *yaml.Node) (changed bool, err error) {
	old, err := d.find(keys)
	if err != nil {
		return false, err
	}
	wanted := expand(d.root())
	put(wanted, keys, value)
	literal := d.spliceLiteral(old, value)
	switch {
	case equal(wanted, expand(d.root())):
		return false, nil
	case literal != "" && d.accept(literal, wanted):
	case d.accept(d.splice(keys, value), wanted):
	case d.accept(d.rewrite(keys, value), wanted):
		d.reformatted = true
	default:
		return false, fmt.Errorf("%s: changing %s would change another key too, through a YAML anchor; "+
			"write that key's value out in place of its alias", d.name, strings.Join(keys, "."))
	}
	if d.store != nil {
		err = d.store(d.text)
	}
	return err == nil, err
}

// accept makes text the document if it has the wanted meaning.
func (d *Document) accept(text string, wanted *yaml.Node) bool {
	tree, err := parse(text)
	if err != nil {
		return false
	}
	got := newMapping()
	if tree != nil {
		got = expand(tree.Content[0])
	}
	if !equal(got, wanted) {
		return false
	}
	d.text, d.tree = text, tree
	return true
}
