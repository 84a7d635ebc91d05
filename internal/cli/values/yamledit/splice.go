package yamledit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// lines returns the text's lines, each with a line break, and whether the last had to be given one.
func (d *Document) lines() (lines []string, unterminated bool) {
	lines = slices.Collect(strings.Lines(d.text))
	unterminated = d.text != "" && !strings.HasSuffix(d.text, "\n")
	if unterminated {
		lines[len(lines)-1] += d.newline()
	}
	return lines, unterminated
}

// spliceLiteral changes a literal block by replacing only the lines that differ. Like splice, it
// returns no text if it does not apply.
func (d *Document) spliceLiteral(old, value *yaml.Node) string {
	if old == nil || value == nil || old.Style&yaml.LiteralStyle == 0 || strings.TrimSpace(old.Value) == "" {
		return ""
	}
	before := strings.Split(strings.TrimSuffix(old.Value, "\n"), "\n")
	after := strings.Split(strings.TrimSuffix(value.Value, "\n"), "\n")
	lines, unterminated := d.lines()
	from, to := old.Line, old.Line+len(before)
	if to > len(lines) {
		return ""
	}
	first := slices.IndexFunc(before, func(line string) bool { return strings.TrimSpace(line) != "" })
	indent, _, _ := strings.Cut(lines[from+first], before[first])
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after, from = before[1:], after[1:], from+1
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after, to = before[:len(before)-1], after[:len(after)-1], to-1
	}
	text := strings.Join(slices.Replace(lines, from, to, d.indented(after, indent)...), "")
	if unterminated {
		return strings.TrimSuffix(text, d.newline())
	}
	return text
}

// splice makes an edit by replacing only the lines of the innermost key that it has to touch.
func (d *Document) splice(keys []string, value *yaml.Node) string {
	lines, unterminated := d.lines()
	lastLine := strings.Join(lines[max(len(lines)-1, 0):], "")
	tree, _ := parse(d.text) // Parsing again gives a copy that may be changed.
	switch {
	case tree == nil:
		root := newMapping()
		put(root, keys, value)
		lines = append(lines, d.render(root, 0)...)
	case isBlockMapping(tree.Content[0]):
		lines = d.spliceEntry(lines, tree.Content[0], keys, value)
	default:
		return ""
	}
	text := strings.Join(lines, "")
	// A last line that had no line break, and is still the last, gets none.
	if unterminated && strings.HasSuffix(text, lastLine) {
		return strings.TrimSuffix(text, d.newline())
	}
	return text
}

// innermost follows keys through block mappings, and returns the last of those with the keys that
// are left. holders are the keys above it that hold nothing else.
func innermost(mapping *yaml.Node, keys []string) (_ *yaml.Node, rest []string, holders []*yaml.Node) {
	for len(keys) > 1 {
		i := keyIndex(mapping, keys[0])
		if i < 0 {
			break
		}
		key, inner, depth := mapping.Content[i], mapping.Content[i+1], 1
		if item := itemIndex(inner, keys[1]); item >= 0 && len(keys) > 2 {
			inner, depth = inner.Content[item], 2
		}
		if !isBlockMapping(inner) {
			break
		}
		mapping, keys = inner, keys[depth:]
		holders = append(holders, key)
		if len(mapping.Content) > 2 || depth > 1 {
			holders = nil
		}
	}
	return mapping, keys, holders
}

func (d *Document) spliceEntry(lines []string, root *yaml.Node, keys []string, value *yaml.Node) []string {
	mapping, keys, holders := innermost(root, keys)
	column := mapping.Content[0].Column - 1

	// entry is a mapping with just the key to change, which stands in lines[from:to].
	entry := newMapping()
	var from, to int
	if i := keyIndex(mapping, keys[0]); i >= 0 {
		key := mapping.Content[i]
		if key.Line > len(lines) {
			return nil // The parser counts lines differently, as it does for a lone CR.
		}
		entry.Content = slices.Clone(mapping.Content[i : i+2])
		from, to = key.Line-1, entryEnd(lines, key, mapping.Content[i+1])
	} else {
		if old := inherited(mapping, keys[0]); old != nil {
			entry.Content = []*yaml.Node{String(keys[0]), expand(old)}
		}
		from = min(mappingEnd(lines, mapping.Content[len(mapping.Content)-2].Line, column), len(lines))
		to = from
	}
	if len(entry.Content) > 0 {
		// The comments above and below the entry lie outside the lines that are replaced.
		entry.Content[0].HeadComment = ""
		dropTrailingComments(entry)
	}

	put(entry, keys, value)
	rendered := d.render(entry, column)
	if from < to && len(rendered) > 0 && len(lines[from]) > column {
		rendered[0] = lines[from][:column] + rendered[0][column:] // This keeps the dash of a list's item.
	}
	lines = slices.Replace(lines, from, to, rendered...)
	if len(entry.Content) > 0 {
		return lines
	}
	// The entry is deleted, so the keys that held only it go too. Their comments stay.
	for _, key := range holders {
		lines[key.Line-1] = ""
		if key.LineComment != "" {
			lines[key.Line-1] = strings.Repeat(" ", key.Column-1) + key.LineComment + d.newline()
		}
	}
	return lines
}

