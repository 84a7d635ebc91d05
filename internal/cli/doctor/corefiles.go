package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func (e *exam) checkCorefile() {
	settings, object := e.Inside.Settings, inside("Corefile", kubename.Ref{})
	if settings.Unread != nil {
		e.notChecked(object, settings.Unread)
	}
	if settings.Unsure != nil {
		e.skip("whether the vCluster's DNS is the drop-in image under another name (if it is, give --drop-in)", settings.Unsure)
	}
	if settings.Broken != nil {
		e.report(Error, BrokenCorefile, object, fmt.Sprintf("The next DNS pod will not start: %s.", quote(settings.Broken.Error())),
			"Correct controlPlane.coredns.overwriteConfig in vcluster.yaml, or the ConfigMap that it names.")
		return
	}
	if settings.Config.Inside != e.VCluster && e.Mode.HasTwins() {
		e.report(Error, WrongVCluster, object,
			fmt.Sprintf("%s says `inside %s`, so this vCluster's host names do not answer inside it.", settings.From, settings.Config.Inside),
			fmt.Sprintf("Run vclusterdns values with --vcluster %s, and apply the result.", e.VCluster))
	}
	if settings.Refused != "" {
		e.report(Error, DropInRefused, object,
			fmt.Sprintf("The drop-in image runs %s as it is, so short and translated targets do not resolve: %s.", e.DNS.Corefile.Name, quote(settings.Refused)),
			"Take that out of controlPlane.coredns.overwriteConfig in vcluster.yaml, or remove the key.")
	}
	if image := snapshot.MainContainer(e.DNS.Spec()).Image; settings.Installed && !settings.DropIn && snapshot.IsStockImage(image) && e.DNS.Corefile.ConfigMap.Name != "" {
		e.report(Error, WrongImage, inside("Deployment", vcluster.DNSDeployment()),
			fmt.Sprintf("%s has vclusterdns, but the image %s does not, so the next DNS pod will not start.", settings.From, printable(image)),
			"Set controlPlane.coredns.deployment.image in vcluster.yaml to the vclusterdns image, or remove controlPlane.coredns.overwriteConfig.")
	}
	if lacksReload(e.DNS.Corefile) {
		dns := vcluster.DNSDeployment()
		e.report(Warning, NoReload, object, e.DNS.Corefile.Name+" has no `reload`, so a change to it waits for each pod's next start, and a mistake shows only then.",
			"Add the line `reload` to controlPlane.coredns.overwriteConfig in vcluster.yaml. Then restart the pods once: "+kubectl(e.Inside, dns.Namespace, "rollout restart deployment/%s", dns.Name))
	}
	for _, file := range e.DNS.Files() {
		e.checkPlugins(file, true)
	}
	for _, file := range e.DNS.Directives {
		e.checkPlugins(file, false)
	}
}

func lacksReload(file snapshot.File) bool {
	parsed, err := corefile.Parse(file.Text)
	return err == nil && len(parsed.Blocks) > 0 && !parsed.Has("reload")
}

// checkPlugins looks for one that our image lacks, in a file of server blocks or of directives.
func (e *exam) checkPlugins(file snapshot.File, blocks bool) {
	parsed, err := corefile.Parse(file.Text)
	if err != nil {
		e.report(Error, BrokenCorefile, inside("Corefile", kubename.Ref{}), fmt.Sprintf("The next DNS pod will not start: %s, %s.", file.Name, quote(err.Error())), "Correct that line.")
		return
	}
	directives := parsed.Blocks
	if blocks {
		directives = nil
		for _, block := range parsed.Blocks {
			directives = append(directives, block.Body...)
		}
	}
	known := append(corefile.Plugins(), "import")
	// CoreDNS stops at the first, and so does this.
	at := slices.IndexFunc(directives, func(d *corefile.Statement) bool {
		return !slices.Contains(known, d.Name()) && !strings.HasPrefix(d.Name(), "{")
	})
	if at < 0 {
		return
	}
	ref, how := vcluster.CorefileConfigMap(), "Remove it from controlPlane.coredns.overwriteConfig in vcluster.yaml"
	if file != e.DNS.Corefile {
		ref = vcluster.CustomConfigMap()
		how = "Remove it, with " + kubectl(e.Inside, ref.Namespace, "edit configmap %s", ref.Name)
	}
	e.report(Error, MissingPlugin, inside("ConfigMap", ref),
		fmt.Sprintf("Line %d of %s uses the plugin %s. The vclusterdns images lack it, and do not start with it.", directives[at].Line, file.Name, quote(directives[at].Name())),
		fmt.Sprintf("%s. Or run a CoreDNS build of your own that has both plugins, and give `--ignore %s`.", how, MissingPlugin))
}

