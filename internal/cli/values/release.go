package values

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

const chartName = "vcluster"

// release is a Helm release that a Flux HelmRelease or an Argo CD Application describes.
type release struct {
	kind, name, namespace string
	// ofVCluster is set if the chart has vCluster's name.
	ofVCluster bool
	// depth is the number of keys that lead to its values.
	depth int
	// unread is set if the place in question is one that the release takes no values from.
	unread bool
	// overrides name single values that win over the inline ones, and otherValues is a key that brings more from elsewhere.
	overrides   []*yaml.Node
	otherValues string
}

func (r *release) String() string {
	return r.kind + " for " + strings.TrimPrefix(r.namespace+"/"+r.name, "/")
}

func text(node *yaml.Node, path string) string {
	if node = yamledit.Lookup(node, strings.Split(path, ".")...); node != nil && node.ShortTag() != "!!null" {
		return node.Value
	}
	return ""
}

func items(node *yaml.Node, key string) []*yaml.Node {
	if node = yamledit.Lookup(node, key); node != nil && node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return nil
}

func isManifest(node *yaml.Node) bool { return yamledit.Lookup(node, "apiVersion") != nil }

// releasesIn returns the places of a manifest that hold a chart's values, or would.
func releasesIn(top location) []location {
	switch group, _, _ := strings.Cut(text(top.node, "apiVersion"), "/"); group + "/" + text(top.node, "kind") {
	case "helm.toolkit.fluxcd.io/HelmRelease":
		return []location{fluxValues(top)}
	case "argoproj.io/Application":
		// Argo CD ignores source if there are sources.
		sources := top.beneath("spec", "sources")
		if len(sources.children()) == 0 {
			return argoValues(top, top.beneath("spec", "source"))
		}
		var all []location
		for _, key := range sources.children() {
			all = append(all, argoValues(top, sources.beneath(key))...)
		}
		return all
	}
	return nil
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
		asText.release.unread = true // Argo CD wants text there
		return []location{asText}
	case object.node == nil || object.node.ShortTag() == "!!null":
		return []location{asText}
	}
	asText.release.unread = true // the object wins
	return []location{asText, object}
}

func (l location) of(r release) location {
	r.depth = len(l.keys)
	l.release = &r
	return l
}

// check refuses a place whose keys would not reach the chart, and warns of what it cannot see.
func (r *release) check(l location, options Options, result *Result) error {
	if r.unread {
		return l.doc.Errorf(&yaml.Node{Line: l.line}, "the %s takes no values from %s; leave out --path, or correct it", r, l.path())
	}
	prefix := strings.Join(append(slices.Clone(l.keys[r.depth:]), ""), ".")
	if options.Image == "" {
		return nil
	}
	for _, override := range r.overrides {
		for _, key := range dnsKeys() {
			if name, key := strings.Split(override.Value, "[")[0]+".", prefix+key+"."; strings.HasPrefix(name, key) || strings.HasPrefix(key, name) {
				return l.doc.Errorf(override, "%s is set here, where it wins over %s; move it there", override.Value, l.path())
			}
		}
	}
	if r.otherValues != "" {
		result.warnf("the %s also has %s, which is not read; if that sets a DNS setting such as %s, repeat it at %s", r, r.otherValues, keyClusterDomain, l.path())
	}
	if vc := options.VCluster; r.name != vc.Name || r.namespace != "" && r.namespace != vc.Namespace {
		result.warnf("--vcluster is %s, but this is the %s; host names work only if --vcluster is the Helm release's namespace and name", vc, r)
	}
	return nil
}
