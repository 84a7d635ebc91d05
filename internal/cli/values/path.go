package values

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

// followPath returns the one place that --path names. If several documents have it, --vcluster chooses.
func followPath(tops []location, options Options) (location, error) {
	var found []location
	for _, top := range tops {
		if l, ok := top.follow(options.Path, len(tops) == 1); ok {
			found = append(found, l)
		}
	}
	found = prefer(found, func(l location) bool { return hasSettings(l.node) || l.release != nil && l.release.ofVCluster })
	if options.hasVCluster() {
		found = prefer(found, func(l location) bool { return l.release != nil && l.release.name == options.VCluster.Name })
		found = prefer(found, func(l location) bool { return l.release != nil && l.release.namespace == options.VCluster.Namespace })
	}
	switch {
	case len(found) == 0:
		return location{}, fmt.Errorf("--path %s leads to no key of the file; correct it, or add that key with the value {}", options.Path)
	case len(found) > 1 && !options.hasVCluster():
		return location{}, fmt.Errorf("--path fits %s; choose with --vcluster, or give each a file of its own", list(found))
	case len(found) > 1:
		return location{}, fmt.Errorf("--path fits %s, and not just one of them is the release %s; give each a file of its own",
			list(found), options.VCluster)
	}

	l := found[0]
	inner := inValues(l, false)
	switch {
	case isManifest(l.node):
		return location{}, fmt.Errorf("--path %s leads to a Kubernetes manifest (line %d), not to the values in it", options.Path, l.line)
	case hasSettings(l.node):
	case len(inner) > 0:
		return location{}, fmt.Errorf("--path %s has none of vCluster's settings, and they seem to be at %s; give --path %s",
			options.Path, inner[0], inner[0].path())
	case len(l.keys) > 0 && !hasOnlyChartKeys(l) && !isLegacy(l.node):
		return location{}, fmt.Errorf("--path %s leads to keys that are not vCluster's (line %d)", options.Path, l.line)
	}
	return l, nil
}

// prefer keeps the locations that fit, unless none does.
func prefer(locations []location, fits func(location) bool) []location {
	if !slices.ContainsFunc(locations, fits) {
		return locations
	}
	return slices.DeleteFunc(locations, func(l location) bool { return !fits(l) })
}

// follow goes down a path from the top of a document. The path has to exist, unless it is where a
// release's values belong or, if mayCreate, the document is empty.
func (l location) follow(path string, mayCreate bool) (location, bool) {
	end, exists := l.descend(strings.FieldsFunc(path, func(c rune) bool { return c == '.' || c == '[' || c == ']' }))
	ok := exists || mayCreate && len(l.children()) == 0
	releases := releasesIn(l)
	if groupAndKind(l.node) == "argoproj.io/ApplicationSet" && end.isWithin([]string{"spec", "template"}) {
		releases = templateReleases(l)
	}
	for _, values := range releases {
		if end.isWithin(values.keys) {
			end.release = values.release
			return end, ok || len(end.keys) == len(values.keys)
		}
		if ok && len(end.keys) > 0 {
			end.release = &release{kind: values.release.kind, name: values.release.name, namespace: values.release.namespace, unread: true}
		}
	}
	return end, ok
}

// descend takes several words for one key where the file has such a key, as "values.yaml" is.
func (l location) descend(words []string) (_ location, exists bool) {
	if len(words) == 0 {
		return l, true
	}
	for n := 1; n <= len(words); n++ {
		if key := strings.Join(words[:n], "."); yamledit.Lookup(l.node, key) != nil {
			return l.beneath(key).descend(words[n:])
		}
	}
	return l.beneath(words...), false
}

func (l location) isWithin(keys []string) bool {
	return len(l.keys) >= len(keys) && slices.Equal(l.keys[:len(keys)], keys)
}
