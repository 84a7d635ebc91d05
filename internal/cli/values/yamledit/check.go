package yamledit

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

const (
	// maxValues is how many values a file may have, and how many more its aliases may stand for. Helm stops at about as many.
	maxValues = 400_000
	// maxDepth bounds the indentation, which a file that is laid out anew repeats on every line.
	maxDepth = 50
)

// errLimit is in the error for a file that is valid YAML, but too large to edit.
var errLimit = errors.New("the limit")

// checker makes sure that nodes can be expanded: keys are unique, and aliases end and do not multiply.
type checker struct {
	// anchors has each anchor's extent, once its end is reached.
	anchors          map[*yaml.Node]extent
	written, aliased int
}

// extent is the number of values that a node stands for, and how deep they nest. A long text counts as several.
type extent struct{ values, depth int }

func newChecker() *checker { return &checker{anchors: map[*yaml.Node]extent{}} }

func (c *checker) check(node *yaml.Node) (extent, error) {
	switch node.Kind {
	case yaml.AliasNode:
		e, ended := c.anchors[node.Alias]
		if !ended {
			return e, fmt.Errorf("line %d: the anchor %q contains itself", node.Line, node.Value)
		}
		c.aliased += e.values
		if c.aliased > maxValues {
			return e, fmt.Errorf("line %d: excessive aliasing: the aliases stand for more than %d values, %w", node.Line, maxValues, errLimit)
		}
		return e, nil
	case yaml.MappingNode:
		if err := yamlnode.CheckKeys(node); err != nil {
			return extent{}, err
		}
	}
	e := extent{values: 1 + len(node.Value)/1024}
	for _, child := range node.Content {
		inner, err := c.check(child)
		if err != nil {
			return e, err
		}
		e.values, e.depth = e.values+inner.values, max(e.depth, inner.depth+1)
	}
	c.written++
	switch {
	case c.written > maxValues:
		return e, fmt.Errorf("line %d: the file has more than %w of %d values", node.Line, errLimit, maxValues)
	case e.depth > maxDepth:
		return e, fmt.Errorf("line %d: values nest deeper than %w of %d levels", node.Line, errLimit, maxDepth)
	case node.Anchor != "":
		c.anchors[node] = e
	}
	return e, nil
}

// explain rewords an error of parseAll.
func explain(text string, err error) error {
	if errors.Is(err, errLimit) {
		return err
	}
	return yamlnode.Explain(text, err, parseAll)
}
