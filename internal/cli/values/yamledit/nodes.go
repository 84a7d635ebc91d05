package yamledit

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// String returns a node for a string; one of several lines is written as a literal block.
func String(s string) *yaml.Node {
	node := new(yaml.Node)
	node.SetString(s)
	return node
}

// Int returns a node for a number.
func Int(n int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.Itoa(n)}
}

// Bool returns a node for true or false.
func Bool(b bool) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: strconv.FormatBool(b)}
}

// Literal returns the node of a YAML text that is part of the program.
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

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func isMergeKey(node *yaml.Node) bool { return node.ShortTag() == "!!merge" }

func isBlockMapping(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle == 0
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// index returns the place in Content of a key that is written in the mapping itself, or -1.
func index(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if unalias(mapping.Content[i]).Value == key {
			return i
		}
	}
	return -1
}

// merged returns the mappings that "<<" brings into a mapping, the strongest first.
func merged(mapping *yaml.Node) []*yaml.Node {
	keyIndex := index(mapping, "<<")
	if keyIndex < 0 || !isMergeKey(mapping.Content[keyIndex]) {
		return nil
	}
	source := unalias(mapping.Content[keyIndex+1])
	if source.Kind == yaml.SequenceNode {
		return source.Content
	}
	return []*yaml.Node{source}
}

// itemIndex returns the place in a list that a key names, or -1.
func itemIndex(list *yaml.Node, key string) int {
	if i, err := strconv.Atoi(key); err == nil && list.Kind == yaml.SequenceNode && i >= 0 && i < len(list.Content) {
		return i
	}
	return -1
}

// Lookup returns the node beneath these keys, or nil.
func Lookup(node *yaml.Node, keys ...string) *yaml.Node {
	if node == nil || len(keys) == 0 {
		return node
	}
	if i := itemIndex(node, keys[0]); i >= 0 {
		return Lookup(unalias(node.Content[i]), keys[1:]...)
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	if i := index(node, keys[0]); i >= 0 {
		return Lookup(unalias(node.Content[i+1]), keys[1:]...)
	}
	return Lookup(inherited(node, keys[0]), keys[1:]...)
}

func inherited(mapping *yaml.Node, key string) *yaml.Node {
	for _, source := range merged(mapping) {
		if value := Lookup(unalias(source), key); value != nil {
			return value
		}
	}
	return nil
}

// expand returns a deep copy that has no anchors, aliases or merge keys.
func expand(node *yaml.Node) *yaml.Node {
	node = unalias(node)
	clone := *node
	clone.Anchor, clone.Content = "", nil
	if node.Kind != yaml.MappingNode {
		for _, child := range node.Content {
			clone.Content = append(clone.Content, expand(child))
		}
		return &clone
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if !isMergeKey(pair[0]) {
			clone.Content = append(clone.Content, expand(pair[0]), expand(pair[1]))
		}
	}
	if sources := merged(node); len(sources) > 0 {
		values := valuesByKey(&clone)
		for _, source := range sources {
			for pair := range slices.Chunk(expand(source).Content, 2) {
				if values[pair[0].Value] == nil {
					values[pair[0].Value], clone.Content = pair[1], append(clone.Content, pair...)
				}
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

// put sets a path beneath a mapping, or deletes it if value is nil. What the path reaches through
// an alias or a merge key is copied first, so that its other users keep their value.
func put(mapping *yaml.Node, keys []string, value *yaml.Node) {
	key, rest := keys[0], keys[1:]
	if i := itemIndex(mapping, key); i >= 0 {
		switch item := mapping.Content[i]; {
		case len(rest) == 0:
			mapping.Content[i] = value
			return
		case isNull(unalias(item)):
			mapping.Content[i] = newMapping()
		case item.Kind == yaml.AliasNode:
			mapping.Content[i] = expand(item)
		}
		mapping.Style &^= yaml.FlowStyle
		put(mapping.Content[i], rest, value)
		return
	}
	if inherited(mapping, key) != nil {
		mapping.Content = expand(mapping).Content
	}
	keyIndex := index(mapping, key)
	if keyIndex < 0 {
		if value == nil {
			return
		}
		keyIndex = len(mapping.Content)
		mapping.Content = append(mapping.Content, String(key), newMapping())
	}
	old := mapping.Content[keyIndex+1]
	if old.Kind == yaml.AliasNode {
		comment := old.LineComment
		old = expand(old)
		old.HeadComment, old.LineComment, old.FootComment = "", comment, ""
	}
	next := old
	switch {
	case len(rest) == 0 && value == nil:
		next = nil
	case len(rest) == 0:
		clone := *value
		next = &clone
	case itemIndex(old, rest[0]) >= 0:
		put(old, rest, value)
	case value == nil && (old.Kind != yaml.MappingNode || len(old.Content) == 0):
		return
	default:
		if old.Kind != yaml.MappingNode {
			next = newMapping()
		}
		if put(next, rest, value); len(next.Content) == 0 {
			next = nil
		}
	}
	if next == nil {
		mapping.Content = slices.Delete(mapping.Content, keyIndex, keyIndex+2)
		return
	}
	// A Corefile is readable only as a literal block, which a flow mapping cannot hold.
	mapping.Style &^= yaml.FlowStyle
	mapping.Content[keyIndex+1] = next
	keepLineComment(mapping.Content[keyIndex], old, next)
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
