package yamledit

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// String returns a node for a string; one of several lines is written as a literal block.
func String(s string) *yaml.Node {
	node := new(yaml.Node)
	node.SetString(s)
	return node
}

// Literal returns the node of a YAML text that is part of the program, such as "true".
func Literal(text string) *yaml.Node {
	tree, err := parse(text)
	if err != nil {
		panic(err)
	}
	return tree.Content[0]
}

// Comments returns the lines of every comment in and beneath a node, each with its "#".
func Comments(node *yaml.Node) []string {
	comments := strings.Split(node.HeadComment+"\n"+node.LineComment, "\n")
	for _, child := range node.Content {
		comments = append(comments, Comments(child)...)
	}
	comments = append(comments, strings.Split(node.FootComment, "\n")...)
	for i, comment := range comments {
		comments[i] = strings.TrimSpace(comment)
	}
	return slices.DeleteFunc(comments, func(comment string) bool { return comment == "" })
}

func newMapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"} }

// IsNull reports whether a node is absent or null.
func IsNull(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func isBlockMapping(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle == 0
}

// keyIndex returns the place in Content of a key that is written in the mapping itself, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if yamlnode.Unalias(mapping.Content[i]).Value == key {
			return i
		}
	}
	return -1
}

// itemIndex returns the place in a list that a key names, or -1.
func itemIndex(list *yaml.Node, key string) int {
	i, err := strconv.Atoi(key)
	if err != nil || list.Kind != yaml.SequenceNode || i < 0 || i >= len(list.Content) {
		return -1
	}
	return i
}

// Lookup returns the node beneath these keys, or nil.
func Lookup(node *yaml.Node, keys ...string) *yaml.Node {
	if node == nil || len(keys) == 0 {
		return node
	}
	if i := itemIndex(node, keys[0]); i >= 0 {
		return Lookup(yamlnode.Unalias(node.Content[i]), keys[1:]...)
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	if i := keyIndex(node, keys[0]); i >= 0 {
		return Lookup(yamlnode.Unalias(node.Content[i+1]), keys[1:]...)
	}
	return Lookup(inherited(node, keys[0]), keys[1:]...)
}

// inherited returns the value that "<<" gives a mapping for a key, or nil.
func inherited(mapping *yaml.Node, key string) *yaml.Node {
	for _, source := range yamlnode.Merged(mapping) {
		if value := Lookup(yamlnode.Unalias(source), key); value != nil {
			return value
		}
	}
	return nil
}

// expand returns a deep copy that has no anchors, aliases or merge keys.
func expand(node *yaml.Node) *yaml.Node {
	node = yamlnode.Unalias(node)
	clone := *node
	clone.Anchor, clone.Content = "", nil
	if node.Kind != yaml.MappingNode {
		for _, child := range node.Content {
			clone.Content = append(clone.Content, expand(child))
		}
		return &clone
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if !yamlnode.IsMergeKey(pair[0]) {
			clone.Content = append(clone.Content, expand(pair[0]), expand(pair[1]))
		}
	}
	values := valuesByKey(&clone)
	for _, source := range yamlnode.Merged(node) {
		for pair := range slices.Chunk(expand(source).Content, 2) {
			if values[pair[0].Value] == nil {
				values[pair[0].Value] = pair[1]
				clone.Content = append(clone.Content, pair...)
			}
		}
	}
	return &clone
}

func valuesByKey(mapping *yaml.Node) map[string]*yaml.Node {
	values := make(map[string]*yaml.Node, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		values[pair[0].Value] = pair[1]
	}
	return values
}

// equal compares the data of two expanded nodes, whatever their layout, order and comments.
func equal(a, b *yaml.Node) bool {
	switch {
	case a.Kind != b.Kind || len(a.Content) != len(b.Content):
		return false
	case a.Kind == yaml.SequenceNode:
		return slices.EqualFunc(a.Content, b.Content, equal)
	case a.Kind == yaml.MappingNode:
		values := valuesByKey(b)
		for pair := range slices.Chunk(a.Content, 2) {
			if other := values[pair[0].Value]; other == nil || !equal(pair[1], other) {
				return false
			}
		}
		return true
	case a.Value == b.Value && a.ShortTag() == b.ShortTag():
		return true
	}
	var left, right any // 0x1 is 1
	return a.Decode(&left) == nil && b.Decode(&right) == nil && left == right
}

// put sets the path of keys beneath a mapping or a list, or deletes it if value is nil. What the path
// reaches through an alias or a merge key is copied first, so that its other users keep their value.
func put(parent *yaml.Node, keys []string, value *yaml.Node) {
	key, rest := keys[0], keys[1:]
	if i := itemIndex(parent, key); i >= 0 {
		item := parent.Content[i]
		switch {
		case len(rest) == 0:
			parent.Content[i] = value
			return
		case IsNull(yamlnode.Unalias(item)):
			item = newMapping()
		case item.Kind == yaml.AliasNode:
			item = expand(item)
		}
		put(item, rest, value)
		parent.Content[i] = item
		parent.Style &^= yaml.FlowStyle
		return
	}

	if inherited(parent, key) != nil {
		parent.Content = expand(parent).Content
	}
	i := keyIndex(parent, key)
	if i < 0 && value == nil {
		return
	}
	if i < 0 {
		i = len(parent.Content)
		parent.Content = append(parent.Content, String(key), newMapping())
	}
	old := parent.Content[i+1]
	if old.Kind == yaml.AliasNode {
		comment := old.LineComment
		old = expand(old)
		old.HeadComment, old.LineComment, old.FootComment = "", comment, ""
	}
	next := old
	switch {
	case len(rest) == 0 && value == nil:
		next = newMapping()
	case len(rest) == 0:
		next = new(*value)
	case itemIndex(old, rest[0]) >= 0, old.Kind == yaml.MappingNode && (len(old.Content) > 0 || value != nil):
		put(old, rest, value)
	case value == nil:
		return // Nothing is there to delete.
	default:
		next = newMapping()
		put(next, rest, value)
	}
	if value == nil && len(next.Content) == 0 {
		parent.Content = slices.Delete(parent.Content, i, i+2)
		return
	}
	// A Corefile is readable only as a literal block, which a flow mapping cannot hold.
	parent.Style &^= yaml.FlowStyle
	parent.Content[i+1] = next
	keepLineComment(parent.Content[i], old, next)
}

// keepLineComment puts the comment at the end of a key's line where the encoder looks for it.
func keepLineComment(key, old, next *yaml.Node) {
	comment := strings.TrimSpace(key.LineComment + " " + old.LineComment)
	if next.Kind == yaml.ScalarNode || next.Style&yaml.FlowStyle != 0 {
		key.LineComment, next.LineComment = "", comment
	} else {
		key.LineComment, next.LineComment = comment, ""
	}
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}
