package yamledit

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlerr"
)

// maxAliased is how many values a file's aliases may stand for. Helm stops at about as many.
const maxAliased = 400_000

// checker finds what the library reports only when it decodes nodes into values. That compares
// every key of a mapping with every other, which takes minutes for a large one.
type checker struct {
	// sizes has each anchor's number of values, once its end is reached.
	sizes   map[*yaml.Node]int
	aliased int
}

func newChecker() *checker { return &checker{sizes: map[*yaml.Node]int{}} }

func (c *checker) check(node *yaml.Node) (size int, err error) {
	if node.Kind == yaml.AliasNode {
		size, ended := c.sizes[node.Alias]
		if !ended {
			return 0, fmt.Errorf("line %d: the anchor %q contains itself", node.Line, node.Value)
		}
		if c.aliased += size; c.aliased > maxAliased {
			return 0, fmt.Errorf("line %d: excessive aliasing: the aliases stand for more than %d values", node.Line, maxAliased)
		}
		return size, nil
	}
	if node.Kind == yaml.MappingNode {
		if err := checkKeys(node); err != nil {
			return 0, err
		}
	}
	size = 1 + len(node.Value)/1024
	for _, child := range node.Content {
		n, err := c.check(child)
		if err != nil {
			return 0, err
		}
		size += n
	}
	if node.Anchor != "" {
		c.sizes[node] = size
	}
	return size, nil
}

func checkKeys(mapping *yaml.Node) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := unalias(pair[0])
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key wants to be text, not a list or a mapping", pair[0].Line)
		}
		if first, seen := lines[key.Value]; seen {
			return fmt.Errorf("line %d: mapping key %q already defined at line %d", pair[0].Line, key.Value, first)
		}
		lines[key.Value] = pair[0].Line
	}
	for _, source := range merged(mapping) {
		if unalias(source).Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << wants a mapping, or a list of them", source.Line)
		}
	}
	return nil
}

// Text that was copied from a web page may have this, which looks right.
const (
	afterKeyNoBreak = ":\u00a0"
	hasNoBreakSpace = "has a no-break space (U+00A0) after a colon; YAML wants a plain space"
)

// valueStart matches a line up to where a key or a value begins.
const valueStart = `^\s*(?:- +)*(?:[^#]*(?:: |[\[,]) *)?`

var (
	template  = regexp.MustCompile(`^[^#]*\{[{%]`)
	indicator = regexp.MustCompile(valueStart + `([*&](?:[^\w-]|$|[\w-]+\.)|[@%` + "`])")
	tabIndent = regexp.MustCompile(`^ *\t`)
	errorLine = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
)

// explain rewords an error of parseAll. The library often names the line where the enclosing mapping
// began, and the grammar's complaint in place of the usual causes.
func explain(text string, err error) error {
	problem := errorLine.ReplaceAllString(err.Error(), "")
	lines := strings.SplitAfter(text, "\n")
	// The shortest beginning of the file that fails in the same way ends at the fault.
	fault := sort.Search(len(lines)-1, func(n int) bool {
		_, err := parseAll(strings.Join(lines[:n+1], ""))
		return err != nil && errorLine.ReplaceAllString(err.Error(), "") == problem
	})
	line := strings.TrimRight(lines[fault], "\r\n")
	if i := slices.IndexFunc(lines[:fault+1], func(line string) bool { return strings.Contains(line, afterKeyNoBreak) }); i >= max(fault-1, 0) {
		return fmt.Errorf("line %d %s", i+1, hasNoBreakSpace)
	}
	switch start := indicator.FindStringSubmatch(line); {
	case template.MatchString(line) && !strings.Contains(problem, "already defined"):
		return fmt.Errorf("line %d has a template, which is not YAML until it is rendered; render the file first, or put the value in quotes if it is meant as text", fault+1)
	case strings.HasPrefix(line, "```"):
		return fmt.Errorf("line %d is a Markdown fence; remove it", fault+1)
	case start != nil:
		return fmt.Errorf("line %d: a value that starts with %c needs quotes", fault+1, start[1][0])
	case tabIndent.MatchString(line):
		return fmt.Errorf("line %d is indented with a tab; YAML wants spaces", fault+1)
	case strings.HasPrefix(err.Error(), "line "):
		return err
	}
	return yamlerr.Locate([]byte(text), err)
}
