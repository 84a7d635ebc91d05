package doctor

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const overwriteConfig = "controlPlane.coredns.overwriteConfig in vcluster.yaml"

func (e *exam) checkCorefile() {
	settings, server, object := e.Inside.Settings, e.DNS, inside("Corefile", kubename.Ref{})
	e.notCheckedIf(settings.Unread, object)
	e.skipIf(settings.Unsure, "whether the vCluster's DNS is the drop-in image under another name (if it is, give --drop-in)")
	if err := cmp.Or(server.Fault(), settings.Broken); err != nil {
		e.report(Error, BrokenCorefile, object, "The next DNS pod will not start: %s.", quote(err.Error())).
			fix("Correct that line. The Corefile comes from %s, and the files that it imports from the ConfigMap %s.",
				overwriteConfig, vcluster.CustomConfigMap())
	}
	if settings.Broken != nil {
		return
	}
	if settings.Config.Inside != e.VCluster && e.Mode.HasTwins() {
		e.report(Error, WrongVCluster, object, "%s says `inside %s`, so this vCluster's translated names do not answer inside it.",
			settings.From, settings.Config.Inside).
			fix("Run vclusterdns values with --vcluster %s, and apply the result.", e.VCluster)
	}
	for _, refusal := range settings.Refusals {
		e.report(Error, DropInRefused, object, "The drop-in image cannot adapt %s, so short and translated targets do not resolve: %s.",
			server.Corefile.Name, quote(refusal.Error())).
			fix("Take that out of %s, or remove the key.", overwriteConfig)
	}
	for _, mistake := range settings.Mistakes {
		e.report(Error, BrokenOption, inside("Deployment", vcluster.DNSDeployment()), "An option of its pods is left out: %s.",
			quote(mistake.Error())).
			fix("Correct it under controlPlane.coredns.deployment.pods.annotations in vcluster.yaml.")
	}
	image, inCluster := server.Container().Image, server.Corefile.ConfigMap.Name != ""
	if settings.Installed && !settings.DropIn && snapshot.IsStockImage(image) && inCluster {
		e.report(Error, WrongImage, inside("Deployment", vcluster.DNSDeployment()),
			"%s has vclusterdns, but the image %s does not, so the next DNS pod will not start.", settings.From, printable(image)).
			fix("Set controlPlane.coredns.deployment.image in vcluster.yaml to the vclusterdns image, or remove %s.", overwriteConfig)
	}
	if lacksReload(server) {
		e.report(Warning, NoReload, object,
			"%s has no `reload`, so a change to it waits for each pod's next start, and a mistake shows only then.", server.Corefile.Name).
			fix("Add the line `reload` to %s. Then restart the pods once: %s", overwriteConfig, restart(e.Inside, vcluster.DNSDeployment()))
	}
	e.checkServerBlocks()
}

// checkCorefileCopy finds a change that vCluster has not passed on. It writes its Corefile as it starts,
// and its syncer copies only the changes that come after its own start.
func (e *exam) checkCorefileCopy() {
	original := e.DNS.Corefile
	if original.ConfigMap != vcluster.CorefileConfigMap() {
		return
	}
	copied, err := e.CorefileCopy()
	e.skipIf(err, "whether the DNS pods have the vCluster's Corefile")
	if copied.Text == "" || copied.Text == original.Text {
		return
	}
	data := strings.Trim(kubectlOn(e.Inside, "get configmap", original.ConfigMap), "`") + " -o jsonpath='data: {.data}'"
	e.report(Error, StaleCorefile, onHost("ConfigMap", copied.ConfigMap),
		"The DNS pods mount this copy of the vCluster's Corefile, and vCluster has not brought it up to date.").
		fix("Copy it yourself: %s", kubectl(e.Host, copied.ConfigMap.Namespace, `patch configmap %s -p "$(%s)"`, copied.ConfigMap.Name, data))
}

