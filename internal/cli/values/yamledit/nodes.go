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

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if keyIndex := index(mapping, key); keyIndex >= 0 {
		return unalias(mapping.Content[keyIndex+1])
	}
	return inherited(mapping, key)
}

func inherited(mapping *yaml.Node, key string) *yaml.Node {
	for _, source := range merged(mapping) {
		if value := lookup(unalias(source), key); value != nil {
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
	for _, source := range merged(node) {
		for pair := range slices.Chunk(expand(source).Content, 2) {
			if index(&clone, pair[0].Value) < 0 {
				clone.Content = append(clone.Content, pair...)
			}
		}
	}
	return &clone
}

// put sets a path beneath a mapping, or deletes it if value is nil. What the path reaches through
// an alias or a merge key is copied first, so that its other users keep their value.
func put(mapping *yaml.Node, keys []string, value *yaml.Node) {
	key, rest := keys[0], keys[1:]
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
