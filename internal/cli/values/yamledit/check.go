package yamledit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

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

// Text that was copied from a web page may have a no-break space, which looks right.
const (
	afterKeyNoBreak = ":\u00a0"
	hasNoBreakSpace = "has a no-break space (U+00A0) after a colon; YAML wants a plain space"
)

// valueStart matches a line up to where a key or a value begins.
const valueStart = `^\s*(?:- +)*(?:[^#]*(?:: |[\[,]) *)?`

var (
	template = regexp.MustCompile(`^[^#]*\{[{%]`)
	// needsQuotes finds a value whose first character means something to YAML, as in *.example.com.
	needsQuotes = regexp.MustCompile(valueStart + `([*&](?:[^\w-]|$|[\w-]+\.)|[@%` + "`])")
	tabIndent   = regexp.MustCompile(`^ *\t`)
	errorLine   = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
)

// explain rewords an error of parseAll. The library often names the line where the enclosing mapping
// began, and the grammar's complaint in place of the usual causes.
func explain(text string, err error) error {
	if errors.Is(err, errLimit) || errors.Is(err, yamlnode.ErrTooLarge) {
		return err
	}
	problem := errorLine.ReplaceAllString(err.Error(), "")
	lines := strings.SplitAfter(text, "\n")
	// The shortest beginning of the file that fails in the same way ends at the fault.
	fault := sort.Search(len(lines)-1, func(n int) bool {
		_, err := parseAll(strings.Join(lines[:n+1], ""))
		return err != nil && errorLine.ReplaceAllString(err.Error(), "") == problem
	})
	line := strings.TrimRight(lines[fault], "\r\n")
	noBreak := slices.IndexFunc(lines[:fault+1], func(line string) bool { return strings.Contains(line, afterKeyNoBreak) })
	unquoted := needsQuotes.FindStringSubmatch(line)
	switch {
	case noBreak >= max(fault-1, 0): // The parser may notice it only on the next line.
		return fmt.Errorf("line %d %s", noBreak+1, hasNoBreakSpace)
	case template.MatchString(line) && !strings.Contains(problem, "already defined"):
		return fmt.Errorf("line %d has a template, which is not YAML until it is rendered; "+
			"render the file first, or put the value in quotes if it is meant as text", fault+1)
	case strings.HasPrefix(line, "```"):
		return fmt.Errorf("line %d is a Markdown fence; remove it", fault+1)
	case unquoted != nil:
		return fmt.Errorf("line %d: a value that starts with %c needs quotes", fault+1, unquoted[1][0])
	case tabIndent.MatchString(line):
		return fmt.Errorf("line %d is indented with a tab; YAML wants spaces", fault+1)
	}
	return yamlnode.Locate([]byte(text), err)
}
