package yamlnode

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// RepeatedKeyError is for a key that a mapping has twice.
type RepeatedKeyError struct {
	Key         string
	Line, First int
}

func (e *RepeatedKeyError) Error() string {
	return fmt.Sprintf("line %d: mapping key %q already defined at line %d", e.Line, e.Key, e.First)
}

// CheckKeys refuses a mapping with a key that is not text or is repeated, or a "<<" that merges no
// mapping. It takes linear time, where the library compares every key with every other.
func CheckKeys(mapping *yaml.Node) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, line := Unalias(pair[0]), pair[0].Line
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key wants to be text, not a list or a mapping", line)
		}
		if first, seen := lines[key.Value]; seen {
			return &RepeatedKeyError{Key: key.Value, Line: line, First: first}
		}
		lines[key.Value] = line
	}
	for _, source := range Merged(mapping) {
		if Unalias(source).Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << wants a mapping, or a list of them", source.Line)
		}
	}
	return nil
}

// Merged returns what "<<" brings into a mapping, the strongest first. Each may be an alias.
func Merged(mapping *yaml.Node) []*yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !IsMergeKey(pair[0]) {
			continue
		}
		source := Unalias(pair[1])
		if source.Kind == yaml.SequenceNode {
			return source.Content
		}
		return []*yaml.Node{source}
	}
	return nil
}

// IsMergeKey reports whether a key is "<<", without quotes.
func IsMergeKey(key *yaml.Node) bool { return key.Value == "<<" && key.ShortTag() == "!!merge" }

// Unalias returns the node that an alias stands for, and any other node as it is.
func Unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
