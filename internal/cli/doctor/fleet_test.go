package doctor_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

// syncedDNS are the host's copies of the DNS pods of team/dev.
func syncedDNS(pods ...string) []string {
	dns := st.DNS(dropInImage, pods...)
	dns.Ref, dns.Labels = "team/coredns", dns.Labels+", vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: kube-system"
	dns.Mounts = map[string]string{"/etc/coredns": "coredns-x-kube-system-x-dev"}
	return dns.Manifests()[1:]
}

func TestEveryVClusterFromTheHost(t *testing.T) {
	ready := func(more ...string) []string { return append(syncedDNS(st.Ready), more...) }
	corefile := func(text string) string {
		return st.ConfigMap("team/coredns-x-kube-system-x-dev", "", "Corefile", text)
	}
	controlPlane := func(kind, metadata, replicas string) []string {
		return []string{st.Object("apps/v1", kind, "team/dev", "labels: {app: vcluster, release: dev"+metadata+"}",
			"spec: {replicas: "+replicas+"}")}
	}
	for _, test := range []struct {
		diagnosis
		says string
	}{
		{diagnosis{"healthy", st.Clusters{
			Synced: specs{"shop/db": "clusterIP: None", "shop/to-db": st.AliasTo("db.shop"),
				"shop/api": st.AliasTo("kubernetes.default.svc")},
			Host: ready(st.Slice("team/db-x-shop-x-dev", "10.244.0.1", true)),
		}, nil}, "1/1 ready, " + dropInImage},
		{diagnosis{"an alias to one pod", st.Clusters{
			Synced: specs{"shop/db": "clusterIP: None", "shop/first": st.AliasTo("db-0.db.shop.svc"),
				"shop/second": st.AliasTo("db-1.db.shop.svc")},
			Host: ready(strings.Replace(st.Slice("team/db-x-shop-x-dev", "10.244.0.1", true), "conditions:",
				"targetRef: {name: db-0-x-shop-x-dev}, conditions:", 1)),
		}, findings{"dangling-alias shop/second": "NXDOMAIN"}}, ""},
		{diagnosis{"a headless Service with no pod",
			st.Clusters{Synced: specs{"shop/db": "clusterIP: None", "shop/to-db": st.AliasTo("db.shop")}, Host: ready()},
			findings{"dangling-alias shop/to-db": "a backend of shop/db"}}, ""},
		{diagnosis{"embedded DNS", st.Clusters{Host: []string{st.Slice("team/kube-dns-x-kube-system-x-dev", "10.244.0.1", true)}}, nil},
			"shared-nodes"},
		{diagnosis{"paused", st.Clusters{Host: controlPlane("StatefulSet", "", "0")}, nil}, "paused"},
		{diagnosis{"asleep", st.Clusters{Host: controlPlane("Deployment", ", loft.sh/sleep-mode: 'true'", "1")}, nil}, "paused"},
		{diagnosis{"a neighbour with private nodes", st.Clusters{Host: ready(st.ControlPlane("prod/own"))}, nil}, "private-nodes"},
		{diagnosis{"no DNS pod", st.Clusters{Host: controlPlane("StatefulSet", "", "1")},
			findings{"kube-dns-not-ready kube-system/kube-dns": "`vcluster connect dev -n team --context host -- kubectl -n kube-system scale"}}, "vCluster team/dev"},
		{diagnosis{"a stuck rollout", st.Clusters{Host: syncedDNS(st.Ready, noImage)},
			findings{"rollout-stuck kube-system/coredns": "ImagePullBackOff"}}, "1/2 ready"},
		{diagnosis{"a tenant's broken Corefile", st.Clusters{Host: ready(corefile(". {\n"))}, findings{"broken-corefile": "never closed"}}, ""},
		{diagnosis{"a custom domain",
			st.Clusters{Host: ready(corefile(st.ServerBlock("kubernetes shop.internal cluster.local")), onHost())},
			findings{"missing-virtual-domain": "`virtual_domain shop.internal`"}}, ""},
		{diagnosis{"a misspelt target",
			st.Clusters{Host: ready(), Synced: specs{"shop/web": web, "shop/front": st.AliasTo("wbe.shop.svc")}},
			findings{"dangling-alias shop/front": "web.shop.svc"}}, ""},
		{diagnosis{"an alias and a route to a replica",
			st.Clusters{Synced: specs{"shop/pay": st.AliasTo("billing.shop.svc")}, Host: slices.Concat(
				ready(st.Service("prod/billing", "", ""), st.SyncedRoute("Ingress", "shop", "", "billing")),
				endpointSync("team/dev", "fromHost: [{from: prod/billing, to: shop/billing}]", st.Ready),
			)}, findings{"route-to-replica team/shop-x-shop-x-dev": "routable"}}, ""},
		{diagnosis{"the resolver of two vClusters is down",
			st.Clusters{Host: append(ready(st.ControlPlane("prod/own")), st.Resolver("host")...)},
			findings{"resolver-not-ready dns/resolver": "VCluster: "}}, "1 finding"},
	} {
		t.Run(test.name, func(t *testing.T) {
			all, err := snapshot.TakeAll(t.Context(), test.clusters.Source(t))
			if err != nil {
				t.Fatal(err)
			}
			fleet := doctor.ExamineAll(all, doctor.Options{})
			test.want.check(t, fleet.Findings, fleet)
			if !strings.Contains(fleet.String(), test.says) {
				t.Errorf("want %q in:\n%s", test.says, fleet)
			}
		})
	}
}
