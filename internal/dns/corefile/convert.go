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

// Plugins lists the directives that our CoreDNS image knows. A test holds it against the binary.
func Plugins() []string {
	return strings.Fields(`acl any auto autopath bind bufsize cache cancel chaos debug dns64 dnssec dnstap erratic
		errors file forward grpc header health hosts k8s_external kubernetes loadbalance local log loop metadata
		minimal multisocket nsid on pprof prometheus ready reload rewrite root secondary shed template timeouts
		tls transfer tsig vclusterdns view whoami`)
}

type converter struct {
	*File
	inside   string
	warnings []string
}

// Convert makes each server block that has the kubernetes plugin run ours, with the option inside.
// Each warning is the rest of a sentence whose subject is the Corefile.
func (f *File) Convert(inside string) (warnings []string, err error) {
	if !f.Has(Stock) && !f.Has(config.Name) {
		return nil, errors.New("no server block has the kubernetes plugin, so there is no place for vclusterdns; add one, or remove the key")
	}
	c := &converter{File: f, inside: inside}
	err = f.Apply(c.checkPlugins, c.replaceStock, c.addLameduck)
	return c.warnings, err
}

func (c *converter) checkPlugins(block *Statement) error {
	for _, plugin := range block.Body {
		switch {
		case plugin.Name() == "import" || slices.Contains(Plugins(), plugin.Name()):
		case c.Has(config.Name):
			c.warnings = append(c.warnings, fmt.Sprintf("uses the plugin %q, which only a CoreDNS build of your own can have", plugin.Name()))
		default:
			return fmt.Errorf("line %d: the vclusterdns image has no plugin %q and would not start; remove it or, for a CoreDNS build of your own, add the vclusterdns block by hand first",
				plugin.Line, plugin.Name())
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
	overlay := []string{strings.Join(head, " ") + " {", "\t" + c.inside}
	needsStock := pluginsThatNeedStock(block)
	for _, option := range stock.Body {
		written := strings.Join(option.Words, " ")
		switch name := option.Name(); {
		case name == "namespaces", name == "labels", name == "namespace_labels":
			return fmt.Errorf("line %d: the kubernetes option %q hides Services, and vclusterdns would still answer for them through aliases and host names; remove it", option.Line, name)
		case name == "endpoint", name == "tls":
			return fmt.Errorf("line %d: vclusterdns cannot reach an API server by the kubernetes option %q; use kubeconfig", option.Line, name)
		case name == "kubeconfig", name == "ttl", name == "fallthrough", name == "startup_timeout":
			overlay = append(overlay, "\t"+strings.TrimSpace(c.lines[option.Line-1]))
		case name != "pods", written == "pods verified": // beside an overlay, kubernetes answers pod names
			needsStock = append(needsStock, "the kubernetes option `"+written+"`")
		}
	}
	if len(needsStock) > 0 {
		c.InsertBefore(stock, append(overlay, "}")...)
		c.warnings = append(c.warnings, "keeps the kubernetes plugin, for "+strings.Join(needsStock, " and ")+
			"; vclusterdns runs before it as an overlay, which answers aliases and host names and takes more memory")
	} else if c.Reword(stock, head...); len(stock.Body) > 0 {
		c.InsertBefore(stock.Body[0], c.inside)
	}
	return nil
}

func pluginsThatNeedStock(block *Statement) []string {
	var reasons []string
	for _, plugin := range block.Body {
		switch name := plugin.Name(); {
		case name == "k8s_external", name == "transfer", name == "metadata":
			reasons = append(reasons, "the plugin `"+name+"`")
		case name == "autopath" && slices.Contains(plugin.Args(), "@"+Stock):
			reasons = append(reasons, "`autopath @kubernetes`")
		}
	}
	return reasons
}

// addLameduck covers the time that a stopping pod takes to leave the kube-dns Service.
func (c *converter) addLameduck(block *Statement) error {
	switch health := block.Find("health"); {
	case health != nil && health.Find("lameduck") == nil:
		c.Append(health, "lameduck 5s")
	case block.Find(config.Name) != nil && !c.Has("health"):
		c.warnings = append(c.warnings, "has no health plugin, so it gets no lameduck; the pod's liveness probe needs one too")
	}
	return nil
}
