package values

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

const embeddedKubeconfig = "/data/vcluster/admin.conf"

// ImagePlugins lists the directives that our CoreDNS image knows. A test holds it against the binary.
func ImagePlugins() []string {
	return strings.Fields(`acl any auto autopath bind bufsize cache cancel chaos debug dns64 dnssec dnstap erratic
		errors file forward grpc header health hosts k8s_external kubernetes loadbalance local log loop metadata
		minimal multisocket nsid on pprof prometheus ready reload rewrite root secondary shed template timeouts
		tls transfer tsig vclusterdns view whoami`)
}

// dropEmbedded removes what only vCluster's embedded CoreDNS has, from a Corefile that was written
// for it. Either would keep the pod from starting.
func (w *corefileWriter) dropEmbedded(block *corefile.Statement) error {
	if plugin := block.Find("vcluster"); plugin != nil {
		w.file.Replace(plugin)
		w.result.notef("%s loses the plugin `vcluster`, which served resolveDNS for the embedded CoreDNS", keyCorefile)
	}
	if stock := block.Find(stockPlugin); stock != nil {
		if option := stock.Find("kubeconfig", embeddedKubeconfig); option != nil {
			w.file.Replace(option)
			w.result.notef("%s loses `kubeconfig %s`, a file that only the embedded CoreDNS has", keyCorefile, embeddedKubeconfig)
		}
	}
	return nil
}

func (w *corefileWriter) checkPlugins(block *corefile.Statement) error {
	for _, plugin := range block.Body {
		switch {
		case plugin.Name() == "import" || slices.Contains(ImagePlugins(), plugin.Name()):
		case w.anyBlockHas(pluginName):
			w.result.warnf("%s uses the plugin %q, which only a CoreDNS build of your own can have", keyCorefile, plugin.Name())
		default:
			return fmt.Errorf("line %d: the vclusterdns image has no plugin %q and would not start; remove it or, for a CoreDNS build of your own, add the vclusterdns block by hand first",
				plugin.Line, plugin.Name())
		}
	}
	return nil
}

// adopt turns a server block's kubernetes plugin into ours or, if that would lose something, puts
// ours before it as an overlay.
func (w *corefileWriter) adopt(block *corefile.Statement) error {
	stock := block.Find(stockPlugin)
	if stock == nil || block.Find(pluginName) != nil {
		return nil
	}
	head := slices.Concat([]string{pluginName}, stock.Args())
	overlay := []string{strings.Join(head, " ") + " {", "\tinside " + w.options.VCluster.String()}
	needsStock := pluginsThatNeedStock(block)
	for _, option := range stock.Body {
		written := strings.Join(option.Words, " ")
		switch option.Name() {
		case "namespaces", "labels", "namespace_labels":
			return fmt.Errorf("line %d: the kubernetes option %q hides Services, and vclusterdns would still answer for them through aliases and host names; remove it", option.Line, option.Name())
		case "endpoint", "tls":
			return fmt.Errorf("line %d: vclusterdns cannot reach an API server by the kubernetes option %q; use kubeconfig", option.Line, option.Name())
		case "kubeconfig", "ttl", "fallthrough", "startup_timeout":
			overlay = append(overlay, "\t"+w.file.Text(option)[0])
			continue
		case "pods": // beside an overlay, kubernetes answers pod names
			if written != "pods verified" {
				continue
			}
		}
		needsStock = append(needsStock, "the kubernetes option `"+written+"`")
	}
	if len(needsStock) == 0 {
		w.file.Reword(stock, head...)
		if len(stock.Body) > 0 {
			w.file.InsertBefore(stock.Body[0], "inside "+w.options.VCluster.String())
		}
		return nil
	}
	w.file.InsertBefore(stock, append(overlay, "}")...)
	w.result.warnf("%s keeps the kubernetes plugin, for %s; vclusterdns runs before it as an overlay, which answers aliases and host names and takes more memory",
		keyCorefile, strings.Join(needsStock, " and "))
	return nil
}

func pluginsThatNeedStock(block *corefile.Statement) []string {
	var reasons []string
	for _, plugin := range block.Body {
		switch name := plugin.Name(); {
		case name == "k8s_external", name == "transfer", name == "metadata":
			reasons = append(reasons, "the plugin `"+name+"`")
		case name == "autopath" && slices.Contains(plugin.Args(), "@"+stockPlugin):
			reasons = append(reasons, "`autopath @kubernetes`")
		}
	}
	return reasons
}
