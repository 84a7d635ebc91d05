package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

const importsCustom = "import /etc/coredns/custom/*.server\n"

func running(image, corefile string, more ...string) []string {
	return slices.Concat(st.DNS(image, st.Ready).Manifests(), []string{st.ConfigMap("kube-system/coredns", "", "Corefile", corefile)}, more)
}

func TestTheVClustersCorefile(t *testing.T) {
	stock, converted := st.ServerBlock("kubernetes cluster.local"), st.ServerBlock("vclusterdns cluster.local", "inside team/dev")
	custom := func(key, text string) string { return st.ConfigMap("kube-system/coredns-custom", "", key, text) }
	copied := func(text string) []string {
		return []string{st.ConfigMap("team/coredns-x-kube-system-x-dev", "", "Corefile", text)}
	}
	withOptions := func(image, options string) []string {
		manifests := running(image, stock)
		manifests[0] = strings.Replace(manifests[0], "template: {metadata: {", fmt.Sprintf("template: {metadata: {annotations: {vclusterdns/options: %q}, ", options), 1)
		return manifests
	}
	const etcd = "corp.example:1053 {\n etcd\n}\n"
	diagnose(t, []diagnosis{
		{"the drop-in image", st.Clusters{Inside: running(dropInImage, stock+importsCustom,
			custom("corp.server", "corp.example:1053 {\n forward . 10.0.0.1\n}\n"))}, nil},
		{"inside with no argument",
			st.Clusters{Inside: running("example.com/vclusterdns/coredns", st.ServerBlock("vclusterdns cluster.local", "inside"))}, nil},
		{"for another vCluster", st.Clusters{Inside: []string{st.Corefile("vclusterdns cluster.local", "inside team/other")}},
			findings{"wrong-vcluster": "--vcluster team/dev"}},
		{"ours, on the stock image", st.Clusters{Inside: running(stockImage, converted)},
			findings{"wrong-image kube-system/coredns": stockImage}},
		{"one that the drop-in refuses",
			st.Clusters{Inside: running(dropInImage, st.ServerBlock("kubernetes cluster.local", "namespaces shop"))},
			findings{"drop-in-refused": "namespaces"}},
		{"vclusterdns in coredns-custom, and a main block that the drop-in refuses",
			st.Clusters{Inside: running(dropInImage, st.ServerBlock("kubernetes cluster.local", "labels a")+importsCustom,
				custom("corp.server", "corp.example:1053 {\n vclusterdns {\n inside\n }\n}\n"))}, findings{"drop-in-refused": "labels"}},
		{"a map rule on the pod", st.Clusters{Synced: specs{"shop/pay": st.AliasTo("billing.shop.svc")},
			Inside: withOptions(dropInImage, "map service shop/billing ip 192.0.2.1")}, nil},
		{"a mistake on the pod", st.Clusters{Inside: withOptions(dropInImage, "ttl 5\nttl soon")},
			findings{"broken-option kube-system/coredns": "vclusterdns/options:2: "}},
		{"options for the stock image", st.Clusters{Inside: withOptions(stockImage, "ttl 5")},
			findings{"broken-option kube-system/coredns": "only the drop-in image"}},
		{"no reload", st.Clusters{Inside: running(stockImage, strings.Replace(stock, " reload\n", "", 1))},
			findings{"no-reload": "rollout restart deployment/coredns`"}},
		{"one that the host has a copy of", st.Clusters{Inside: running(dropInImage, stock), Host: copied(stock)}, nil},
		{"one that vCluster has not passed on", st.Clusters{Inside: running(dropInImage, stock), Host: copied(converted)},
			findings{"stale-corefile team/coredns-x-kube-system-x-dev": "patch configmap coredns-x-kube-system-x-dev -p \"$(kubectl"}},
		{"etcd in coredns-custom, before the install",
			st.Clusters{Inside: running(stockImage, stock+importsCustom, custom("corp.server", etcd))},
			findings{"missing-plugin kube-system/coredns-custom": `Line 2 of corp.server of ConfigMap kube-system/coredns-custom uses the plugin "etcd"`}},
		{"etcd in a key that nothing imports", st.Clusters{Inside: running(stockImage, stock+importsCustom, custom("corp.old", etcd))}, nil},
		{"etcd in an import within a block", st.Clusters{Inside: running(stockImage,
			strings.Replace(stock, " reload", " import custom/*.override\n reload", 1), custom("a.override", "log\netcd\n"))},
			findings{"missing-plugin kube-system/coredns-custom": "Line 2 of a.override"}},
		{"etcd in the Corefile", st.Clusters{Inside: running(stockImage, stock+etcd)},
			findings{"missing-plugin kube-system/coredns": "Severity:error"}},
	})
}

