package yamlnode

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// CheckSpaces refuses a no-break space after a colon. Text from a web page may have one, and it looks right.
func CheckSpaces(text string, line int) error {
	if !strings.Contains(text, ":\u00a0") {
		return nil
	}
	return fmt.Errorf("line %d has a no-break space (U+00A0) after a colon; YAML wants a plain space", line)
}

// valueStart matches a line up to where a key or a value begins.
const valueStart = `^\s*(?:- +)*(?:[^#]*(?:: |[\[,]) *)?`

var (
	template = regexp.MustCompile(`^[^#]*\{[{%]`)
	// needsQuotes finds a value whose first character means something to YAML, as in *.example.com.
	needsQuotes = regexp.MustCompile(valueStart + `([*&](?:[^\w-]|$|[\w-]+\.)|[@%` + "`])")
	tabIndent   = regexp.MustCompile(`^ *\t`)
	errorLine   = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
)

// Explain rewords the error that parse, which is or wraps Decode, gave for a text. The library often names
// no line, or the one where the enclosing mapping began, and the grammar's complaint in place of the usual causes.
func Explain(text string, err error, parse func([]byte) ([]*yaml.Node, error)) error {
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	problem := errorLine.ReplaceAllString(err.Error(), "")
	lines := strings.SplitAfter(text, "\n")
	// The shortest beginning of the file that fails in the same way ends at the fault.
	fault := sort.Search(len(lines)-1, func(n int) bool {
		_, err := parse([]byte(strings.Join(lines[:n+1], "")))
		return err != nil && errorLine.ReplaceAllString(err.Error(), "") == problem
	})
	// The parser may notice a no-break space only on the next line.
	for n := max(fault-1, 0); n <= fault; n++ {
		if err := CheckSpaces(lines[n], n+1); err != nil {
			return err
		}
	}
	line := strings.TrimRight(lines[fault], "\r\n")
	unquoted := needsQuotes.FindStringSubmatch(line)
	switch {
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
	return fmt.Errorf("line %s: %s", cmp.Or(errorLine.FindStringSubmatch(err.Error())[1], strconv.Itoa(fault+1)), problem)
}
