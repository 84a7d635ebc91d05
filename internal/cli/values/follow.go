package values

import (
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

// followMarker heads a Corefile that began as ours. Once overwriteConfig is set, vCluster no longer
// applies its DNS settings, so in such a Corefile a later run does. It is stored in users' files:
// do not change it.
const followMarker = "# `vclusterdns values` keeps this Corefile in step with the DNS settings in vcluster.yaml."

const (
	kubeletRewrite = `rewrite name regex .*\.nodes\.vcluster\.com kubernetes.default.svc.cluster.local`
	reverseZones   = "in-addr.arpa ip6.arpa"
	nodeResolvers  = "/etc/resolv.conf"
)

// followSettings applies the settings that vCluster's own Corefile depends on. A Corefile that the
// user wrote, or a line that they changed, stays as it is, with a warning if it says otherwise.
func (w *corefileWriter) followSettings(block, plugin *corefile.Statement) error {
	w.followDomain(plugin)
	w.followKubeletNames(block, plugin)
	w.followFallthrough(plugin)
	return w.followForward(block, plugin)
}

// disagrees reports a setting that the Corefile does not follow, unless it is only a default.
func (w *corefileWriter) disagrees(key, remedy string) {
	if w.written[key] != nil {
		w.result.warnf("%s has no effect, since %s says otherwise; to apply it, %s", key, keyCorefile, remedy)
	}
}

func (w *corefileWriter) followDomain(plugin *corefile.Statement) {
	isClusterDomain := func(zone string) bool { return canonicalDomain(zone) == w.clusterDomain }
	switch {
	case len(plugin.Args()) == 0 || slices.ContainsFunc(plugin.Args(), isClusterDomain):
	case w.follows:
		w.file.Reword(plugin, slices.Concat([]string{config.Name, w.clusterDomain}, plugin.Args())...)
	default:
		w.disagrees(keyClusterDomain, "add "+w.clusterDomain+" to the zones there")
	}
}

func (w *corefileWriter) followKubeletNames(block, plugin *corefile.Statement) {
	rewrite := block.Find(strings.Fields(kubeletRewrite)...)
	switch {
	case w.kubeletNames == (rewrite != nil):
	case w.kubeletNames && w.follows:
		w.file.InsertBefore(plugin, kubeletRewrite)
	case w.kubeletNames:
		w.disagrees(keyKubeletNames, "add `"+kubeletRewrite+"` there")
	case w.follows:
		w.file.Replace(rewrite)
	default:
		w.disagrees(keyKubeletNames, "remove the rewrite of nodes.vcluster.com there")
	}
}

func (w *corefileWriter) followFallthrough(plugin *corefile.Statement) {
	plain, toHost := "fallthrough "+reverseZones, "fallthrough "+defaultDomain+" "+reverseZones
	wanted, written := plain, ""
	if w.fallbackHost {
		wanted = toHost
	}
	option := plugin.Find("fallthrough")
	if option != nil {
		written = strings.Join(option.Words, " ")
	}
	passesOn := option != nil && (len(option.Args()) == 0 || slices.Contains(option.Args(), defaultDomain))
	switch {
	case written == wanted:
	case w.follows && (written == plain || written == toHost):
		w.file.Reword(option, strings.Fields(wanted)...)
	case w.fallbackHost && !passesOn:
		w.disagrees(keyFallbackHost, "write `"+toHost+"` there, and forward to the host's DNS")
	}
}

func (w *corefileWriter) followForward(block, plugin *corefile.Statement) error {
	forward := block.Find("forward", ".")
	isOurs := w.follows && forward != nil && (forwardsToNode(forward) || forwardsToHost(block, plugin) != nil)
	if !isOurs {
		forwardsTo := func(upstream string) bool { return forward != nil && slices.Contains(forward.Words, upstream) }
		switch {
		case w.fallbackHost && (forward == nil || forwardsTo(nodeResolvers)):
			w.disagrees(keyFallbackHost, "forward to the host's DNS there")
		case !w.fallbackHost && w.networkPolicy && len(w.fallbackDNS) > 0 && !forwardsTo(w.fallbackDNS[0]):
			w.disagrees(keyFallbackDNS, "add it to the forward line there")
		}
		return nil
	}

	hostDNS := w.hostDNS(block, plugin)
	upstreams, sequential := []string{nodeResolvers}, false
	switch {
	case w.fallbackHost && len(hostDNS) == 0:
		return w.errorAt(w.written[keyFallbackHost],
			"%s forwards to the host, so give --host-dns the address of the host's DNS Service: %s. "+
				"Or set only %s, to the drop-in image %s, which needs none: it keeps vCluster's own Corefile",
			keyFallbackHost, findHostDNS, keyImage, corefile.DropInImage)
	case w.fallbackHost:
		upstreams = hostDNS
	case w.networkPolicy:
		upstreams, sequential = append(upstreams, w.fallbackDNS...), true
	}
	line := "forward . " + strings.Join(upstreams, " ")
	switch {
	case slices.Equal(forward.Words[2:], upstreams) && sequential == (len(forward.Body) > 0):
	case sequential:
		w.file.Replace(forward, line+" {", "\tpolicy sequential", "}")
	default:
		w.file.Replace(forward, line)
	}
	return nil
}

// forwardsToHost returns the host's DNS if the block has the shape that fallbackHostCluster gives it.
func forwardsToHost(block, plugin *corefile.Statement) []string {
	forward := block.Find("forward", ".")
	if forward == nil || len(forward.Words) < 3 || len(forward.Body) > 0 || plugin.Find("fallthrough", defaultDomain) == nil ||
		slices.ContainsFunc(forward.Words[2:], func(upstream string) bool { return !isAddress(upstream) }) {
		return nil
	}
	return forward.Words[2:]
}

// forwardsToNode reports whether a forward directive has one of the other shapes that we write.
func forwardsToNode(forward *corefile.Statement) bool {
	upstreams := forward.Words[2:]
	switch len(forward.Body) {
	case 0:
		return slices.Equal(upstreams, []string{nodeResolvers})
	case 1:
		return slices.Index(upstreams, nodeResolvers) == 0 && forward.Find("policy", "sequential") != nil
	default:
		return false
	}
}