func (e *exam) checkServerBlocks() {
	if plugin := e.DNS.UnknownPlugin(); plugin != nil {
		at := plugin.At
		object, where := e.whereToEdit(at.File)
		e.report(Error, MissingPlugin, object,
			"Line %d of %s uses the plugin %s. The vclusterdns images lack it, and do not start with it.",
			at.Line, at.File, quote(plugin.Name())).
			fix("Remove it, %s. Or run a CoreDNS build of your own that has both plugins, and give `--ignore %s`.", where, MissingPlugin)
	}
	for _, block := range e.Unreached() {
		object, where := e.whereToEdit(block.At.File)
		e.report(Error, WrongPort, object, "%s. It is at line %d of %s, and gets no question.",
			block.WrongPort(), block.At.Line, block.At.File).
			fix("Write its keys as %s, %s.", quote(block.RightKeys()), where)
	}
	for _, name := range slices.Sorted(maps.Keys(e.DNS.Mounted)) {
		// Other distributions import both endings, so people bring such keys along.
		ending := path.Ext(name)
		if e.DNS.Imported[name] || ending != ".override" && ending != ".server" {
			continue
		}
		f := e.report(Warning, NotImported, inside("ConfigMap", vcluster.CustomConfigMap()),
			"The Corefile does not import %s, so it has no effect.", printable(e.DNS.Mounted[name].Name))
		if ending == ".override" {
			f.fix("vCluster imports only keys that end in .server. Put its lines into the main server block, under %s.", overwriteConfig)
		} else {
			f.fix("Add the line `import %s/*.server` at the end of %s.", path.Dir(name), overwriteConfig)
		}
	}
}

// whereToEdit returns the ConfigMap that holds one of the files of the vCluster's DNS, and how to change it.
func (e *exam) whereToEdit(file string) (Object, string) {
	if file == e.DNS.Corefile.Name {
		return inside("ConfigMap", vcluster.CorefileConfigMap()), "in " + overwriteConfig
	}
	return inside("ConfigMap", vcluster.CustomConfigMap()), "with " + kubectlOn(e.Inside, "edit configmap", vcluster.CustomConfigMap())
}

func lacksReload(server *snapshot.Server) bool {
	return server.Corefile.Text != "" && len(server.Blocks) > 0 && !server.Has("reload")
}

func restart(cluster *snapshot.Cluster, deployment kubename.Ref) string {
	return kubectl(cluster, deployment.Namespace, "rollout restart deployment/%s", deployment.Name)
}

func (e *exam) editOnHost(file snapshot.File) string {
	return kubectlOn(e.Host, "edit configmap", file.ConfigMap)
}

func (e *exam) checkHostCorefile() {
	settings, server := e.Host.Settings, e.HostDNS
	e.notCheckedIf(settings.Unread, onHost("Corefile", kubename.Ref{}))
	for _, s := range []*snapshot.Server{server, cmp.Or(settings.Server, server)} {
		if err := s.Fault(); err != nil {
			e.report(Error, BrokenCorefile, onHost("ConfigMap", s.Corefile.ConfigMap), "The next pod that reads it will not start: %s.",
				quote(err.Error())).
				fix("Correct that line.")
		}
	}
	if server.Deployment == nil {
		return
	}
	if image := server.Container().Image; settings.InstalledIn(server) && snapshot.IsStockImage(image) {
		e.report(Error, WrongImage, onHost("Deployment", kubename.Of(server.Deployment)),
			"%s has vclusterdns, but the image %s does not, so the next pod of the host's CoreDNS will not start.",
			settings.From, printable(image)).
			fix("An upgrade of the cluster may have put the stock image back. Set the vclusterdns image again, or take vclusterdns out: %s",
				e.editOnHost(server.Corefile))
	}
	// The chart's resolver needs no reload: a new Corefile rolls its pods.
	if (settings.InstalledIn(server) || len(e.Forwards) > 0) && lacksReload(server) {
		e.report(Warning, NoReload, onHost("ConfigMap", server.Corefile.ConfigMap),
			"Its Corefile has no `reload`, so a change to it waits for each pod's next start.").
			fix("Add the line `reload` to it. Then restart the pods once: %s", restart(e.Host, kubename.Of(server.Deployment)))
	}
}

func (e *exam) checkForwards() {
	for _, forward := range e.Forwards {
		if !e.endsOnHost(forward) {
			e.report(Error, ForwardToNowhere, onHost("ConfigMap", forward.File.ConfigMap),
				"The host's CoreDNS sends names to %s, by %s, but no Service has that address.", forward.To[0].Addr(), forward.Block).
				fix("Write the resolver's address there, "+
					"which `%s get service -A -l app.kubernetes.io/component=resolver` shows.", e.Host.Kubectl).
				fix("If the resolver is gone, remove the block: %s", e.editOnHost(forward.File))
		}
	}
	watched := e.Host.Settings.Config.Namespaces
	ours, unwatched := e.TwinsForward(), e.ForwardOf("a-x-b-x-c.unlisted--namespace.svc."+e.Host.Settings.Domain())
	if len(watched) > 0 && ours != nil && unwatched != nil && slices.Equal(ours.To, unwatched.To) {
		e.report(Warning, ForwardLoop, onHost("ConfigMap", unwatched.File.ConfigMap),
			"The host's CoreDNS sends names of every namespace to the resolver, by %s. "+
				"The resolver watches only some, and sends the rest back.", unwatched.Block).
			fix("Empty resolver.namespaces in the chart's values, or make `%s` the keys of that block: %s",
				e.blockKeys(watched...), e.editOnHost(unwatched.File))
	}
}

