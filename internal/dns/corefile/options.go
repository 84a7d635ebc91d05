package corefile

import (
	"errors"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// OptionsAnnotation, on a pod of the drop-in image, holds options of the plugin, one to a line.
const OptionsAnnotation = "vclusterdns/options"

// maxOptions bounds the work, since the lines are checked again after each mistake.
const maxOptions = 1000

// addOptions gives a block that was made each line of the annotation that has no mistake.
func (d DropIn) addOptions(a *Adapted, made ServerBlock) ServerBlock {
	lines := readOptions(a, d.Options)
	plugin := made.Find(config.Name)
	for len(lines) > 0 {
		mistake := d.check(withOptions(lineOf(plugin), lines), made.Words)
		if mistake == nil {
			break
		}
		a.addMistake(mistake)
		at := slices.IndexFunc(lines, func(line config.Line) bool { return line.At == positionOf(mistake) })
		if at < 0 {
			return made // No one line is to blame, so none applies.
		}
		lines = slices.Delete(lines, at, at+1)
	}
	complete, err := made.edit(func(f *File) error {
		return f.Apply(func(block *Statement) error {
			f.setOptions(block.Find(config.Name), lines)
			return nil
		})
	})
	if err != nil {
		a.addMistake(err)
		return made
	}
	return complete
}

// addMistake takes one for each line, however many blocks there are.
func (a *Adapted) addMistake(mistake error) {
	if !slices.ContainsFunc(a.Mistakes, func(other error) bool { return positionOf(other) == positionOf(mistake) }) {
		a.Mistakes = append(a.Mistakes, mistake)
	}
}

func positionOf(mistake error) config.Position {
	if located, ok := errors.AsType[*config.Error](mistake); ok {
		return located.At
	}
	return config.Position{}
}

// readOptions leaves out a line whose words CoreDNS would read as more than words.
func readOptions(a *Adapted, text string) (lines []config.Line) {
	count := 0
	for i, written := range strings.Split(text, "\n") {
		line := config.Line{At: config.Position{File: OptionsAnnotation, Line: i + 1}}
		for _, token := range lex(written) {
			line.Words = append(line.Words, token.text)
		}
		if len(line.Words) == 0 {
			continue
		}
		count++
		switch {
		case count > maxOptions:
			a.addMistake(line.At.Errorf("there are more than %d options, so this one and the rest are left out", maxOptions))
			return lines
		case strings.ContainsAny(strings.Join(line.Words, ""), `{}\`):
			a.addMistake(line.At.Errorf("an option can hold no brace, variable or backslash"))
		default:
			lines = append(lines, line)
		}
	}
	return lines
}

func (d DropIn) check(plugin config.Line, keys []string) error {
	options, err := config.Read([]config.Line{plugin}, keys)
	if err != nil || d.Check == nil {
		return err
	}
	return d.Check(options)
}

// withOptions returns a directive in which the lines win over its options of the same name.
func withOptions(plugin config.Line, lines []config.Line) config.Line {
	plugin.Body = slices.DeleteFunc(plugin.Body, func(option config.Line) bool { return hasOption(lines, option.Words[0]) })
	plugin.Body = append(plugin.Body, lines...)
	return plugin
}

// setOptions is withOptions for the text.
func (f *File) setOptions(plugin *Statement, lines []config.Line) {
	for _, option := range plugin.Body {
		if hasOption(lines, option.Name()) {
			f.Replace(option)
		}
	}
	for _, line := range lines {
		f.Append(plugin, joinWords(line.Words))
	}
}

func hasOption(lines []config.Line, name string) bool {
	return slices.ContainsFunc(lines, func(line config.Line) bool { return line.Words[0] == name })
}
