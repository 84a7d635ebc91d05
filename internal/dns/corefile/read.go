package corefile

import (
	"cmp"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// These bound the work on imports that loop or multiply. A real Corefile is far below both.
const (
	maxImports       = 2000
	maxExpandedBytes = 8 << 20
)

// Pod is all that a Corefile can reach. The zero value has no file and no variable.
type Pod struct {
	// Files is the root of its file system.
	Files fs.FS
	// LookupEnv reports false for a variable whose value is not known, which then stays as it is written.
	LookupEnv func(name string) (string, bool)
	// Names says what messages call a file, by its path, if not that.
	Names map[string]string
}

// Startup is what CoreDNS makes of a Corefile and its imports when it starts.
type Startup struct {
	Blocks []ServerBlock
	// Imported has the path of each file that an import has read.
	Imported map[string]bool
	// Unmatched are the patterns of the imports that found no file.
	Unmatched []string
	// MissingImport is for an import of one file that the Pod lacks. CoreDNS does not start without it,
	// but only the caller knows whether it gave every file.
	MissingImport error

	inlined []inlined
}

// inlined is an imported file, and the lines that stand for it.
type inlined struct{ path, text string }

// reader writes a Corefile out flat: with no import, snippet, variable or comment, and a line for each
// directive, option and closing brace.
type reader struct {
	*Startup
	pod      Pod
	snippets map[string]snippet

	lines   []string
	origins []config.Position
	// size counts the bytes of lines, and snippetUses those of imports that named a snippet.
	size, imports, snippetUses int
}

type snippet struct {
	body []*Statement
	file string
}

// Read reads the Corefile that has an absolute path in a pod.
func Read(file, text string, pod Pod) (*Startup, error) {
	r := &reader{Startup: &Startup{Imported: map[string]bool{}}, pod: pod, snippets: map[string]snippet{}}
	if err := r.addFile(file, text, 0); err != nil {
		return nil, err
	}
	flat, err := parseLines(r.lines, r.origins)
	if err != nil {
		return nil, err
	}
	for _, s := range flat.Blocks {
		own, err := parseLines(flat.lines[s.Line-1:s.End], flat.origins[s.Line-1:s.End])
		if err != nil {
			return nil, err
		}
		block, err := readBlock(own)
		if err != nil {
			return nil, err
		}
		r.Blocks = append(r.Blocks, block)
	}
	return r.Startup, nil
}

func (r *reader) addFile(file, text string, depth int) error {
	parsed, err := Parse(cmp.Or(r.pod.Names[file], file), text)
	if err != nil {
		return err
	}
	return r.add(parsed.Blocks, file, depth)
}

func (r *reader) add(statements []*Statement, file string, depth int) error {
	for i, written := range statements {
		s, err := r.substitute(written)
		switch {
		case err != nil:
		case r.size > maxExpandedBytes:
			err = s.At.Errorf("with its imports, the Corefile is larger than 8 MiB")
		case s.Name() == "import":
			err = r.addImport(s, file, depth)
		case depth > 0:
			err = r.write(s, file, depth)
		case isSnippet(s):
			err = r.define(s, file)
		case !s.braced: // The only server block needs no braces.
			s.Body = statements[i+1:]
			return r.addBlock(s, file)
		case len(s.Body) > 0 && s.Body[len(s.Body)-1].End == s.End:
			err = s.At.Errorf("the } that ends this server block needs a line of its own")
		default:
			err = r.addBlock(s, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addBlock(block *Statement, file string) error {
	if strings.HasSuffix(block.Words[len(block.Words)-1], ",") {
		return block.At.Errorf("another key has to follow the last comma")
	}
	for i, key := range block.Words {
		block.Words[i] = strings.TrimSuffix(key, ",")
	}
	block.braced = true
	return r.write(block, file, 0)
}

func (r *reader) write(s *Statement, file string, depth int) error {
	writeLine := func(text string) {
		text = strings.Repeat("    ", min(depth, 4)) + text
		r.lines, r.origins = appendLines(r.lines, r.origins, text, s.At)
		r.size += len(text)
	}
	if !s.braced {
		writeLine(joinWords(s.Words))
		return nil
	}
	writeLine(joinWords(s.Words) + " {")
	err := r.add(s.Body, file, depth+1)
	writeLine("}")
	return err
}

var variable = regexp.MustCompile(`\{\$([^}]+)\}|\{%(.+?)%\}`)

func hasVariable(word string) bool { return variable.MatchString(word) }

// substitute returns a copy of a statement, with the values of its variables.
func (r *reader) substitute(written *Statement) (*Statement, error) {
	s := *written
	s.Words = slices.Clone(s.Words)
	for i, word := range s.Words {
		if r.pod.LookupEnv == nil || !hasVariable(word) {
			continue
		}
		s.Words[i] = variable.ReplaceAllStringFunc(word, func(reference string) string {
			names := variable.FindStringSubmatch(reference)
			if value, known := r.pod.LookupEnv(names[1] + names[2]); known {
				return value
			}
			return reference
		})
		readBack := lex(joinWords(s.Words[i:i+1]) + "\n")
		if len(readBack) != 1 || readBack[0].text != s.Words[i] || s.Words[i] == "{" || s.Words[i] == "}" {
			return nil, s.At.Errorf("%s gives a word that cannot be written in a Corefile", word)
		}
	}
	return &s, nil
}

func (r *reader) define(s *Statement, file string) error {
	name := strings.Trim(s.Name(), "()")
	if _, defined := r.snippets[name]; defined {
		return s.At.Errorf("the snippet %q is defined twice", name)
	}
	r.snippets[name] = snippet{s.Body, file}
	return nil
}

func (r *reader) addImport(s *Statement, file string, depth int) error {
	r.imports++
	switch {
	case len(s.Words) != 2 || s.braced:
		return s.At.Errorf("import wants one file, pattern or snippet")
	case r.imports > maxImports:
		return s.At.Errorf("there are more than %d imports; does one import itself?", maxImports)
	}
	name := s.Words[1]
	if snippet, ok := r.snippets[name]; ok {
		r.snippetUses++
		return r.add(snippet.body, snippet.file, depth)
	}
	pattern := path.Clean(name)
	if !path.IsAbs(pattern) {
		pattern = path.Join(path.Dir(file), pattern)
	}
	if strings.Count(pattern, "*") > 1 {
		return s.At.Errorf("the pattern of an import may have only one *, got %q", name)
	}
	var matches []string
	if r.pod.Files != nil {
		matches, _ = fs.Glob(r.pod.Files, pattern[1:]) // A malformed pattern matches nothing.
	}
	switch {
	case len(matches) > 0 || hasVariable(pattern):
	case strings.ContainsAny(pattern, "*?["):
		r.Unmatched = append(r.Unmatched, name)
	default:
		r.MissingImport = cmp.Or(r.MissingImport, s.At.Errorf("there is no file or snippet %q to import", name))
	}
	for _, match := range matches {
		if err := r.importFile("/"+match, s.At, depth); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) importFile(file string, at config.Position, depth int) error {
	text, err := fs.ReadFile(r.pod.Files, file[1:])
	if err != nil {
		return at.Errorf("%w", err)
	}
	r.Imported[file] = true
	r.size += len(text)
	first, snippetUses := len(r.lines), r.snippetUses
	if err := r.addFile(file, string(text), depth); err != nil {
		return err
	}
	// A file that uses a snippet cannot be imported without the rest.
	if len(r.lines) > first && r.snippetUses == snippetUses {
		r.inlined = append(r.inlined, inlined{file, strings.Join(r.lines[first:], "\n")})
	}
	return nil
}