func TestTheHostsCorefiles(t *testing.T) {
	keyed := func(namespace string) string {
		return strings.Replace(st.View, "svc.cluster.local:53", namespace+".svc.cluster.local:53", 1)
	}
	behind := func(blocks, host string) st.Clusters {
		return st.Clusters{Host: append(st.HostDNS("coredns", blocks), st.Resolver(host, st.Ready)...)}
	}
	noReload := behind(st.View, "host")
	noReload.Host = append(noReload.Host,
		st.ConfigMap("kube-system/coredns", "", "Corefile", ".:53 {\n kubernetes cluster.local\n}\n"+st.View))
	diagnose(t, []diagnosis{
		{"in the host's own CoreDNS", st.Clusters{Host: []string{onHost()}}, nil},
		{"there, on the stock image", st.Clusters{Host: append(st.HostDNS("coredns", ""), onHost())},
			findings{"wrong-image kube-system/coredns": "registry.k8s.io/coredns/coredns"}},
		{"for other namespaces", st.Clusters{Host: []string{st.Corefile("vclusterdns cluster.local", "host prod")}},
			findings{"namespace-not-watched": "Add team"}},
		{"behind the view block", behind(st.View, "host"), nil},
		{"behind a view block for each namespace", behind(keyed("team"), "host team"), nil},
		{"behind a block with no view", behind("team.svc.cluster.local:53 {\n forward . 10.96.0.53\n}\n", "host"), nil},
		{"for pods that ask it directly", behind("", "host"), nil},
		{"a block for another namespace", behind(keyed("prod"), "host"),
			findings{"not-forwarded kube-system/coredns": "`team.svc.cluster.local:53`"}},
		{"a view for other names", behind(strings.Replace(st.View, "-x-", "-y-", 1), "host"),
			findings{"not-forwarded kube-system/coredns": "the view twins"}},
		{"a view for all, and a resolver for some", behind(st.View, "host team prod"),
			findings{"forward-loop kube-system/coredns": "`prod.svc.cluster.local:53 team.svc.cluster.local:53`"}},
		{"a view for all, and a resolver for others", behind(st.View, "host prod"), findings{"namespace-not-watched": "back and forth"}},
		{"the resolver is gone", st.Clusters{Host: st.HostDNS("coredns", st.View)},
			findings{"forward-to-nowhere kube-system/coredns": "10.96.0.53"}},
		{"a stub domain", st.Clusters{Host: st.HostDNS("coredns", "corp.example:53 {\n forward . 10.1.1.1\n}\n")}, nil},
		{"no reload", noReload, findings{"no-reload kube-system/coredns": "rollout restart"}},
	})
}

func TestACustomClusterDomain(t *testing.T) {
	custom := []string{st.Corefile("kubernetes shop.internal cluster.local")}
	used := specs{"shop/web": web, "shop/front": st.AliasTo("web.shop.svc.shop.internal")}
	diagnose(t, []diagnosis{
		{"with nothing on the host", st.Clusters{Inside: custom, Synced: used}, nil},
		{"known", st.Clusters{Inside: custom, Synced: used,
			Host: append(webhook("--virtual-domain=shop.internal", st.Ready), onHost("virtual_domain shop.internal"))}, nil},
		{"unknown", st.Clusters{Inside: custom, Host: []string{onHost()}}, findings{"missing-virtual-domain": "Severity:warning"}},
		{"unknown, and in a target", st.Clusters{Inside: custom, Synced: used, Host: []string{onHost()}},
			findings{"missing-virtual-domain": "Severity:error"}},
		{"unknown to route-webhook", st.Clusters{Inside: custom, Host: webhook("", st.Ready)},
			findings{"missing-virtual-domain dns/webhook": "routes.virtualDomains"}},
	})
}

