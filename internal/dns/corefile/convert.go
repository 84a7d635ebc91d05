package corefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// Stock is the directive of CoreDNS's own plugin, which ours replaces.
const Stock = "kubernetes"

var errNoStock = errors.New("no server block has the kubernetes plugin, so there is no place for vclusterdns")

// Plugins lists the directives that our CoreDNS image knows. A test holds it against the binary.
func Plugins() []string {
	return strings.Fields(`acl any auto autopath bind bufsize cache cancel chaos debug dns64 dnssec dnstap erratic errors file
		forward grpc grpc_server header health hosts https https3 k8s_external kubernetes loadbalance local
		log loop metadata minimal multisocket nsid on pprof prometheus proxyproto quic ready reload rewrite
		root secondary shed sign siit template timeouts tls transfer tsig udpbatch vclusterdns view whoami`)
}

// Conversion is what the user should know about a converted Corefile.
type Conversion struct {
	// NeedsStock names the options and plugins for which kubernetes stays, beneath an overlay.
	NeedsStock string
	// Warnings are each the rest of a sentence whose subject is the Corefile.
	Warnings []string
}

type converter struct {
	*File
	inside               string
	ownBuild             bool
	needsStock, warnings []string
	// The plugins that depend on kubernetes, in snippets and in the blocks that import something.
	inSnippets, inImporters []string
}

// Convert makes each server block that has the kubernetes plugin run ours, with the option inside.
func (f *File) Convert(inside string) (Conversion, error) {
	c := &converter{File: f, inside: inside, ownBuild: f.Has(config.Name)}
	if !f.Has(Stock) && !c.ownBuild {
		return Conversion{}, errNoStock
	}
	for _, block := range f.Blocks {
		if isSnippet(block) {
			c.inSnippets = distinct(append(c.inSnippets, stockDependents(block)...))
		} else if block.Find("import") != nil {
			c.inImporters = distinct(append(c.inImporters, stockDependents(block)...))
		}
	}
	if !f.Has("health") {
		c.warnings = append(c.warnings, "has no health plugin, so it gets no lameduck; the pod's liveness probe needs one too")
	}
	err := f.Apply(c.checkPlugins, c.replaceStock, c.addInside, c.addLameduck)
	return Conversion{NeedsStock: strings.Join(distinct(c.needsStock), " and "), Warnings: c.warnings}, err
}

func (c *converter) checkPlugins(block *Statement) error {
	for _, plugin := range block.Body {
		switch {
		case plugin.Name() == "import" || slices.Contains(Plugins(), plugin.Name()):
		case c.ownBuild:
			warning := fmt.Sprintf("uses the plugin %q, which only a CoreDNS build of your own can have", plugin.Name())
			c.warnings = append(c.warnings, warning)
		default:
			return plugin.At.Errorf("the vclusterdns image has no plugin %q and would not start; "+
				"remove it or, for a CoreDNS build of your own, add the vclusterdns block by hand first", plugin.Name())
		}
	}
	return nil
}

// replaceStock turns a server block's kubernetes plugin into ours or, if that would lose something,
// puts ours before it as an overlay.
func (c *converter) replaceStock(block *Statement) error {
	stock := block.Find(Stock)
	if stock == nil || block.Find(config.Name) != nil {
		return nil
	}
	head := slices.Concat([]string{config.Name}, stock.Args())
	overlay := []string{joinWords(head) + " {", "\t" + c.inside}
	needsStock := c.pluginsThatNeedStock(block)
	for _, option := range stock.Body {
		written := strings.Join(option.Words, " ")
		switch name := option.Name(); {
		case name == "namespaces", name == "labels", name == "namespace_labels":
			return option.At.Errorf("the kubernetes option %q hides Services, and vclusterdns would still answer for them "+
				"through aliases and translated names; remove it", name)
		case name == "import":
			return option.At.Errorf("cannot tell which options of kubernetes this import brings; write them out")
		case name == "endpoint", name == "tls":
			return option.At.Errorf("vclusterdns cannot reach an API server by the kubernetes option %q; use kubeconfig", name)
		case name == "kubeconfig", name == "ttl", name == "fallthrough", name == "startup_timeout":
			overlay = append(overlay, "\t"+joinWords(option.Words))
		case name != "pods", written == "pods verified": // beside an overlay, kubernetes answers pod names
			needsStock = append(needsStock, "the kubernetes option `"+written+"`")
		}
	}
	if len(needsStock) > 0 {
		c.InsertBefore(stock, append(overlay, "}")...)
		c.needsStock = append(c.needsStock, needsStock...)
		return nil
	}
	c.Reword(stock, head...)
	if len(stock.Body) > 0 {
		c.InsertBefore(stock.Body[0], c.inside)
	}
	return nil
}

// addInside completes a plugin that had no options for inside to go before.
func (c *converter) addInside(block *Statement) error {
	if plugin := block.Find(config.Name); plugin != nil && len(plugin.Body) == 0 {
		c.Append(plugin, c.inside)
	}
	return nil
}

// pluginsThatNeedStock includes those that may come to stand in the block through a snippet.
func (c *converter) pluginsThatNeedStock(block *Statement) []string {
	plugins := stockDependents(block)
	if isSnippet(block) || block.Find("import") != nil {
		plugins = append(plugins, c.inSnippets...)
	}
	if isSnippet(block) {
		plugins = append(plugins, c.inImporters...)
	}
	return distinct(plugins)
}

func stockDependents(block *Statement) []string {
	var plugins []string
	for _, plugin := range block.Body {
		switch name := plugin.Name(); {
		case name == "k8s_external", name == "transfer", name == "metadata":
			plugins = append(plugins, "the plugin `"+name+"`")
		case name == "autopath" && slices.Contains(plugin.Args(), "@"+Stock):
			plugins = append(plugins, "`autopath @kubernetes`")
		}
	}
	return plugins
}

func isSnippet(block *Statement) bool { return strings.HasPrefix(block.Name(), "(") }

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// addLameduck covers the time that a stopping pod takes to leave the kube-dns Service.
func (f *File) addLameduck(block *Statement) error {
	if health := block.Find("health"); health != nil && health.Find("lameduck") == nil {
		f.Append(health, "lameduck 5s")
	}
	return nil
}