func (e *exam) checkHostCorefile() {
	if err := e.Host.Settings.Unread; err != nil {
		e.notChecked(onHost("Corefile", kubename.Ref{}), err)
	}
	server := e.HostDNS
	if image := snapshot.MainContainer(server.Spec()).Image; e.Host.Settings.IsFrom(server) && snapshot.IsStockImage(image) {
		e.report(Error, WrongImage, onHost("Deployment", kubename.Of(server.Deployment)),
			fmt.Sprintf("%s has vclusterdns, but the image %s does not, so the next pod of the host's CoreDNS will not start.", e.Host.Settings.From, printable(image)),
			"An upgrade of the cluster may have put the stock image back. Set the vclusterdns image again, or take vclusterdns out: "+e.edit(server.Corefile))
	}
	// The chart's resolver needs no reload: a new Corefile rolls its pods.
	if server.Deployment != nil && (e.Host.Settings.IsFrom(server) || len(e.Forwards) > 0) && lacksReload(server.Corefile) {
		e.report(Warning, NoReload, onHost("ConfigMap", server.Corefile.ConfigMap), "Its Corefile has no `reload`, so a change to it waits for each pod's next start.",
			"Add the line `reload` to it. Then restart the pods once: "+kubectl(e.Host, server.Deployment.Namespace, "rollout restart deployment/%s", server.Deployment.Name))
	}
	for _, forward := range e.Forwards {
		if !slices.ContainsFunc(forward.To, e.isOnHost) {
			e.report(Error, ForwardToNowhere, onHost("ConfigMap", forward.File.ConfigMap),
				fmt.Sprintf("The host's CoreDNS sends names to %s, by %s, but no Service has that address.", forward.To[0].Addr(), forward.Block),
				"Write the resolver's address there, which `"+e.Host.Kubectl+" get service -A -l app.kubernetes.io/component=resolver` shows. If the resolver is gone, remove the block: "+e.edit(forward.File))
		}
	}
	const unlisted = "a-x-b-x-c.unlisted--namespace.svc."
	ours, stray := e.ForwardOf(e.TwinName()), e.ForwardOf(unlisted+e.Host.Settings.Domain())
	if namespaces := e.Host.Settings.Config.Namespaces; len(namespaces) > 0 && ours != nil && stray != nil && slices.Equal(ours.To, stray.To) {
		keys := e.blockKeys(namespaces...)
		e.report(Warning, ForwardLoop, onHost("ConfigMap", stray.File.ConfigMap),
			fmt.Sprintf("The host's CoreDNS sends names of every namespace to the resolver, by %s. The resolver watches only some, and sends the rest back.", stray.Block),
			fmt.Sprintf("Empty resolver.namespaces in the chart's values, or make `%s` the keys of that block: %s", keys, e.edit(stray.File)))
	}
}

// blockKeys are those of a server block for the Services of these namespaces.
func (e *exam) blockKeys(namespaces ...string) string {
	suffix := ".svc." + strings.TrimSuffix(e.Host.Settings.Domain(), ".") + ":53"
	return strings.Join(namespaces, suffix+" ") + suffix
}

