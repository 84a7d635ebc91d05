package yamledit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// editLines lets edit change the text's lines, which all end in a line break. If the last one had
// none and is still the last, it gets none.
func (d *Document) editLines(edit func(lines []string) []string) string {
	lines := slices.Collect(strings.Lines(d.text))
	if d.text == "" || strings.HasSuffix(d.text, "\n") {
		return strings.Join(edit(lines), "")
	}
	last := lines[len(lines)-1] + d.newline()
	lines[len(lines)-1] = last
	text := strings.Join(edit(lines), "")
	if strings.HasSuffix(text, last) {
		return strings.TrimSuffix(text, d.newline())
	}
	return text
}

// spliceLiteral changes a literal block by replacing only the lines that differ. Like splice, it
// returns no text if it does not apply.
func (d *Document) spliceLiteral(old, value *yaml.Node) string {
	if old == nil || value == nil || old.Style&yaml.LiteralStyle == 0 || strings.TrimSpace(old.Value) == "" {
		return ""
	}
	split := func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
	before, after := split(old.Value), split(value.Value)
	lines := slices.Collect(strings.Lines(d.text))
	from, to := old.Line, old.Line+len(before)
	if to > len(lines) {
		return ""
	}
	first := slices.IndexFunc(before, func(line string) bool { return strings.TrimSpace(line) != "" })
	indent, _, _ := strings.Cut(lines[from+first], before[first])
	unterminated := !strings.HasSuffix(lines[to-1], "\n")
	if unterminated {
		lines[to-1] += d.newline()
	}
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after, from = before[1:], after[1:], from+1
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after, to = before[:len(before)-1], after[:len(after)-1], to-1
	}
	for i, line := range after {
		if after[i] = indent + line + d.newline(); line == "" {
			after[i] = d.newline()
		}
	}
	text := strings.Join(slices.Replace(lines, from, to, after...), "")
	if unterminated {
		return strings.TrimSuffix(text, d.newline())
	}
	return text
}

// splice makes an edit by replacing only the lines of the innermost key that it has to touch.
func (d *Document) splice(keys []string, value *yaml.Node) string {
	return d.editLines(func(lines []string) []string { return d.spliceLines(lines, keys, value) })
}

func (d *Document) spliceLines(lines, keys []string, value *yaml.Node) []string {
	tree, _ := parse(d.text) // a copy to change
	if tree == nil {
		root := newMapping()
		put(root, keys, value)
		return append(lines, d.render(root, 0)...)
	}
	mapping := tree.Content[0]
	if !isBlockMapping(mapping) {
		return nil
	}

	var emptied []*yaml.Node // the keys above that hold nothing else
	keyIndex := index(mapping, keys[0])
	for keyIndex >= 0 && len(keys) > 1 {
		key, inner, depth := mapping.Content[keyIndex], mapping.Content[keyIndex+1], 1
		if i := itemIndex(inner, keys[1]); i >= 0 && len(keys) > 2 {
			inner, depth = inner.Content[i], 2
		}
		if !isBlockMapping(inner) {
			break
		}
		mapping, keys = inner, keys[depth:]
		if emptied = append(emptied, key); len(mapping.Content) > 2 || depth > 1 {
			emptied = nil
		}
		keyIndex = index(mapping, keys[0])
	}

	column := mapping.Content[0].Column - 1
	entry := newMapping()
	var from, to int
	if keyIndex >= 0 {
		key := mapping.Content[keyIndex]
		from, to = key.Line-1, entryEnd(lines, key, mapping.Content[keyIndex+1])
		if to < 0 {
			return nil
		}
		entry.Content = slices.Clone(mapping.Content[keyIndex : keyIndex+2])
	} else {
		from = mappingEnd(lines, mapping.Content[len(mapping.Content)-2].Line, column)
		to = from
		if old := inherited(mapping, keys[0]); old != nil {
			entry.Content = []*yaml.Node{String(keys[0]), expand(old)}
		}
	}
	if len(entry.Content) > 0 {
		// These lie outside the lines that are replaced.
		entry.Content[0].HeadComment, entry.Content[0].FootComment = "", ""
		dropTrailingComments(entry)
	}
	put(entry, keys, value)
	rendered := d.render(entry, column)
	if from < to && len(rendered) > 0 && len(lines[from]) > column {
		rendered[0] = lines[from][:column] + rendered[0][column:] // keeps the dash of a list's item
	}
	lines = slices.Replace(lines, min(from, len(lines)), min(to, len(lines)), rendered...)
	if len(entry.Content) == 0 {
		for _, key := range slices.Backward(emptied) {
			lines[key.Line-1] = ""
			if key.LineComment != "" {
				lines[key.Line-1] = strings.Repeat(" ", key.Column-1) + key.LineComment + d.newline()
			}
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
// lines that follow it. It is -1 if the parser counted lines differently, as it does for a lone CR.
func entryEnd(lines []string, key, value *yaml.Node) int {
	if key.Line > len(lines) {
		return -1
	}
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
		if isMergeKey(child) {
			child.Tag = "" // or the encoder spells it out
		}
	})
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(d.indentStep())
	if encoder.Encode(node) != nil || encoder.Close() != nil {
		return nil // the caller's check of the result fails
	}
	var lines []string
	for line := range strings.Lines(out.String()) {
		if line = strings.TrimSuffix(line, "\n"); line != "" {
			line = strings.Repeat(" ", column) + line
		}
		lines = append(lines, line+d.newline())
	}
	return lines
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
