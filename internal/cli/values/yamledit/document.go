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
	inner := &Document{file: d.file, part: d.part, base: slices.Concat(d.base, keys[:1]), path: slices.Concat(d.path, keys[:1])}
	node, err := d.find(inner.base)
	if err != nil {
		return nil, err
	}
	if node != nil && node.ShortTag() == "!!str" {
		if inner.part, err = d.embedded(inner.base, node); err != nil {
			return nil, fmt.Errorf("%s: in the text of %s: %w", d.name, inner.Path(), err)
		}
		inner.base = nil
	}
	return inner.Beneath(keys[1:]...)
}

// embedded reads the string at keys as a document.
func (d *Document) embedded(keys []string, node *yaml.Node) (*part, error) {
	p := &part{text: node.Value, offset: d.offset + node.Line - 1}
	literal := node.Style&yaml.LiteralStyle != 0
	if literal {
		p.offset++
	}
	var err error
	if p.tree, err = parse(p.text); err != nil {
		inPlace := strings.Repeat("\n", p.offset) + p.text // for the line in the error
		_, err = parse(inPlace)
		return nil, explain(inPlace, err)
	}
	stripped := literal && node.Value != "" && !strings.HasSuffix(node.Value, "\n")
	p.store = func(text string) error {
		if stripped {
			text = strings.TrimSuffix(text, "\n")
		}
		_, err := d.replace(keys, String(text))
		return err
	}
	return p, nil
}

// Embedded returns the YAML in a string from Get, as Get would, or nil if there is none. That goes
// for a text whose aliases stand for far more than its length too, since a file can hold many such.
func Embedded(node *yaml.Node) *yaml.Node {
	tree, err := parse(node.Value)
	if err != nil || tree == nil {
		return nil
	}
	if size, _ := newChecker().check(tree); size > 4*len(node.Value) {
		return nil
	}
	inner := expand(tree.Content[0])
	walk(inner, func(child *yaml.Node) { child.Line += node.Line })
	return inner
}

// Path says where in its document the mapping is. It is empty for the top.
func (d *Document) Path() string { return strings.Join(d.path, ".") }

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
			if strings.Contains(node.Value, afterKeyNoBreak) {
				return nil, fmt.Errorf("%s: line %d %s", d.name, d.offset+node.Line, hasNoBreakSpace)
			}
			if i == 0 {
				return nil, fmt.Errorf("%s: line %d: wants keys and values at the top level", d.name, d.offset+node.Line)
			}
			return nil, fmt.Errorf("%s:%d: %s wants keys and values beneath it", d.name, d.offset+node.Line, strings.Join(keys[:i], "."))
		}
		if node = Lookup(node, key); node == nil || isNull(node) {
			return nil, nil
		}
	}
	return node, nil
}

// Set gives path a value, and creates the mappings on the way to it.
func (d *Document) Set(path string, value *yaml.Node) error { return d.edit(path, value) }

// Delete removes path, and each mapping above it that is then empty: Helm would read one that was
// left as a bare key as "drop the chart's defaults".
func (d *Document) Delete(path string) error {
	// The mapping itself stays, so that it is found again.
	if rest, _ := d.Get(""); len(d.base) > 0 && rest != nil && rest.Kind == yaml.MappingNode && len(rest.Content) > 0 {
		if put(rest, strings.Split(path, "."), nil); len(rest.Content) == 0 {
			d.changed = append(d.changed, d.Path()+"."+path)
			_, err := d.replace(d.base, newMapping())
			return err
		}
	}
	return d.edit(path, nil)
}

func (d *Document) edit(path string, value *yaml.Node) error {
	changed, err := d.replace(d.keys(path), value)
	if changed {
		d.changed = append(d.changed, strings.Join(slices.Concat(d.path, []string{path}), "."))
	}
	return err
}

func (d *Document) replace(keys []string, value *yaml.Node) (changed bool, err error) {
	old, err := d.find(keys)
	if err != nil || old != nil && value != nil && equal(expand(old), value) {
		return false, err
	}
	wanted := expand(d.root())
	put(wanted, keys, value)
	if value == nil && equal(wanted, expand(d.root())) {
		return false, nil
	}
	text := d.spliceLiteral(old, value)
	if (text == "" || !d.accept(text, wanted)) && !d.accept(d.splice(keys, value), wanted) {
		if !d.accept(d.rewrite(keys, value), wanted) {
			return false, fmt.Errorf("%s: changing %s would change another key too, through a YAML anchor; write that key's value out in place of its alias", d.name, strings.Join(keys, "."))
		}
		d.reformatted = true
	}
	if d.store != nil {
		err = d.store(d.text)
	}
	return err == nil, err
}

// accept makes text the document if it has the wanted meaning.
func (d *Document) accept(text string, wanted *yaml.Node) bool {
	tree, err := parse(text)
	if err != nil || tree == nil && len(wanted.Content) > 0 || tree != nil && !equal(expand(tree.Content[0]), wanted) {
		return false
	}
	d.text, d.tree = text, tree
	return true
}
