package values

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

const chartName = "vcluster"

// release is a Helm release that a Flux HelmRelease, or an Argo CD Application or ApplicationSet, describes.
type release struct {
	kind, name, namespace string
	// ofVCluster is set if the chart has vCluster's name.
	ofVCluster bool
	// version is the chart's, as the manifest gives it, or nil.
	version *yaml.Node
	// isTemplate is set if the manifest stands for many releases, with different names or namespaces.
	isTemplate bool
	// depth is the number of keys that lead to its values.
	depth int
	// unread is set if the place in question is one that the release takes no values from.
	unread bool
	// overrides name single values that win over the inline ones.
	overrides []*yaml.Node
	// otherValues is a key that brings more values from elsewhere.
	otherValues string
}

func (r *release) String() string {
	return r.kind + " for " + strings.TrimPrefix(r.namespace+"/"+r.name, "/")
}

// text returns the value at a path such as "metadata.name", or nothing.
func text(node *yaml.Node, path string) string {
	node = lookup(node, path)
	if yamledit.IsNull(node) {
		return ""
	}
	return node.Value
}

func items(node *yaml.Node, key string) []*yaml.Node {
	node = yamledit.Lookup(node, key)
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

func isManifest(node *yaml.Node) bool { return yamledit.Lookup(node, "apiVersion") != nil }

func groupAndKind(manifest *yaml.Node) string {
	group, _, _ := strings.Cut(text(manifest, "apiVersion"), "/")
	return group + "/" + text(manifest, "kind")
}

// releasesIn returns the places of a manifest that hold a chart's values, or would.
func releasesIn(top location) []location {
	switch groupAndKind(top.node) {
	case "helm.toolkit.fluxcd.io/HelmRelease":
		return []location{fluxValues(top)}
	case "argoproj.io/Application":
		return applicationValues(top)
	}
	return nil
}

// templateReleases is releasesIn for an ApplicationSet. Its generators may hold values too, so only
// --path leads into one.
func templateReleases(set location) []location {
	places := applicationValues(set.beneath("spec", "template"))
	for _, values := range places {
		r := values.release
		r.kind = "ApplicationSet"
		r.isTemplate = r.namespace == "" || strings.Contains(r.namespace+r.name, "{{") || text(set.node, "spec.templatePatch") != ""
	}
	return places
}

func applicationValues(application location) []location {
	// Argo CD ignores source if there are sources.
	sources := application.beneath("spec", "sources")
	if len(sources.children()) == 0 {
		return argoValues(application, application.beneath("spec", "source"))
	}
	var all []location
	for _, key := range sources.children() {
		all = append(all, argoValues(application, sources.beneath(key))...)
	}
	return all
}

func fluxValues(top location) location {
	spec, name := top.beneath("spec").node, text(top.node, "metadata.name")
	namespace := text(spec, "targetNamespace")
	if namespace != "" {
		name = namespace + "-" + name
	}
	r := release{
		kind:       "HelmRelease",
		name:       cmp.Or(text(spec, "releaseName"), name),
		namespace:  cmp.Or(namespace, text(top.node, "metadata.namespace")),
		ofVCluster: path.Base(cmp.Or(text(spec, "chart.spec.chart"), text(spec, "chartRef.name"))) == chartName,
		version:    yamledit.Lookup(spec, "chart", "spec", "version"),
	}
	for _, reference := range items(spec, "valuesFrom") {
		if target := yamledit.Lookup(reference, "targetPath"); target != nil {
			r.overrides = append(r.overrides, target)
		} else {
			r.otherValues = "valuesFrom"
		}
	}
	return top.beneath("spec", "values").of(r)
}

func argoValues(top, source location) []location {
	helm := source.beneath("helm")
	chart := text(source.node, "chart")
	if chart == "" && helm.node == nil {
		return nil
	}
	r := release{
		kind:       "Application",
		name:       cmp.Or(text(helm.node, "releaseName"), text(top.node, "metadata.name")),
		namespace:  text(top.node, "spec.destination.namespace"),
		ofVCluster: path.Base(cmp.Or(chart, text(source.node, "path"))) == chartName,
	}
	// For a chart in Git, the revision is the repository's and says nothing of the chart.
	if chart != "" {
		r.version = yamledit.Lookup(source.node, "targetRevision")
	}
	for _, parameter := range slices.Concat(items(helm.node, "parameters"), items(helm.node, "fileParameters")) {
		if name := yamledit.Lookup(parameter, "name"); name != nil {
			r.overrides = append(r.overrides, name)
		}
	}
	if len(items(helm.node, "valueFiles")) > 0 {
		r.otherValues = "valueFiles"
	}
	object, asText := helm.beneath("valuesObject").of(r), helm.beneath("values").of(r)
	switch {
	case strings.TrimSpace(text(helm.node, "values")) == "" && len(asText.children()) == 0:
		return []location{object}
	case text(helm.node, "values") == "":
		asText.release.unread = true // Argo CD takes only text there.
		return []location{asText}
	case yamledit.IsNull(object.node):
		return []location{asText}
	}
	asText.release.unread = true // Argo CD ignores the text if there is an object.
	return []location{asText, object}
}

func (l location) of(r release) location {
	r.depth = len(l.keys)
	l.release = &r
	return l
}

// legacyVersion matches a version or a range, such as 0.19.x, that allows no chart from v0.20 on.
var legacyVersion = regexp.MustCompile(`^[~^=]?v?0\.1?\d\.[^|]*$`)

// check refuses a place whose keys would not reach the chart, and warns of what it cannot see.
func (r *release) check(l location, options Options, result *Result) error {
	switch {
	case r.unread:
		return l.errorf("the %s takes no values from %s; leave out --path, or correct it", r, l.path())
	case r.ofVCluster && len(l.keys) == r.depth && r.version != nil && legacyVersion.MatchString(r.version.Value):
		return l.doc.Errorf(r.version, "the chart %s ignores the keys of vCluster 0.20 and later; "+
			"upgrade it, and run `vcluster convert config` on its values first", r.version.Value)
	case options.Image == "":
		return nil
	case r.isTemplate && options.hasVCluster():
		return l.errorf("every vCluster of this ApplicationSet would get `inside %s`; leave out --vcluster, "+
			"and each one's plugin learns its own name", options.VCluster)
	}
	for _, override := range r.overrides {
		name, _, _ := strings.Cut(override.Value, "[")
		for _, key := range dnsKeys() {
			fullKey := strings.Join(slices.Concat(l.keys[r.depth:], []string{key}), ".")
			if strings.HasPrefix(name+".", fullKey+".") || strings.HasPrefix(fullKey+".", name+".") {
				return l.doc.Errorf(override, "%s is set here, where it wins over %s; move it there", override.Value, l.path())
			}
		}
	}
	if r.otherValues != "" {
		result.warnf("the %s also has %s, which is not read; if that sets a DNS setting such as %s, repeat it at %s",
			r, r.otherValues, keyClusterDomain, l.path())
	}
	vc := options.VCluster
	if options.hasVCluster() && (r.name != vc.Name || r.namespace != "" && r.namespace != vc.Namespace) {
		result.warnf("--vcluster is %s, but this is the %s; translated names work only if --vcluster is the Helm release's "+
			"namespace and name, or is left out", vc, r)
	}
	return nil
}