func dropTrailingComments(node *yaml.Node) {
	node.FootComment = ""
	if n := len(node.Content); n > 0 {
		if node.Kind == yaml.MappingNode {
			node.Content[n-2].FootComment = ""
		}
		dropTrailingComments(node.Content[n-1])
	}
}

// entryEnd returns the index of the line after a key's value, leaving out the comments and blank
// lines that follow it.
func entryEnd(lines []string, key, value *yaml.Node) int {
	column, end := key.Column-1, key.Line
	block := value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	for i := end; i < len(lines); i++ {
		indent, content := split(lines[i])
		switch {
		case content == "":
		case content[0] == '#' && (!block || indent <= column):
		case indent > column, indent == column && continues(content):
			end = i + 1
		default:
			return end
		}
	}
	return end
}

// continues reports whether a line that starts in a key's own column is still part of its value.
func continues(content string) bool {
	return content == "-" || strings.HasPrefix(content, "- ") || content[0] == ']' || content[0] == '}'
}

// mappingEnd returns the index of the line before which a new key of a mapping goes.
func mappingEnd(lines []string, lastKeyLine, column int) int {
	end := lastKeyLine
	for i := end; i < len(lines); i++ {
		indent, content := split(lines[i])
		switch {
		case content == "", content[0] == '#' && indent < column:
		case indent < column, indent == 0 && (strings.HasPrefix(content, "---") || strings.HasPrefix(content, "...")):
			return end
		default:
			end = i + 1
		}
	}
	return end
}

func split(line string) (indent int, content string) {
	return len(line) - len(strings.TrimLeft(line, " ")), strings.TrimSpace(line)
}

// rewrite makes an edit by encoding the whole document again. Comments and order survive; layout does not.
func (d *Document) rewrite(keys []string, value *yaml.Node) string {
	tree, _ := parse(d.text)
	if tree == nil {
		tree = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{newMapping()}}
	}
	if !isBlockMapping(tree.Content[0]) {
		walk(tree, func(node *yaml.Node) {
			node.Style &^= yaml.FlowStyle
			// Helm reads short words such as "on" and "no" as booleans unless they are quoted.
			if node.Kind == yaml.ScalarNode && len(node.Value) > len("yes") {
				node.Style &^= yaml.DoubleQuotedStyle
			}
		})
	}
	put(tree.Content[0], keys, value)
	text := strings.Join(d.render(tree, 0), "")
	if d.offset > 0 && d.store == nil {
		return "---" + d.newline() + text
	}
	return text
}

// render encodes a node in the file's own indentation and line ending, starting in a column.
func (d *Document) render(node *yaml.Node, column int) []string {
	if len(node.Content) == 0 {
		return nil
	}
	walk(node, func(child *yaml.Node) {
		if yamlnode.IsMergeKey(child) {
			child.Tag = "" // The encoder would otherwise write the tag out.
		}
	})
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(d.indentStep())
	if encoder.Encode(node) != nil || encoder.Close() != nil {
		return nil // The caller checks the result, and so notices this.
	}
	return d.indented(strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n"), strings.Repeat(" ", column))
}

// indented gives lines an indent, unless they are empty, and the file's line ending.
func (d *Document) indented(lines []string, indent string) []string {
	var indented []string
	for _, line := range lines {
		if line != "" {
			line = indent + line
		}
		indented = append(indented, line+d.newline())
	}
	return indented
}

func (d *Document) indentStep() int {
	if d.root().Kind != yaml.MappingNode {
		return 2
	}
	for pair := range slices.Chunk(d.root().Content, 2) {
		if isBlockMapping(pair[1]) {
			return min(max(pair[1].Content[0].Column-pair[0].Column, 2), 8)
		}
	}
	return 2
}

func (d *Document) newline() string {
	if first, _, _ := strings.Cut(d.text, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}
