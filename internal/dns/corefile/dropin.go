package corefile

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

const (
	// DropInImage is the name of the image that runs `coredns -drop-in`.
	DropInImage = "vcluster-coredns"
	// DropInLog follows the level in every line that the drop-in logs. It logs one at every start,
	// which gives it away under any image name.
	DropInLog = "drop-in:"
)

// IsDropInImage reports whether an image reference has the drop-in's name, in any registry.
func IsDropInImage(image string) bool {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name == DropInImage
}

// Outcome is what the drop-in makes of a Corefile.
type Outcome int

const (
	// Unchanged means that the Corefile has vclusterdns already, and runs as it is.
	Unchanged Outcome = iota
	// Replaced means that vclusterdns runs in place of kubernetes.
	Replaced
	// Overlay means that vclusterdns runs before kubernetes, in at least one server block.
	Overlay
	// Refused means that the Corefile cannot be converted, and runs as it is.
	Refused
)

// Adapted is a Corefile as the drop-in runs it.
type Adapted struct {
	Outcome Outcome
	Text    string
	// Reason says why, for Overlay and Refused.
	Reason string
	// Excerpt shows the directives that the drop-in edits. The others may hold secrets.
	Excerpt string
}

// DropIn returns what the drop-in runs for a Corefile. Unlike Load it opens no import and reads no
// environment variable, so it is safe on a Corefile from a cluster.
func DropIn(text string) Adapted {
	unchecked := func(*config.Options) error { return nil }
	adapted, err := adapt(text, unchecked)
	if err == nil {
		return adapted
	}
	// The drop-in itself does not mind how a Corefile is laid out.
	refused := Adapted{Outcome: Refused, Text: text, Reason: err.Error()}
	alone := fileImport.ReplaceAllString(text, "")
	if !isSelfContained(alone) {
		return refused
	}
	flat, err := flatten("", alone)
	if err != nil {
		return refused
	}
	adapted, err = adapt(flat.text, unchecked)
	if err != nil {
		return refused
	}
	return adapted
}

var fileImport = regexp.MustCompile(`(?m)^[ \t]*import[ \t]+\S*[/*]\S*[ \t\r]*$`)

// isSelfContained reports whether CoreDNS's parser would read nothing but the text.
func isSelfContained(text string) bool {
	for lexer := caddyfile.NewDispenser("", strings.NewReader(text)); lexer.Next(); {
		if word := lexer.Val(); word == "import" || strings.Contains(word, "{$") || strings.Contains(word, "{%") {
			return false
		}
	}
	return true
}

// adapt converts a Corefile, and checks the options of each vclusterdns block that it made.
func adapt(text string, check func(*config.Options) error) (Adapted, error) {
	f, err := Parse(text)
	if err != nil {
		return Adapted{}, err
	}
	if f.Has(config.Name) {
		return Adapted{Outcome: Unchanged, Text: text}, nil
	}
	conversion, err := f.convertForDropIn()
	if err != nil {
		return Adapted{}, err
	}
	adapted := Adapted{Outcome: Replaced, Text: f.String(), Reason: conversion.NeedsStock}
	if adapted.Reason != "" {
		adapted.Outcome = Overlay
	}
	var excerpt []string
	for _, block := range f.Blocks {
		plugin := block.Find(config.Name)
		if plugin == nil {
			continue
		}
		// The plugin is stricter than kubernetes, which takes `ttl 5 6`, or an option twice.
		options, err := f.Options("", block, plugin)
		if err != nil {
			// Its position is in text that the user never sees.
			if problem := errors.Unwrap(err); problem != nil {
				err = problem
			}
			return Adapted{}, errors.New("vclusterdns cannot take over the kubernetes block: " + err.Error())
		}
		if err := check(options); err != nil {
			return Adapted{}, err
		}
		excerpt = append(excerpt, strings.Join(block.Words, " ")+" {")
		for _, directive := range block.Body {
			if slices.Contains([]string{config.Name, Stock, "health", udpBatch}, directive.Name()) {
				excerpt = append(excerpt, f.lines[directive.Line-1:directive.End]...)
			}
		}
		excerpt = append(excerpt, f.step()+"# and the other plugins, as they were", "}")
	}
	adapted.Excerpt = strings.Join(excerpt, "\n")
	return adapted, nil
}

const udpBatch = "udpbatch"

func (f *File) convertForDropIn() (Conversion, error) {
	conversion, err := f.Convert("inside")
	if err != nil {
		return conversion, err
	}
	return conversion, f.Apply(f.addUDPBatch, f.shortenNodesRule)
}

func (f *File) addUDPBatch(block *Statement) error {
	if block.Find(config.Name) != nil && block.Find(udpBatch) == nil {
		f.Append(block, udpBatch)
	}
	return nil
}

// shortenNodesRule takes the leading .* off vCluster's own rewrite rule, which every question passes.
// The pattern is not anchored, so it matches the same names, and Go can then look for a fixed prefix.
func (f *File) shortenNodesRule(block *Statement) error {
	const pattern, target = `\.nodes\.vcluster\.com`, "kubernetes.default.svc.cluster.local"
	rule := block.Find("rewrite", "name", "regex", ".*"+pattern, target)
	// A rule that is awkward to edit stays as it is: speed is no reason to refuse a Corefile.
	if rule != nil && len(rule.Words) == 5 && !rule.braced && !rule.sharesLine {
		f.Reword(rule, "rewrite", "name", "regex", pattern, target)
	}
	return nil
}