// isOnHost reports whether an address is a Service's, an endpoint's, or one that only its own node reaches.
func (e *exam) isOnHost(server netip.AddrPort) bool {
	for range e.Host.Index.EndpointsAt(server.Addr()) {
		return true
	}
	return e.Host.Index.ServiceAt(server.Addr()) != nil || !server.Addr().IsGlobalUnicast()
}

func (e *exam) edit(file snapshot.File) string {
	return kubectl(e.Host, file.ConfigMap.Namespace, "edit configmap %s", file.ConfigMap.Name)
}

// checkHostServesVCluster follows a question for one of its twins, from the host's CoreDNS to the plugin.
func (e *exam) checkHostServesVCluster() {
	host, forward := e.Host.Settings, e.ForwardOf(e.TwinName())
	if forward != nil && forward.Unknown != nil {
		e.skip("which names the host's CoreDNS forwards", forward.Unknown)
	}
	toResolver := slices.IndexFunc(e.Forwards, func(f snapshot.Forward) bool { return slices.ContainsFunc(f.To, e.isOnHost) })
	switch {
	case host.Elsewhere:
		effect := "this vCluster's aliases do not resolve on the host"
		if forward != nil {
			effect = "no twin of this vCluster resolves on the host: its name goes back and forth between the host's CoreDNS and the resolver"
		}
		e.report(Error, NamespaceNotWatched, onHost("Corefile", kubename.Ref{}),
			fmt.Sprintf("%s does not watch the namespace %s, so %s.", host.From, e.VCluster.Namespace, effect),
			fmt.Sprintf("Add %s to the `host` line there, or to resolver.namespaces in the chart.", e.VCluster.Namespace))
	case !host.Installed || host.IsFrom(e.HostDNS) || forward != nil:
	case toResolver >= 0:
		other := e.Forwards[toResolver]
		e.report(Warning, NotForwarded, onHost("ConfigMap", other.File.ConfigMap),
			"The host's CoreDNS sends other names to the resolver, but not this vCluster's twins, so its aliases resolve only for pods that ask the resolver directly.",
			fmt.Sprintf("Add the key `%s` to %s: %s", e.blockKeys(e.VCluster.Namespace), other.Block, e.edit(other.File)))
	case e.HostDNS.Corefile.Text != "":
		e.note("The host's CoreDNS forwards nothing to the resolver, so only pods that ask the resolver directly get its answers.")
	}
}

// checkVirtualDomain finds a custom cluster domain that the host's parts take for an outside one.
func (e *exam) checkVirtualDomain(ctx context.Context) {
	for _, zone := range e.Inside.Settings.Config.Zones {
		if resolve.IsReverse(zone) || zone == resolve.DefaultDomain || zone == "." {
			continue
		}
		domain := strings.TrimSuffix(zone, ".")
		used := slices.ContainsFunc(e.Host.Twins(e.VCluster), func(twin *index.Service) bool { return dns.IsSubDomain("svc."+zone, twin.Target) })
		problem := fmt.Sprintf("This vCluster has the cluster domain %s, and %%s does not know it, so an alias whose target ends in it is not followed on the host.", strings.ReplaceAll(quote(domain), "%", "%%"))
		if host := e.Host.Settings; host.Installed && !slices.Contains(host.Config.VirtualDomains, zone) {
			e.report(errorIf(used), MissingVirtualDomain, onHost("Corefile", kubename.Ref{}), fmt.Sprintf(problem, host.From),
				fmt.Sprintf("Add `virtual_domain %s` to the host's vclusterdns block, or %[1]s to resolver.virtualDomains in the chart.", printable(domain)))
		}
		for _, webhook := range e.workloadsOf(ctx, snapshot.RouteWebhook) {
			if !slices.Contains(webhook.VirtualDomains(), zone) {
				e.report(Warning, MissingVirtualDomain, onHost("Deployment", kubename.Of(webhook.Deployment)), fmt.Sprintf(problem, "route-webhook"),
					fmt.Sprintf("Add %s to routes.virtualDomains in the chart's values.", printable(domain)))
			}
		}
	}
}
