package snapshot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const resolverLabels = "app.kubernetes.io/name: vclusterdns, app.kubernetes.io/component: resolver"

func resolverCorefile(ref, labels string, options ...string) string {
	return st.ConfigMap(ref, "labels: {"+labels+"}", "Corefile", st.ServerBlock("vclusterdns cluster.local", options...))
}

func describe(s snapshot.Settings) string { return fmt.Sprintf("%s %s", s.Domain(), s) }

func TestTheHostsSettingsComeFromTheCorefileThatServesTheVCluster(t *testing.T) {
	stock := st.Corefile("kubernetes corp.example in-addr.arpa")
	for name, test := range map[string]struct {
		clusters st.Clusters
		want     string
	}{
		"none": {st.Clusters{}, "cluster.local. as it will answer once installed: found no Corefile with vclusterdns"},
		"stock": {st.Clusters{Host: []string{stock}},
			"corp.example. as it will answer once installed: ConfigMap kube-system/coredns has no vclusterdns yet"},
		"the host's own CoreDNS": {st.Clusters{Host: []string{st.Corefile("vclusterdns corp.example", "host")}},
			"corp.example. settings from ConfigMap kube-system/coredns"},
		"the resolver that watches its namespace": {
			st.Clusters{Host: []string{stock, resolverCorefile("dns/a", resolverLabels, "host other"),
				resolverCorefile("dns/b", resolverLabels, "host team")}},
			"cluster.local. settings from ConfigMap dns/b"},
		"a resolver for other namespaces": {st.Clusters{Host: []string{resolverCorefile("dns/a", resolverLabels, "host other")}},
			"cluster.local. as it will answer once `host` in ConfigMap dns/a lists this vCluster's namespace"},
		"a tenant's copy of the resolver's labels": {
			st.Clusters{Host: []string{resolverCorefile("team/forged", resolverLabels+", vcluster.loft.sh/managed-by: dev", "host")}},
			"cluster.local. as it will answer once installed: found no Corefile with vclusterdns"},
		"RKE2": {st.Clusters{Host: st.HostDNS("rke2-coredns-rke2-coredns", "")},
			"cluster.local. as it will answer once installed: ConfigMap kube-system/rke2-coredns-rke2-coredns has no vclusterdns yet"},
		"the resolver that the view block forwards to": {
			st.Clusters{Host: slices.Concat(st.HostDNS("coredns", st.View), st.Resolver("host"),
				[]string{resolverCorefile("dns/a", resolverLabels, "host")})},
			"cluster.local. settings from ConfigMap dns/resolver"},
		"no permission": {st.Clusters{Forbidden: []string{"configmaps"}},
			"cluster.local. default settings, because of the missing permission to get the ConfigMap kube-system/coredns"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := describe(test.clusters.Take(t).Host.Settings); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestTheDropInImageIsReadAsWhatItRuns(t *testing.T) {
	const (
		dropIn, stock = "the drop-in image, with settings from", "as it will answer once installed"
		renamed       = "example.com/dns:v1"
	)
	for name, test := range map[string]struct {
		dns       st.Workload
		log, want string
		told      bool
	}{
		"by its name":                   {dns: st.DNS("example.com/vcluster-coredns:v1", st.Ready), want: dropIn},
		"with no pod":                   {dns: st.DNS("example.com/vcluster-coredns@sha256:0"), want: dropIn},
		"renamed, by its log":           {dns: st.DNS(renamed, st.Ready), log: "[INFO] drop-in: runs\nCoreDNS-1.15.0\n", want: dropIn},
		"renamed, by the user's word":   {dns: st.DNS(renamed, st.Ready), told: true, want: dropIn},
		"another image, by its log":     {dns: st.DNS(renamed, st.Ready), log: "CoreDNS-1.15.0\n", want: stock},
		"the stock image, by name only": {dns: st.DNS("coredns/coredns:1.12.1", st.Ready), log: "[INFO] drop-in:", want: stock},
	} {
		t.Run(name, func(t *testing.T) {
			source := st.Clusters{Inside: append(test.dns.Manifests(), st.Corefile("kubernetes shop.internal", "pods insecure")),
				Log: test.log}.Source(t)
			source.DropIn = test.told
			taken, err := snapshot.Take(t.Context(), source)
			if err != nil {
				t.Fatal(err)
			}
			if got := taken.Inside.Settings; !strings.HasPrefix(describe(got), "shop.internal. "+test.want) || got.Config.Inside != taken.VCluster || got.Unsure != nil {
				t.Errorf("got %s: %#v", got, got)
			}
		})
	}
}

func TestWhatCannotBeReadIsAnErrorThatNamesTheCause(t *testing.T) {
	for want, test := range map[string]struct {
		clusters st.Clusters
		change   func(*snapshot.Source)
	}{
		"the host has no vCluster team/prod":             {change: func(s *snapshot.Source) { s.VCluster.Name = "prod" }},
		"the host and the vCluster are the same cluster": {change: func(s *snapshot.Source) { s.Virtual = s.Host }},
		"leads to team/dev, not to prod/other": {st.Clusters{Host: []string{st.ControlPlane("prod/other")}},
			func(s *snapshot.Source) { s.VCluster = vcluster.ID{Namespace: "prod", Name: "other"} }},
		"vCluster: missing permission to list services cluster-wide": {clusters: st.Clusters{Forbidden: []string{"services"}}},
		"ConfigMap kube-system/coredns is for a host":                {clusters: st.Clusters{Inside: []string{st.Corefile("vclusterdns cluster.local", "host")}}},
		"ConfigMap kube-system/coredns is for a vCluster":            {clusters: st.Clusters{Host: []string{st.Corefile("vclusterdns cluster.local", "inside team/dev")}}},
		"CoreDNS cannot start with this Corefile: ConfigMap kube-system/coredns:4": {
			clusters: st.Clusters{Host: []string{st.Corefile("vclusterdns cluster.local", "host", "ttl soon")}}},
	} {
		t.Run(want, func(t *testing.T) {
			source := test.clusters.Source(t)
			if test.change != nil {
				test.change(&source)
			}
			taken, err := snapshot.Take(t.Context(), source)
			if err == nil {
				err = taken.Broken()
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
