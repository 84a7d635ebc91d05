package corefile

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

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
			edited, err := parseLines(f.edited())
			if err != nil {
				return err
			}
			*f = *edited
		}
	}
	return nil
}

func (f *File) edited() (lines []string, origins []config.Position) {
	for i, line := range f.lines {
		replacement, replaced := f.replaced[i+1]
		if !replaced {
			replacement = []string{line}
		}
		for _, text := range slices.Concat(f.before[i+1], replacement) {
			lines, origins = appendLines(lines, origins, text, f.origins[i])
		}
	}
	return lines, origins
}

// appendLines adds a text, which has several lines if a quoted word does.
func appendLines(lines []string, origins []config.Position, text string, at config.Position) ([]string, []config.Position) {
	for line := range strings.SplitSeq(text, "\n") {
		lines, origins = append(lines, line), append(origins, at)
	}
	return lines, origins
}

func (f *File) checkEditable(s *Statement) {
	if s.sharesLine && f.err == nil {
		f.err = s.At.Errorf("cannot edit %q as it is laid out; "+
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

// joinWords writes words so that CoreDNS reads them back as they are.
func joinWords(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || word[0] == '"' || strings.ContainsFunc(word, func(c rune) bool { return c == '#' || unicode.IsSpace(c) }) {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}
