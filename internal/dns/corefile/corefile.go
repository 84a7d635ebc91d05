// Package corefile converts a Corefile to our plugin line by line, so that the rest stays as its
// author wrote it. CoreDNS's own parser cannot serve: it drops comments and order, expands
// environment variables, and opens the files that `import` names.
package corefile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"
)

// File is a Corefile. Edits are collected during a pass of Apply.
type File struct {
	// Blocks are the server blocks, snippets and top-level imports.
	Blocks []*Statement

	lines    []string
	before   map[int][]string // by line number
	replaced map[int][]string
	err      error
}

// Statement is a server block, a plugin's directive or one of its options.
type Statement struct {
	Words []string
	Body  []*Statement
	// Line and End are the first and last line, counted from 1.
	Line, End int

	braced     bool
	sharesLine bool // it shares a line with another statement, has its braces on one line, or its words on several
}

// Name is the first word.
func (s *Statement) Name() string { return s.Words[0] }

// Args are the words after the first.
func (s *Statement) Args() []string { return s.Words[1:] }

// Find returns the first statement in the body that starts with these words, or nil.
func (s *Statement) Find(words ...string) *Statement {
	for _, child := range s.Body {
		if len(child.Words) >= len(words) && slices.Equal(child.Words[:len(words)], words) {
			return child
		}
	}
	return nil
}

type lineError struct {
	line    int
	problem string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.problem) }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}

type token struct {
	text string
	line int
}

// maxDepth is far more than any plugin's blocks nest.
const maxDepth = 100

// Parse reads a Corefile.
func Parse(text string) (*File, error) {
	var tokens []token
	for lexer := caddyfile.NewDispenser("", strings.NewReader(text)); lexer.Next(); {
		tokens = append(tokens, token{lexer.Val(), lexer.Line()})
	}
	blocks, rest, err := parseBody(tokens, 0, 0)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, errorAt(rest[0].line, "this } closes nothing")
	}
	return &File{Blocks: blocks, lines: strings.Split(text, "\n"), before: map[int][]string{}, replaced: map[int][]string{}}, nil
}

// parseBody reads statements up to a closing brace. usedLine is the line of the token before.
func parseBody(tokens []token, usedLine, depth int) (body []*Statement, rest []token, err error) {
	if depth > maxDepth {
		return nil, nil, errorAt(usedLine, "blocks nest more than %d deep", maxDepth)
	}
	for len(tokens) > 0 && tokens[0].text != "}" {
		s := &Statement{Line: tokens[0].line, End: tokens[0].line, sharesLine: tokens[0].line == usedLine}
		for len(tokens) > 0 && tokens[0].text != "{" && tokens[0].text != "}" {
			// A comma continues a server block's addresses on the next line.
			if tokens[0].line != s.End && (depth > 0 || !strings.HasSuffix(s.Words[len(s.Words)-1], ",")) {
				break
			}
			s.Words = append(s.Words, tokens[0].text)
			s.End = tokens[0].line + strings.Count(tokens[0].text, "\n")
			tokens = tokens[1:]
		}
		s.sharesLine = s.sharesLine || depth > 0 && s.End != s.Line
		if len(s.Words) == 0 {
			return nil, nil, errorAt(s.Line, "this { follows no name")
		}
		if len(tokens) > 0 && tokens[0].text == "{" {
			opened := tokens[0].line
			s.Body, tokens, err = parseBody(tokens[1:], opened, depth+1)
			if err != nil {
				return nil, nil, err
			}
			if len(tokens) == 0 {
				return nil, nil, errorAt(opened, "this { is never closed")
			}
			s.braced, s.End = true, tokens[0].line
			tokens = tokens[1:]
			s.sharesLine = s.sharesLine || opened == s.End || slices.ContainsFunc(s.Body, func(child *Statement) bool {
				return child.Line == opened || child.End == s.End
			})
		}
		s.sharesLine = s.sharesLine || len(tokens) > 0 && tokens[0].line == s.End
		body = append(body, s)
		usedLine = s.End
	}
	return body, tokens, nil
}

// Has reports whether any block has this plugin.
func (f *File) Has(plugin string) bool {
	return slices.ContainsFunc(f.Blocks, func(block *Statement) bool { return block.Find(plugin) != nil })
}