// blockKeys are those of a server block for the Services of these namespaces.
func (e *exam) blockKeys(namespaces ...string) string {
	suffix := ".svc." + strings.TrimSuffix(e.Host.Settings.Domain(), ".") + ":53"
	return strings.Join(namespaces, suffix+" ") + suffix
}

// endsOnHost reports whether a block forwards to a Service, an endpoint, or an address that only its own node reaches.
func (e *exam) endsOnHost(forward snapshot.Forward) bool {
	return slices.ContainsFunc(forward.To, func(server netip.AddrPort) bool {
		for range e.Host.Index.EndpointsAt(server.Addr()) {
			return true
		}
		return e.Host.Index.ServiceAt(server.Addr()) != nil || !server.Addr().IsGlobalUnicast()
	})
}

// checkHostServesVCluster follows a question for one of its twins, from the host's CoreDNS to the plugin.
func (e *exam) checkHostServesVCluster() {
	host, forward := e.Host.Settings, e.TwinsForward()
	if forward != nil {
		e.skipIf(forward.Unknown, "which names the host's CoreDNS forwards")
	}
	toResolver := slices.IndexFunc(e.Forwards, e.endsOnHost)
	switch {
	case host.Elsewhere:
		effect := "this vCluster's aliases do not resolve on the host"
		if forward != nil {
			effect = "no twin of this vCluster resolves on the host: " +
				"its name goes back and forth between the host's CoreDNS and the resolver"
		}
		e.report(Error, NamespaceNotWatched, onHost("Corefile", kubename.Ref{}), "%s does not watch the namespace %s, so %s.",
			host.From, e.VCluster.Namespace, effect).
			fix("Add %s to the `host` line there, or to resolver.namespaces in the chart.", e.VCluster.Namespace)
	case !host.Installed || host.InstalledIn(e.HostDNS) || forward != nil:
	case toResolver >= 0:
		other := e.Forwards[toResolver]
		e.report(Warning, NotForwarded, onHost("ConfigMap", other.File.ConfigMap), "The host's CoreDNS sends other names to the resolver, "+
			"but not this vCluster's twins, so its aliases resolve only for pods that ask the resolver directly.").
			fix("Add the key `%s` to %s: %s", e.blockKeys(e.VCluster.Namespace), other.Block, e.editOnHost(other.File))
	case e.HostDNS.Corefile.Text != "":
		e.note("The host's CoreDNS forwards nothing to the resolver, so only pods that ask the resolver directly get its answers.")
	}
}

// checkVirtualDomain finds a custom cluster domain that the host's parts take for an outside one.
func (e *exam) checkVirtualDomain() {
	const problem = "This vCluster has the cluster domain %s, and %s does not know it, " +
		"so an alias whose target ends in it is not followed on the host."
	for _, zone := range e.Inside.Settings.Domains() {
		if zone == resolve.DefaultDomain || zone == "." {
			continue
		}
		domain := strings.TrimSuffix(zone, ".")
		if host := e.Host.Settings; host.Installed && !slices.Contains(host.Config.VirtualDomains, zone) {
			pointsIntoZone := func(twin *index.Service) bool { return dns.IsSubDomain("svc."+zone, twin.Target) }
			used := slices.ContainsFunc(e.Host.Twins(e.VCluster), pointsIntoZone)
			e.report(errorIf(used), MissingVirtualDomain, onHost("Corefile", kubename.Ref{}), problem, quote(domain), host.From).
				fix("Add `virtual_domain %s` to the host's vclusterdns block, or %[1]s to resolver.virtualDomains in the chart.",
					printable(domain))
		}
		for _, webhook := range e.workloadsOf(snapshot.RouteWebhook) {
			if !slices.Contains(webhook.VirtualDomains(), zone) {
				e.report(Warning, MissingVirtualDomain, onHost("Deployment", kubename.Of(webhook.Deployment)),
					problem, quote(domain), "route-webhook").
					fix("Add %s to routes.virtualDomains in the chart's values.", printable(domain))
			}
		}
	}
}
