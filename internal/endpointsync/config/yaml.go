package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// maxKeys bounds a mapping that is decoded: the library compares each key with every other.
const maxKeys = 10000

// Error is a mistake at a known line.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &Error{Line: node.Line, Problem: fmt.Sprintf(format, args...)}
}

// parseDocuments stops at nodes, so aliases in the parts that are not ours are never expanded.
func parseDocuments(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxSize {
		line := 1 + bytes.Count(data[:MaxSize], []byte("\n"))
		return nil, &Error{Line: line, Problem: "the file passes its limit of 4 MiB here"}
	}
	documents, err := yamlnode.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("not valid YAML: %w", yamlnode.Explain(string(data), err, yamlnode.Decode))
	}
	var tops []*yaml.Node
	for _, document := range documents {
		tops = append(tops, document.Content...)
	}
	return tops, nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func isString(node *yaml.Node) bool { return node.ShortTag() == "!!str" }

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "keys and values"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isString(node):
		return fmt.Sprintf("%.140q", node.Value)
	default:
		return fmt.Sprintf("the %s %.140q", strings.TrimPrefix(node.ShortTag(), "!!"), node.Value)
	}
}

// fields holds a mapping's values, merged ones included.
type fields map[string]yaml.Node

// get returns a null node for a key that is absent.
func (f fields) get(key string) *yaml.Node { return yamlnode.Unalias(new(f[key])) }

// decodeFields checks a mapping's keys, and has the library merge others in. If some are named,
// any other is an error, which comes with the fields.
func decodeFields(mapping *yaml.Node, what string, known ...string) (fields, error) {
	mapping = yamlnode.Unalias(mapping)
	switch {
	case isNull(mapping):
		return nil, nil
	case mapping.Kind != yaml.MappingNode:
		return nil, errorAt(mapping, "%s wants keys and values, got %s", what, describe(mapping))
	case len(mapping.Content) > 2*maxKeys:
		return nil, errorAt(mapping, "%s has more than %d keys", what, maxKeys)
	}
	err := yamlnode.CheckKeys(mapping)
	if repeated, ok := errors.AsType[*yamlnode.RepeatedKeyError](err); ok {
		return nil, fmt.Errorf("line %d: %.140q is already set at line %d; keep one", repeated.Line, repeated.Key, repeated.First)
	}
	if err != nil {
		return nil, err
	}
	for i, node := range mapping.Content {
		if node.Kind == yaml.AliasNode && node.Alias.Line == mapping.Line && node.Alias.Column == mapping.Column {
			// It is merged into itself, which adds nothing, and which the library refuses.
			mapping.Content[i] = &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}
		}
	}
	var found fields
	if err := mapping.Decode(&found); err != nil {
		return nil, errorAt(mapping, "%s: %s", what, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if len(known) > 0 && !slices.Contains(known, key) {
			return found, errorAt(keyNode(mapping, key), "unknown key %.140q in %s; the keys are %s", key, what, strings.Join(known, ", "))
		}
	}
	return found, nil
}

// keyNode returns a key for its line, or the mapping if the key was merged into it.
func keyNode(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0]
		}
	}
	return mapping
}

// entries returns nil for a list that is absent.
func (f fields) entries(key string, known ...string) ([]*entry, error) {
	list := f.get(key)
	if isNull(list) {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, errorAt(list, "%s wants a list, got %s", key, describe(list))
	}
	entries := make([]*entry, len(list.Content))
	for i, node := range list.Content {
		found, err := decodeFields(node, "a "+key+" entry", known...)
		entries[i] = &entry{fields: found, node: node, mistake: err}
	}
	return entries, nil
}
