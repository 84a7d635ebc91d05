// Package guide follows a page of the docs as its reader would: it writes the page's files, runs its
// commands, and compares what they print with what the page shows.
//
// A page takes part through its fenced blocks:
//
//   - A yaml block whose first line is "# NAME.yaml" is that file. A manifest replaces the file, and
//     values are merged into it. With "# NAME.yaml: remove this", its innermost keys are deleted.
//   - An sh block runs once, and must succeed.
//   - A console block holds commands after "$ ", each followed by what it prints. Each is repeated
//     until it prints that, so it must change nothing. [Matcher] says how output is compared.
//   - Any other block is an illustration.
//
// HTML comments, which a reader does not see, say the rest:
//
//   - "<!-- test: skip, REASON -->" leaves out the next block.
//   - "<!-- test: file NAME -->" saves the next block as it is.
//   - "<!-- test: args -->" gives the next block's args to the sidecar in vcluster.yaml.
//   - The lines between "<!-- test: run" and "-->" are run as an sh block.
package guide

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Action is what a reader does with a block.
type Action string

// The actions of a [Step].
const (
	Write  Action = "write"  // save Text as File
	Merge  Action = "merge"  // add the values in Text to File
	Remove Action = "remove" // take the values in Text out of File
	Args   Action = "args"   // give the sidecar in File the args in Text
	Run    Action = "run"    // run Text once
	Check  Action = "check"  // run Text until it prints Want
)

// Step is one thing that a page tells its reader to do.
type Step struct {
	Line   int
	Action Action
	File   string
	Text   string
	Want   string
}

var (
	directive = regexp.MustCompile(`^<!-- test: (?:skip, .+|args|file (\S+)) -->$`)
	fileName  = regexp.MustCompile(`^# ([\w/-]+\.yaml)(: remove this)?\n`)
	manifest  = regexp.MustCompile(`(?m)^\{?apiVersion:`)
)

// Parse returns the steps of a page of Markdown, in order.
func Parse(page string) ([]Step, error) {
	var (
		steps []Step
		// pending is the match of the directive that applies to the next block.
		pending []string
	)
	lines := strings.Split(page, "\n")
	for i := 0; i < len(lines); i++ {
		line, number := strings.TrimSpace(lines[i]), i+1
		language, fenced := strings.CutPrefix(line, "```")
		hidden := line == "<!-- test: run"
		if !fenced && !hidden {
			if pending != nil && line != "" {
				return nil, fmt.Errorf("line %d: want a block after %q", number, pending[0])
			}
			if strings.HasPrefix(line, "<!-- test") {
				pending = directive.FindStringSubmatch(line)
				if pending == nil {
					return nil, fmt.Errorf("line %d: %q is none of `skip, REASON`, `file NAME`, `args` and `run`", number, line)
				}
			}
			continue
		}

		end := "```"
		if hidden {
			language, end = "sh", "-->"
		}
		body, err := blockBody(lines[i:], end)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		i += len(body) + 1

		switch {
		case pending == nil:
			more, err := blockSteps(number, language, body)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			steps = append(steps, more...)
		case pending[0] == "<!-- test: args -->":
			steps = append(steps, Step{Line: number, Action: Args, File: "vcluster.yaml", Text: strings.Join(body, "")})
		case pending[1] != "":
			steps = append(steps, Step{Line: number, Action: Write, File: pending[1], Text: strings.Join(body, "")})
		}
		pending = nil
	}
	return steps, nil
}

// blockBody returns the lines between the first line and the end mark, less the first line's indentation.
func blockBody(lines []string, end string) ([]string, error) {
	last := slices.IndexFunc(lines[1:], func(line string) bool { return strings.TrimSpace(line) == end })
	if last < 0 {
		return nil, fmt.Errorf("the block does not end with %s", end)
	}
	indent := strings.TrimSuffix(lines[0], strings.TrimLeft(lines[0], " "))
	var body []string
	for _, line := range lines[1 : last+1] {
		body = append(body, strings.TrimPrefix(line, indent)+"\n")
	}
	return body, nil
}

func blockSteps(number int, language string, body []string) ([]Step, error) {
	text := strings.Join(body, "")
	switch language {
	case "sh":
		return []Step{{Line: number, Action: Run, Text: text}}, nil
	case "console":
		return consoleSteps(number, body)
	case "yaml":
		name := fileName.FindStringSubmatch(text)
		if name == nil {
			return nil, nil
		}
		action := Merge
		if name[2] != "" {
			action = Remove
		} else if manifest.MatchString(text) {
			action = Write
		}
		return []Step{{Line: number, Action: action, File: name[1], Text: text}}, nil
	}
	return nil, nil
}

func consoleSteps(number int, body []string) ([]Step, error) {
	var steps []Step
	for i, line := range body {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, Step{Line: number + 1 + i, Action: Check, Text: command})
			continue
		}
		if len(steps) == 0 {
			return nil, errors.New("a console block begins with a command after `$ `")
		}
		if last := &steps[len(steps)-1]; strings.HasSuffix(last.Text, "\\\n") {
			last.Text += line
		} else {
			last.Want += line
		}
	}
	return steps, nil
}
