package corefile

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// These bound the work on imports that loop or multiply. A real Corefile is far below both.
const (
	maxImports       = 2000
	maxExpandedBytes = 8 << 20
)

// sourceLine is the words of one line, up to and with an opening brace.
type sourceLine struct {
	words []string
	at    config.Position
}

// expansion does what CoreDNS's parser does for `import`, but from files in memory.
type expansion struct {
	*Startup
	folder   string
	files    map[string]Source
	snippets map[string][]sourceLine
	text     strings.Builder
	imports  int
}

// expand returns a Corefile for which CoreDNS's parser opens no file and reads no variable.
func (s *Startup) expand(corefile string, files map[string]Source) (string, error) {
	e := &expansion{Startup: s, folder: path.Dir(corefile), files: files, snippets: map[string][]sourceLine{}}
	err := e.addFile(files[corefile])
	return e.text.String(), err
}

func (e *expansion) addFile(file Source) error {
	// Our own parser names the line of a brace that has no partner, where CoreDNS's names the file's end.
	if _, err := Parse(file.Text); err != nil {
		return locate(file.Name, err)
	}
	var lines []sourceLine
	end := 0
	for lexer := caddyfile.NewDispenser("", strings.NewReader(file.Text)); lexer.Next(); {
		if lexer.Line() != end {
			lines = append(lines, sourceLine{at: config.Position{File: file.Name, Line: lexer.Line()}})
		}
		last := &lines[len(lines)-1]
		last.words = append(last.words, lexer.Val())
		end = lexer.Line() + strings.Count(lexer.Val(), "\n")
		if lexer.Val() == "{" {
			end = 0
		}
	}
	return e.add(lines)
}

func locate(file string, err error) error {
	if located, ok := errors.AsType[*lineError](err); ok {
		return config.Position{File: file, Line: located.line}.Errorf("%s", located.problem)
	}
	return err
}

func (e *expansion) add(lines []sourceLine) error {
	for len(lines) > 0 {
		line, used := lines[0], 1
		var err error
		switch first := line.words[0]; {
		case e.text.Len() > maxExpandedBytes:
			err = line.at.Errorf("with its imports, the Corefile is larger than 8 MiB")
		case first == "import":
			err = e.addImport(line)
		case strings.HasPrefix(first, "(") && strings.HasSuffix(first, ")"):
			used, err = e.defineSnippet(lines)
		default:
			e.write(line)
		}
		if err != nil {
			return err
		}
		lines = lines[used:]
	}
	return nil
}

// defineSnippet remembers the snippet with which lines begin, and returns how many it takes.
func (e *expansion) defineSnippet(lines []sourceLine) (int, error) {
	name := strings.Trim(lines[0].words[0], "()")
	if _, defined := e.snippets[name]; defined {
		return 0, lines[0].at.Errorf("the snippet %q is defined twice", name)
	}
	body, depth := []sourceLine{}, 0
	for i, line := range lines {
		within := depth > 0
		for j, word := range line.words {
			switch word {
			case "{":
				depth++
			case "}":
				depth--
			}
			if word != "}" || depth > 0 {
				continue
			}
			if j > 0 {
				body = append(body, sourceLine{line.words[:j], line.at})
			}
			e.snippets[name] = body
			return i + 1, nil
		}
		if within {
			body = append(body, line)
		}
	}
	return 0, lines[0].at.Errorf("the snippet %q has no body", name)
}

func (e *expansion) addImport(line sourceLine) error {
	if len(line.words) != 2 {
		return line.at.Errorf("import wants one file, pattern or snippet")
	}
	e.imports++
	if e.imports > maxImports {
		return line.at.Errorf("there are more than %d imports; does one import itself?", maxImports)
	}
	name := line.words[1]
	if snippet, ok := e.snippets[name]; ok {
		return e.add(snippet)
	}
	pattern := path.Clean(name)
	if !path.IsAbs(pattern) {
		pattern = path.Join(e.folder, pattern)
	}
	if strings.Count(pattern, "*") > 1 {
		return line.at.Errorf("the pattern of an import may have only one *, got %q", name)
	}
	_, exists := e.files[pattern]
	if !exists && !strings.ContainsAny(pattern, "*?[") && !hasVariable(pattern) {
		e.MissingImport = cmp.Or(e.MissingImport, line.at.Errorf("there is no file or snippet %q to import", name))
	}
	for _, file := range slices.Sorted(maps.Keys(e.files)) {
		if matches, _ := path.Match(pattern, file); !matches {
			continue
		}
		e.Imported[file] = true
		if err := e.addFile(e.files[file]); err != nil {
			return err
		}
	}
	return nil
}

func (e *expansion) write(line sourceLine) {
	text := mask(joinWords(line.words)) + "\n"
	e.text.WriteString(text)
	e.origins = append(e.origins, slices.Repeat([]config.Position{line.at}, strings.Count(text, "\n"))...)
}

// mask hides from CoreDNS's parser the words that would make it look beyond the text. It puts in a
// NUL, which no Corefile has a use for, and unmask takes that out again.
func mask(text string) string { return masker.Replace(text) }

var masker = strings.NewReplacer("{$", "{\x00$", "{%", "{\x00%", "import", "im\x00port")

func unmask(text string) string { return strings.ReplaceAll(text, "\x00", "") }

func hasVariable(word string) bool {
	return strings.Contains(word, "{$") || strings.Contains(word, "{%")
}
