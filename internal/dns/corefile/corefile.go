// Package corefile reads a Corefile as CoreDNS would, and converts it to our plugin line by line, so that
// the rest stays as its author wrote it. CoreDNS's own parser cannot serve: it drops comments and order,
// and it reads the files and the variables of whichever machine runs it.
//
// Parse reads one text, Read adds its imports and variables, and Adapt gives what the drop-in image runs.
package corefile

import (
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// File is a Corefile. Edits are collected during a pass of Apply.
type File struct {
	// Blocks are the server blocks, snippets and top-level imports.
	Blocks []*Statement

	lines []string
	// origins says where each line was written. A line that an edit adds has that of its neighbour.
	origins  []config.Position
	before   map[int][]string // by line number
	replaced map[int][]string
	err      error
}

// Statement is a server block, a plugin's directive or one of its options.
type Statement struct {
	Words []string
	Body  []*Statement
	// At is where it was written, before any import or edit moved it.
	At config.Position

	// Line and End are its first and last line in the File, counted from 1.
	Line, End  int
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

type token struct {
	text string
	line int
}

// maxDepth is far more than any plugin's blocks nest.
const maxDepth = 100

// Parse reads a Corefile's text. Errors call it by its name, which may be empty.
func Parse(name, text string) (*File, error) {
	lines := strings.Split(text, "\n")
	origins := make([]config.Position, len(lines))
	for i := range origins {
		origins[i] = config.Position{File: name, Line: i + 1}
	}
	return parseLines(lines, origins)
}

func lex(text string) (tokens []token) {
	for lexer := caddyfile.NewDispenser("", strings.NewReader(text)); lexer.Next(); {
		tokens = append(tokens, token{lexer.Val(), lexer.Line()})
	}
	return tokens
}

func parseLines(lines []string, origins []config.Position) (*File, error) {
	f := &File{lines: lines, origins: origins, before: map[int][]string{}, replaced: map[int][]string{}}
	blocks, rest, err := f.parseBody(lex(f.String()), 0, 0)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, f.at(rest[0].line).Errorf("this } closes nothing")
	}
	f.Blocks = blocks
	return f, nil
}

func (f *File) at(line int) config.Position { return f.origins[line-1] }

// parseBody reads statements up to a closing brace. usedLine is the line of the token before.
func (f *File) parseBody(tokens []token, usedLine, depth int) (body []*Statement, rest []token, err error) {
	if depth > maxDepth {
		return nil, nil, f.at(usedLine).Errorf("blocks nest more than %d deep", maxDepth)
	}
	for len(tokens) > 0 && tokens[0].text != "}" {
		first := tokens[0].line
		s := &Statement{At: f.at(first), Line: first, End: first, sharesLine: first == usedLine}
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
			return nil, nil, s.At.Errorf("this { follows no name")
		}
		if len(tokens) > 0 && tokens[0].text == "{" {
			opened := tokens[0].line
			s.Body, tokens, err = f.parseBody(tokens[1:], opened, depth+1)
			if err != nil {
				return nil, nil, err
			}
			if len(tokens) == 0 {
				return nil, nil, f.at(opened).Errorf("this { is never closed")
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
