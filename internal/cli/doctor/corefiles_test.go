package doctor_test

import (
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
	const etcd = "corp.example:1053 {\n etcd\n}\n"
	diagnose(t, []diagnosis{
		{"the drop-in image", st.Clusters{Inside: running(dropInImage, stock+importsCustom, custom("corp.server", "corp.example:1053 {\n forward . 10.0.0.1\n}\n"))}, nil},
		{"inside with no argument", st.Clusters{Inside: running("example.com/vclusterdns/coredns", st.ServerBlock("vclusterdns cluster.local", "inside"))}, nil},
		{"for another vCluster", st.Clusters{Inside: []string{st.Corefile("vclusterdns cluster.local", "inside team/other")}}, findings{"wrong-vcluster": "--vcluster team/dev"}},
		{"ours, on the stock image", st.Clusters{Inside: running(stockImage, converted)}, findings{"wrong-image kube-system/coredns": stockImage}},
		{"one that the drop-in refuses", st.Clusters{Inside: running(dropInImage, st.ServerBlock("kubernetes cluster.local", "namespaces shop"))},
			findings{"drop-in-refused": "namespaces"}},
		{"no reload", st.Clusters{Inside: running(stockImage, strings.Replace(stock, " reload\n", "", 1))}, findings{"no-reload": "rollout restart deployment/coredns`"}},
		{"etcd in coredns-custom, before the install", st.Clusters{Inside: running(stockImage, stock+importsCustom, custom("corp.server", etcd))},
			findings{"missing-plugin kube-system/coredns-custom": `Line 2 of corp.server of ConfigMap kube-system/coredns-custom uses the plugin "etcd"`}},
		{"etcd in a key that nothing imports", st.Clusters{Inside: running(stockImage, stock+importsCustom, custom("corp.old", etcd))}, nil},
		{"etcd in an import within a block", st.Clusters{Inside: running(stockImage, strings.Replace(stock, " reload", " import custom/*.override\n reload", 1), custom("a.override", "log\netcd\n"))},
			findings{"missing-plugin kube-system/coredns-custom": "Line 2 of a.override"}},
		{"etcd in the Corefile", st.Clusters{Inside: running(stockImage, stock+etcd)}, findings{"missing-plugin kube-system/coredns": "Severity:error"}},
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
	noReload.Host = append(noReload.Host, st.ConfigMap("kube-system/coredns", "", "Corefile", ".:53 {\n kubernetes cluster.local\n}\n"+st.View))
	diagnose(t, []diagnosis{
		{"in the host's own CoreDNS", st.Clusters{Host: []string{onHost()}}, nil},
		{"there, on the stock image", st.Clusters{Host: append(st.HostDNS("coredns", ""), onHost())}, findings{"wrong-image kube-system/coredns": "registry.k8s.io/coredns/coredns"}},
		{"for other namespaces", st.Clusters{Host: []string{st.Corefile("vclusterdns cluster.local", "host prod")}}, findings{"namespace-not-watched": "Add team"}},
		{"behind the view block", behind(st.View, "host"), nil},
		{"behind a view block for each namespace", behind(keyed("team"), "host team"), nil},
		{"behind a block with no view", behind("team.svc.cluster.local:53 {\n forward . 10.96.0.53\n}\n", "host"), nil},
		{"for pods that ask it directly", behind("", "host"), nil},
		{"a block for another namespace", behind(keyed("prod"), "host"), findings{"not-forwarded kube-system/coredns": "`team.svc.cluster.local:53`"}},
		{"a view for other names", behind(strings.Replace(st.View, "-x-", "-y-", 1), "host"), findings{"not-forwarded kube-system/coredns": "the view twins"}},
		{"a view for all, and a resolver for some", behind(st.View, "host team prod"),
			findings{"forward-loop kube-system/coredns": "`prod.svc.cluster.local:53 team.svc.cluster.local:53`"}},
		{"a view for all, and a resolver for others", behind(st.View, "host prod"), findings{"namespace-not-watched": "back and forth"}},
		{"the resolver is gone", st.Clusters{Host: st.HostDNS("coredns", st.View)}, findings{"forward-to-nowhere kube-system/coredns": "10.96.0.53"}},
		{"a stub domain", st.Clusters{Host: st.HostDNS("coredns", "corp.example:53 {\n forward . 10.1.1.1\n}\n")}, nil},
		{"no reload", noReload, findings{"no-reload kube-system/coredns": "rollout restart"}},
	})
}

func TestACustomClusterDomain(t *testing.T) {
	custom := []string{st.Corefile("kubernetes shop.internal cluster.local")}
	used := specs{"shop/web": web, "shop/front": st.AliasTo("web.shop.svc.shop.internal")}
	diagnose(t, []diagnosis{
		{"with nothing on the host", st.Clusters{Inside: custom, Synced: used}, nil},
		{"known", st.Clusters{Inside: custom, Synced: used, Host: append(webhook("--virtual-domain=shop.internal", st.Ready), onHost("virtual_domain shop.internal"))}, nil},
		{"unknown", st.Clusters{Inside: custom, Host: []string{onHost()}}, findings{"missing-virtual-domain": "Severity:warning"}},
		{"unknown, and in a target", st.Clusters{Inside: custom, Synced: used, Host: []string{onHost()}}, findings{"missing-virtual-domain": "Severity:error"}},
		{"unknown to route-webhook", st.Clusters{Inside: custom, Host: webhook("", st.Ready)}, findings{"missing-virtual-domain dns/webhook": "routes.virtualDomains"}},
	})
}
