package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlerr"
)

// field is one entry of a YAML mapping. The key is kept for its line.
type field struct {
	key, value *yaml.Node
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &Error{Line: node.Line, Problem: fmt.Sprintf(format, args...)}
}

// parseDocuments stops at nodes, so aliases in the parts that are not ours are never expanded.
func parseDocuments(data []byte) ([]*yaml.Node, error) {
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
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

func isString(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!str"
}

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

func items(list *yaml.Node, what string) ([]*yaml.Node, error) {
	if isNull(list) {
		return nil, nil
	}
	if list.Kind != yaml.SequenceNode {
		return nil, errorAt(list, "%s wants a list, got %s", what, describe(list))
	}
	return list.Content, nil
}

// fields returns a mapping's entries, merged ones included. An absent mapping has none.
func fields(mapping *yaml.Node, what string) (map[string]field, error) {
	found := map[string]field{}
	if isNull(mapping) {
		return found, nil
	}
	// Depth first, and the first value of a key stays: that is YAML's order of precedence.
	visited := map[*yaml.Node]bool{}
	for pending := []*yaml.Node{mapping}; len(pending) > 0; {
		node := followAlias(pending[len(pending)-1])
		pending = pending[:len(pending)-1]
		if visited[node] {
			continue
		}
		visited[node] = true
		merged, err := addOwnFields(found, node, what)
		if err != nil {
			return nil, err
		}
		for _, next := range slices.Backward(merged) {
			pending = append(pending, next)
		}
	}
	return found, nil
}

// addOwnFields adds the keys that found lacks, and returns the mappings that `<<` merges in.
func addOwnFields(found map[string]field, mapping *yaml.Node, what string) ([]*yaml.Node, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, errorAt(mapping, "%s wants keys and values, got %s", what, describe(mapping))
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := followAlias(pair[0]), followAlias(pair[1])
		if line, repeated := lines[key.Value]; repeated {
			return nil, errorAt(key, "%s is already set at line %d; keep one", describe(key), line)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.ShortTag() == "!!merge":
			merged = []*yaml.Node{value}
		case found[key.Value].key == nil:
			found[key.Value] = field{key: key, value: value}
		}
	}
	return merged, nil
}

func knownFields(mapping *yaml.Node, what string, known ...string) (map[string]field, error) {
	found, err := fields(mapping, what)
	if err != nil {
		return nil, err
	}
	var unknown []*yaml.Node
	for name, f := range found {
		if !slices.Contains(known, name) {
			unknown = append(unknown, f.key)
		}
	}
	if len(unknown) > 0 {
		first := slices.MinFunc(unknown, func(a, b *yaml.Node) int {
			return slices.Compare([]int{a.Line, a.Column}, []int{b.Line, b.Column})
		})
		return nil, errorAt(first, "unknown key %s in %s; the keys are %s", describe(first), what, strings.Join(known, ", "))
	}
	return found, nil
}