func (f *File) String() string { return strings.Join(f.lines, "\n") }

// Replace puts lines in a statement's place; with none, it removes the statement. Here and in
// the other edits, a leading tab in a new line stands for one level of the file's indentation.
func (f *File) Replace(s *Statement, lines ...string) {
	f.checkEditable(s)
	for n := s.Line; n <= s.End; n++ {
		f.replaced[n] = nil
	}
	lines = f.indented(f.indent(s), lines)
	if len(lines) > 0 {
		lines[0] += trailingComment(f.lines[s.Line-1])
	}
	f.replaced[s.Line] = lines
}

// Reword replaces the words of a statement's first line, and keeps its body and its comment.
func (f *File) Reword(s *Statement, words ...string) {
	f.checkEditable(s)
	line := f.lines[s.Line-1]
	comment := trailingComment(line)
	head := f.indent(s) + joinWords(words)
	if strings.HasSuffix(strings.TrimSpace(strings.TrimSuffix(line, comment)), "{") {
		head += " {"
	}
	f.replaced[s.Line] = []string{head + comment}
}

// InsertBefore puts lines above a statement.
func (f *File) InsertBefore(s *Statement, lines ...string) {
	f.checkEditable(s)
	f.before[s.Line] = append(f.before[s.Line], f.indented(f.indent(s), lines)...)
}

// Append adds lines at the end of a statement's body, and gives it braces if it has none.
// A statement without braces takes one edit only.
func (f *File) Append(s *Statement, lines ...string) {
	f.checkEditable(s)
	if s.braced {
		indent := f.indent(s) + f.step()
		if len(s.Body) > 0 {
			indent = f.indent(s.Body[0])
		}
		f.before[s.End] = append(f.before[s.End], f.indented(indent, lines)...)
		return
	}
	line := f.lines[s.Line-1]
	comment := trailingComment(line)
	head := strings.TrimRight(strings.TrimSuffix(line, comment), " \t\r") + " {" + comment
	f.replaced[s.Line] = slices.Concat([]string{head}, f.indented(f.indent(s)+f.step(), lines), []string{f.indent(s) + "}"})
}

// Apply calls each pass on every block. A pass sees the text as the last one's edits left it.
func (f *File) Apply(passes ...func(block *Statement) error) error {
	for _, pass := range passes {
		for _, block := range f.Blocks {
			if err := cmp.Or(pass(block), f.err); err != nil {
				return err
			}
		}
		if len(f.before)+len(f.replaced) > 0 {
			edited, err := Parse(f.edited())
			if err != nil {
				return err
			}
			*f = *edited
		}
	}
	return nil
}

func (f *File) edited() string {
	var out []string
	for i, line := range f.lines {
		out = append(out, f.before[i+1]...)
		if lines, ok := f.replaced[i+1]; ok {
			out = append(out, lines...)
		} else {
			out = append(out, line)
		}
	}
	return strings.Join(out, "\n")
}

func (f *File) checkEditable(s *Statement) {
	if s.sharesLine && f.err == nil {
		f.err = errorAt(s.Line, "cannot edit %q as it is laid out; "+
			"give each directive, option and closing brace a line of its own", s.Name())
	}
}

func (f *File) indent(s *Statement) string {
	line := f.lines[s.Line-1]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// step is one level of the file's indentation.
func (f *File) step() string {
	for _, block := range f.Blocks {
		if len(block.Body) > 0 {
			if step := strings.TrimPrefix(f.indent(block.Body[0]), f.indent(block)); step != "" {
				return step
			}
		}
	}
	return "    "
}

func (f *File) indented(indent string, lines []string) []string {
	var out []string
	for _, line := range lines {
		text := strings.TrimLeft(line, "\t")
		out = append(out, indent+strings.Repeat(f.step(), len(line)-len(text))+text)
	}
	return out
}

// trailingComment returns a line's comment with the space before it.
func trailingComment(line string) string {
	quoted := false
	for i, c := range line {
		switch {
		case c == '"' && (i == 0 || line[i-1] != '\\'):
			quoted = !quoted
		case c == '#' && !quoted:
			return line[len(strings.TrimRight(line[:i], " \t")):]
		}
	}
	return ""
}
