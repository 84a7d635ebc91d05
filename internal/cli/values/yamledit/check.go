package yamledit

import (
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// maxAliased is how many values a file's aliases may stand for. Helm stops at about as many.
const maxAliased = 400_000

// checker makes sure that nodes can be expanded: keys are unique, and aliases end and do not multiply.
type checker struct {
	// sizes has each anchor's number of values, once its end is reached.
	sizes   map[*yaml.Node]int
	aliased int
}

func newChecker() *checker { return &checker{sizes: map[*yaml.Node]int{}} }

// check returns the number of values that a node stands for. A long text counts as several.
func (c *checker) check(node *yaml.Node) (int, error) {
	switch node.Kind {
	case yaml.AliasNode:
		size, ended := c.sizes[node.Alias]
		if !ended {
			return 0, fmt.Errorf("line %d: the anchor %q contains itself", node.Line, node.Value)
		}
		c.aliased += size
		if c.aliased > maxAliased {
			return 0, fmt.Errorf("line %d: excessive aliasing: the aliases stand for more than %d values", node.Line, maxAliased)
		}
		return size, nil
	case yaml.MappingNode:
		if err := yamlnode.CheckKeys(node); err != nil {
			return 0, err
		}
	}
	size := 1 + len(node.Value)/1024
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
