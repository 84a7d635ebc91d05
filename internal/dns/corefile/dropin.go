package corefile

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

const (
	// DropInImage is the name of the image that runs `coredns -drop-in`.
	DropInImage = "vcluster-coredns"
	// DropInLog follows the level in every line that the drop-in logs. It logs one at every start,
	// which gives it away under any image name.
	DropInLog = "drop-in:"

	// maxConcurrent bounds the questions that wait for a dead upstream. Each holds a goroutine and a socket.
	maxConcurrent = "max_concurrent 2500"
	udpBatch      = "udpbatch"
)

// IsDropInImage reports whether an image reference has the drop-in's name, in any registry.
func IsDropInImage(image string) bool {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name == DropInImage
}

// DropIn is what the drop-in image knows besides its Corefile.
type DropIn struct {
	// Options is the text of its pod's OptionsAnnotation.
	Options string
	// Check, if set, may refuse the options of a vclusterdns block that was made.
	Check func(*config.Options) error
}

// Adapted is a Corefile as the drop-in runs it.
type Adapted struct {
	*Startup
	// Text is empty if the Corefile runs as it was written.
	Text string
	// Made are the blocks that were given our plugin.
	Made []ServerBlock
	// Notes say what was done. Refusals say why a block has no vclusterdns, and Mistakes why a line of
	// DropIn.Options is left out.
	Notes              []string
	Refusals, Mistakes []error
}

// Adapt converts each server block on its own. One that has vclusterdns is left alone.
func (d DropIn) Adapt(s *Startup) Adapted {
	a := Adapted{Startup: new(*s)}
	// CoreDNS will not start, and its own error should have the true file and line.
	if plugin := s.UnknownPlugin(); plugin != nil {
		a.Refusals = append(a.Refusals, plugin.At.Errorf("the vclusterdns image has no plugin %q", plugin.Name()))
		return a
	}
	if !slices.ContainsFunc(s.Blocks, ServerBlock.ServesCluster) {
		a.Refusals = append(a.Refusals, errNoStock)
	}
	a.Blocks = nil
	for _, block := range s.Blocks {
		if block.Options != nil {
			a.note("the server block %q has vclusterdns already, and runs as it is", block.keys())
		} else {
			block = d.adaptBlock(&a, block)
		}
		a.Blocks = append(a.Blocks, block)
	}
	if len(a.Made) == 0 && strings.TrimSpace(d.Options) != "" {
		a.Mistakes = append(a.Mistakes, errors.New(OptionsAnnotation+" has no effect, since the image has made no vclusterdns block"))
	}
	if a.flat() != s.flat() {
		a.Text = a.withImports()
	}
	return a
}

func (a *Adapted) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

func (d DropIn) adaptBlock(a *Adapted, block ServerBlock) ServerBlock {
	if guarded, err := block.edit(func(f *File) error { return f.Apply(f.addLameduck, f.limitForwards) }); err == nil {
		block = guarded
	}
	if block.Find(Stock) == nil {
		return block
	}
	var conversion Conversion
	made, err := block.edit(func(f *File) (err error) {
		conversion, err = f.Convert("inside")
		return errors.Join(err, f.Apply(f.addUDPBatch, f.shortenNodesRule))
	})
	if err == nil && d.Check != nil {
		err = d.Check(made.Options)
	}
	if err != nil {
		a.Refusals = append(a.Refusals, fmt.Errorf("the kubernetes plugin of %q runs as it is, without vclusterdns: %w", block.keys(), err))
		return block
	}
	made = d.addOptions(a, made)
	a.Made = append(a.Made, made)
	if conversion.NeedsStock == "" {
		a.note("vclusterdns runs in place of kubernetes:\n%s", made.excerpt())
	} else {
		a.note("vclusterdns runs as an overlay before kubernetes, which stays for %s:\n%s", conversion.NeedsStock, made.excerpt())
	}
	return made
}

// edit returns a changed copy of the block. Our plugin is stricter than kubernetes, which takes `ttl 5 6`,
// so this also fails if it does not take the result.
func (b ServerBlock) edit(change func(*File) error) (ServerBlock, error) {
	f, err := parseLines(b.file.lines, b.file.origins)
	if err != nil {
		return b, err
	}
	if err := change(f); err != nil {
		return b, err
	}
	return readBlock(f)
}

// excerpt shows the directives that the drop-in edits. The others may hold secrets.
func (b ServerBlock) excerpt() string {
	lines := []string{b.keys() + " {"}
	for _, directive := range b.Body {
		if slices.Contains([]string{config.Name, Stock, "health", "forward", udpBatch}, directive.Name()) {
			lines = append(lines, b.file.lines[directive.Line-1:directive.End]...)
		}
	}
	return strings.Join(append(lines, "    # and the other plugins, as they were", "}"), "\n")
}

func (s *Startup) flat() string {
	var text strings.Builder
	for _, block := range s.Blocks {
		text.WriteString("\n" + block.file.String())
	}
	return text.String() + "\n"
}

// withImports turns each file that was not edited back into an import, so that CoreDNS's errors keep
// naming it. Of the others, a note says where they now are.
func (a *Adapted) withImports() string {
	text := a.flat()
	var edited []inlined
	for _, file := range a.inlined {
		lines := "\n" + file.text + "\n"
		if strings.Contains(text, lines) && !strings.ContainsAny(file.path, "*?[{") {
			text = strings.Replace(text, lines, "\n"+joinWords([]string{"import", file.path})+"\n", 1)
		} else {
			edited = append(edited, file)
		}
	}
	for _, file := range edited {
		first, _, _ := strings.Cut(file.text, "\n")
		if above, _, found := strings.Cut(text, "\n"+first+"\n"); found {
			a.note("%s is edited too, and begins at line %d of the adapted Corefile", file.path, strings.Count(above, "\n")+1)
		}
	}
	return text[1:]
}

func (f *File) limitForwards(block *Statement) error {
	for _, directive := range block.Body {
		if directive.Name() == "forward" && directive.Find("max_concurrent") == nil {
			f.Append(directive, maxConcurrent)
		}
	}
	return nil
}

func (f *File) addUDPBatch(block *Statement) error {
	if block.Find(udpBatch) == nil {
		f.Append(block, udpBatch)
	}
	return nil
}

// shortenNodesRule takes the leading .* off vCluster's own rewrite rule, which every question passes.
// The pattern is not anchored, so it matches the same names, and Go can then look for a fixed prefix.
func (f *File) shortenNodesRule(block *Statement) error {
	const pattern, target = `\.nodes\.vcluster\.com`, "kubernetes.default.svc.cluster.local"
	if rule := block.Find("rewrite", "name", "regex", ".*"+pattern, target); rule != nil && len(rule.Words) == 5 && !rule.braced {
		f.Reword(rule, "rewrite", "name", "regex", pattern, target)
	}
	return nil
}
