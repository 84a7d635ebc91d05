package yamledit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splice makes an edit by replacing only the lines of the innermost key that it has to touch.
func (d *Document) splice(keys []string, value *yaml.Node) (string, bool) {
	lines := strings.SplitAfter(d.text, "\n")
	if last := len(lines) - 1; lines[last] == "" {
		lines = lines[:last]
	} else {
		lines[last] += d.newline()
	}
	tree, _ := parse(d.text) // a copy to change
	if tree == nil {
		root := newMapping()
		put(root, keys, value)
		return strings.Join(append(lines, d.render(root, 0)...), ""), true
	}
	mapping := tree.Content[0]
	if !isBlockMapping(mapping) {
		return "", false
	}

	var emptied []*yaml.Node // the keys above that hold nothing else
	keyIndex := index(mapping, keys[0])
	for keyIndex >= 0 && len(keys) > 1 && isBlockMapping(mapping.Content[keyIndex+1]) {
		key := mapping.Content[keyIndex]
		mapping, keys = mapping.Content[keyIndex+1], keys[1:]
		if emptied = append(emptied, key); len(mapping.Content) > 2 {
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
			return "", false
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
	lines = slices.Replace(lines, min(from, len(lines)), min(to, len(lines)), d.render(entry, column)...)
	if len(entry.Content) == 0 {
		for _, key := range slices.Backward(emptied) {
			lines[key.Line-1] = ""
			if key.LineComment != "" {
				lines[key.Line-1] = strings.Repeat(" ", key.Column-1) + key.LineComment + d.newline()
			}
		}
	}
	return strings.Join(lines, ""), true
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

// rewrite makes an edit by encoding the whole file again. Comments and order survive; layout does not.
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
	return strings.Join(d.render(tree, 0), "")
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