func TestWhetherTheNextPodStartsAndListens(t *testing.T) {
	stock := st.ServerBlock("kubernetes cluster.local")
	with := func(corefile, key, text string) st.Clusters {
		return st.Clusters{Inside: running(dropInImage, corefile, st.ConfigMap("kube-system/coredns-custom", "", key, text))}
	}
	imported := func(text string) st.Clusters { return with(stock+importsCustom, "corp.server", text) }
	stub := func(keys string) string { return keys + " {\n forward . 10.0.0.1\n}\n" }
	const custom = " kube-system/coredns-custom"
	ownPort := with(strings.Replace(stock, ":1053", ":5353", 1), "a", "")
	ownPort.Synced = specs{"kube-system/kube-dns": "clusterIP: 10.96.0.99, ports: [{port: 53, protocol: UDP, targetPort: 5353}]"}
	diagnose(t, []diagnosis{
		{"on the port that its Service was given", ownPort, nil},
		{"a stub zone on port 53", imported(stub("corp.example:53")), findings{"wrong-port" + custom: `"corp.example:1053"`}},
		{"a stub zone with no port", imported(stub("corp.example")), findings{"wrong-port" + custom: "port 1053"}},
		{"the main block on port 53", with(strings.Replace(stock, ":1053", ":53", 1), "a", ""),
			findings{"wrong-port kube-system/coredns": "Severity:error"}},
		{"an override", with(stock+importsCustom, "log.override", "log"), findings{"not-imported" + custom: "log.override"}},
		{"a stub zone, and no import", with(stock, "corp.server", stub("corp.example:1053")),
			findings{"not-imported" + custom: "`import /etc/coredns/custom/*.server`"}},
		{"an open brace", with(". {\n", "a", ""), findings{"broken-corefile": "never closed"}},
		{"a wrong option", with(st.ServerBlock("vclusterdns", "inside", "ttl soon"), "a", ""),
			findings{"broken-corefile": "coredns:4: ttl wants"}},
		{"a block on one line", imported("corp.example:1053 { forward . 10.0.0.1 }"), findings{"broken-corefile": "corp.server of"}},
		{"the root zone twice", imported(stub(".:1053")), findings{"broken-corefile": "already has a server block"}},
		{"an import of no file", with(stock+"import custom/corp.conf\n", "a", ""), findings{"broken-corefile": "custom/corp.conf"}},
		{"the host's", st.Clusters{Host: st.HostDNS("coredns", stub(".:1053"))},
			findings{"broken-corefile kube-system/coredns": "(on the host)"}},
		{"the resolver's", st.Clusters{Host: st.Resolver("host\nttl soon", st.Ready)},
			findings{"broken-corefile dns/resolver": "ttl wants"}},
	})
}

func TestWhetherAnAliasKeepsItsAddress(t *testing.T) {
	stock := st.ServerBlock("kubernetes cluster.local")
	to := func(target, image, corefile string) st.Clusters {
		return st.Clusters{
			Synced: specs{"internal/registry": "clusterIP: 10.96.1.2", "shop/web": web, "shop/front": st.AliasTo(target)},
			Inside: running(image, corefile),
		}
	}
	rewriting := func(rule string) string { return strings.Replace(stock, " reload", " rewrite "+rule+"\n reload", 1) }
	const old, changes = "old.shop.svc.cluster.local", "alias-changes shop/front"
	diagnose(t, []diagnosis{
		{"an outside name that is a Service's too", to("registry.internal", stockImage, stock), findings{changes: `"registry.internal."`}},
		{"with a final dot", to("registry.internal.", stockImage, stock), nil},
		{"with svc", to("registry.internal.svc", stockImage, stock), nil},
		{"with no such Service", to("mirror.internal", stockImage, stock), nil},
		{"after the install", to("registry.internal", dropInImage, stock), nil},
		{"a short name that only the install mends", to("web.shop", stockImage, stock), nil},
		{"a short name in a stub zone", to("web.shop", stockImage, stock+"shop:1053 {\n whoami\n}\n"),
			findings{changes: "Severity:warning"}},

		{"a cluster name in a stub zone", to(old, dropInImage, stock+"shop.svc.cluster.local:1053 {\n whoami\n}\n"), nil},
		{"in a stub zone that gets no question", to(old, dropInImage, stock+"shop.svc.cluster.local:53 {\n whoami\n}\n"),
			findings{"dangling-alias shop/front": "does not exist", "wrong-port kube-system/coredns": "1053"}},
		{"a name that is rewritten", to(old, dropInImage, rewriting("name "+old+" web.shop.svc.cluster.local")), nil},
		{"by a pattern", to(old, dropInImage, rewriting("stop {\n name regex ^old[.](.*) web.{1}\n}")), nil},
		{"a rule for other names", to(old, dropInImage, rewriting("name suffix .example.org .example.com")),
			findings{"dangling-alias shop/front": "does not exist"}},
	})
}
