package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlerr"
)

// maxKeys bounds a mapping that is decoded: the library compares each key with every other.
const maxKeys = 10000

var repeatedKey = regexp.MustCompile(`line (\d+): mapping key (".*") already defined at line (\d+)`)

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
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("not valid YAML: %w", yamlerr.Locate(data, err))
		}
		documents = append(documents, document.Content...)
	}
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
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
func (f fields) get(key string) *yaml.Node { return followAlias(new(f[key])) }

// decodeFields has the library merge and check a mapping's keys. If some are named, others are refused.
func decodeFields(mapping *yaml.Node, what string, known ...string) (found fields, err error) {
	switch mapping = followAlias(mapping); {
	case isNull(mapping):
		return nil, nil
	case mapping.Kind != yaml.MappingNode:
		return nil, errorAt(mapping, "%s wants keys and values, got %s", what, describe(mapping))
	case len(mapping.Content) > 2*maxKeys:
		return nil, errorAt(mapping, "%s has more than %d keys", what, maxKeys)
	}
	for i, node := range mapping.Content {
		if node.Kind == yaml.AliasNode && node.Alias.Line == mapping.Line && node.Alias.Column == mapping.Column {
			// It is merged into itself, which adds nothing, and which the library refuses
			mapping.Content[i] = &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}
		}
	}
	if err := mapping.Decode(&found); err != nil {
		if at := repeatedKey.FindStringSubmatch(err.Error()); at != nil {
			return nil, fmt.Errorf("line %s: %.140s is already set at line %s; keep one", at[1], at[2], at[3])
		}
		return nil, errorAt(mapping, "%s: %s", what, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if len(known) > 0 && !slices.Contains(known, key) {
			return nil, errorAt(keyNode(mapping, key), "unknown key %.140q in %s; the keys are %s", key, what, strings.Join(known, ", "))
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

// entry is one item of a list of mappings.
type entry struct {
	fields
	node *yaml.Node
}

// entries returns nil for a list that is absent.
func (f fields) entries(key string, known ...string) ([]entry, error) {
	list := f.get(key)
	if isNull(list) {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, errorAt(list, "%s wants a list, got %s", key, describe(list))
	}
	entries := make([]entry, len(list.Content))
	for i, node := range list.Content {
		found, err := decodeFields(node, "a "+key+" entry", known...)
		if err != nil {
			return nil, err
		}
		entries[i] = entry{found, node}
	}
	return entries, nil
}
