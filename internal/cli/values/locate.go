package values

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

// parentKey holds vCluster's values in those of a chart that depends on it.
const parentKey = "vcluster"

// location is a place in a file that vCluster's values are at, or may be at.
type location struct {
	doc  *yamledit.Document
	keys []string
	// node is what stands there, or nil. YAML that is written as text is parsed.
	node *yaml.Node
	line int
	// release is the manifest that installs the chart with these values, if one does.
	release *release
}

func (l location) path() string {
	if len(l.keys) == 0 {
		return "."
	}
	return strings.Join(l.keys, ".")
}

func (l location) String() string {
	switch {
	case l.release != nil:
		return fmt.Sprintf("%s of the %s (line %d)", l.path(), l.release, l.line)
	case len(l.keys) == 0:
		return fmt.Sprintf("the top (line %d)", l.line)
	}
	return fmt.Sprintf("%s (line %d)", l.path(), l.line)
}

func (l location) errorf(format string, args ...any) error {
	return l.doc.Errorf(&yaml.Node{Line: l.line}, format, args...)
}

func (l location) beneath(keys ...string) location {
	for _, key := range keys {
		l = l.enter(key, yamledit.Lookup(l.node, key))
	}
	return l
}

func (l location) enter(key string, node *yaml.Node) location {
	l.keys, l.node = append(slices.Clip(l.keys), key), node
	if node == nil {
		return l
	}
	l.line = node.Line
	// Argo CD's values, and those in a ConfigMap for Flux. If they are not YAML, Beneath says so later.
	if node.ShortTag() == "!!str" && (key == "values" || strings.HasSuffix(key, ".yaml") || strings.HasSuffix(key, ".yml")) {
		if inner := yamledit.Embedded(node); inner != nil {
			l.node = inner
		}
	}
	return l
}

func (l location) children() (keys []string) {
	switch {
	case l.node == nil:
	case l.node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(l.node.Content, 2) {
			keys = append(keys, pair[0].Value)
		}
	case l.node.Kind == yaml.SequenceNode:
		for i := range l.node.Content {
			keys = append(keys, strconv.Itoa(i))
		}
	}
	return keys
}

// locate returns the mapping that vCluster's chart gets as its values. It guesses nothing, because
// Helm says nothing of keys in the wrong place.
func locate(file File, options Options, result *Result) (*yamledit.Document, error) {
	docs, err := yamledit.ParseAll(file.Name, file.Data)
	if err != nil {
		return nil, err
	}
	var tops []location
	for _, doc := range docs {
		node, err := doc.Get("")
		if err != nil {
			return nil, err
		}
		// Beside other documents, a list may be a JSON patch.
		if node.Kind == yaml.MappingNode {
			tops = append(tops, location{doc: doc, node: node, line: node.Line})
		} else if len(tops) == 0 && doc == docs[len(docs)-1] {
			return nil, doc.Errorf(node, "wants keys and values at the top level")
		}
	}
	var found location
	if options.Path == "" {
		found, err = findValues(tops)
	} else {
		found, err = followPath(tops, options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	if found.release != nil {
		if err := found.release.check(found, options, result); err != nil {
			return nil, err
		}
	}
	if key := firstOf(found.node, legacyKeys); key != "" {
		kind := "key"
		if !strings.Contains(key, ".") {
			kind = "top-level key"
		}
		return nil, found.doc.Errorf(lookup(found.node, key),
			"%s is a %s of vCluster 0.19 and older; run `vcluster convert config` on the file first", key, kind)
	}
	for _, key := range found.children() {
		if !isChartKey(key) {
			result.warnf("%q is no key of vCluster's chart, which refuses those it does not know; "+
				"if these are a parent chart's values, give --path", key)
			break
		}
	}
	if len(found.keys) > 0 {
		result.notef("vCluster's values are at %s", found)
	}
	return found.doc.Beneath(found.keys...)
}

func findValues(tops []location) (location, error) {
	var found []location
	var manifests int
	for _, top := range tops {
		if !isManifest(top.node) {
			found = append(found, inValues(top, true)...)
			continue
		}
		manifests++
		releases := releasesIn(top)
		for _, values := range releases {
			found = append(found, inValues(values, values.release.ofVCluster)...)
		}
		if len(releases) == 0 {
			found = append(found, settingsBeneath(top)...)
		}
	}
	switch {
	case len(found) > 1:
		return location{}, fmt.Errorf("vCluster's values could be at %s; choose with --path, such as --path %s",
			list(found), found[len(found)-1].path())
	case len(found) == 1 && found[0].isConventional():
		return found[0], nil
	case len(found) == 1:
		return location{}, fmt.Errorf("vCluster's settings seem to be at %s; if they are, give --path %s", found[0], found[0].path())
	case manifests > 0:
		return location{}, fmt.Errorf("line %d: no Kubernetes manifest here is a Flux HelmRelease or an Argo CD Application "+
			"of the chart vcluster; give --path KEY.KEY if one holds its values", tops[0].line)
	default:
		return location{}, fmt.Errorf("line %d: the keys here are not vCluster's; say with --path KEY.KEY where its values are, "+
			"or with --path . that they go at the top; for vCluster 0.19 or older, run `vcluster convert config` first", tops[0].line)
	}
}

// isConventional reports whether Helm is known to give what stands here to vCluster's chart.
func (l location) isConventional() bool {
	keys := l.keys
	if l.release != nil {
		keys = keys[l.release.depth:]
	}
	return len(keys) == 0 || slices.Equal(keys, []string{parentKey})
}

// inValues returns the places for vCluster's values among those of some chart. If expected, that
// chart is taken for vCluster's as long as nothing speaks against it.
func inValues(values location, expected bool) []location {
	found := settingsBeneath(values)
	parent := values.beneath(parentKey)
	isMapping := parent.node != nil && (parent.node.Kind == yaml.MappingNode || yamledit.IsNull(parent.node))
	isParent := isLegacy(parent.node) || isMapping && hasOnlyChartKeys(parent)
	switch {
	case isParent && !hasSettings(parent.node):
		return append(found, parent)
	case len(found) == 0 && expected && (hasOnlyChartKeys(values) || isLegacy(values.node)):
		return []location{values}
	}
	return found
}

// settingsBeneath returns each mapping at or beneath a location that has settings of vCluster's.
func settingsBeneath(l location) []location {
	var found []location
	here := hasSettings(l.node)
	if here {
		found = append(found, l)
	}
	// Values that nest this deep are nobody's, and the paths to them would cost too much.
	if len(l.keys) > 20 {
		return found
	}
	for i, key := range l.children() {
		// Looking each key up would take quadratic time.
		child := l.node.Content[i]
		if l.node.Kind == yaml.MappingNode {
			child = l.node.Content[2*i+1]
		}
		if !here || !isChartKey(key) {
			found = append(found, settingsBeneath(l.enter(key, child))...)
		}
	}
	return found
}

func list(locations []location) string {
	const shown = 4
	var names []string
	for _, l := range locations[:min(shown, len(locations))] {
		names = append(names, l.String())
	}
	if more := len(locations) - shown; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return strings.Join(names, " or ")
}
