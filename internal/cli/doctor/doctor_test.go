package doctor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

// A diagnosis is a pair of clusters, and all that doctor finds in it: "CHECK OBJECT", each with a
// text that the finding holds.
type diagnosis struct {
	name     string
	clusters st.Clusters
	want     findings
}

type (
	findings map[string]string
	specs    = map[string]string
)

func (want findings) check(t *testing.T, got []doctor.Finding, report fmt.Stringer) {
	t.Helper()
	var seen []string
	for _, f := range got {
		key := strings.TrimSpace(string(f.Check) + " " + strings.Trim(f.Object.Namespace+"/"+f.Object.Name, "/"))
		if text, ok := want[key]; !ok || !strings.Contains(fmt.Sprintf("%+v", f), text) {
			t.Fatalf("unexpected finding %q; want %q, got:\n%s", key, want, report)
		}
		seen = append(seen, key)
	}
	slices.Sort(seen)
	if len(slices.Compact(seen)) != len(want) {
		t.Fatalf("want %q, got:\n%s", want, report)
	}
}

func diagnose(t *testing.T, tests []diagnosis) {
	t.Helper()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			report := doctor.Examine(t.Context(), test.clusters.Take(t), doctor.Options{})
			test.want.check(t, report.Findings, report)
		})
	}
}

const (
	web  = "clusterIP: 10.96.1.1, selector: {app: web}, ports: [{name: http, port: 80, protocol: TCP}]"
	ours = "labels: {vcluster.loft.sh/controlled-by: vclusterdns}"
)

func onHost(options ...string) string {
	return st.Corefile("vclusterdns cluster.local", append([]string{"host"}, options...)...)
}

func policy(ref, podSelector, egress string) string {
	return st.Object("networking.k8s.io/v1", "NetworkPolicy", ref, "",
		"spec: {policyTypes: [Egress], podSelector: {"+podSelector+"}, egress: ["+egress+"]}")
}

func TestAliases(t *testing.T) {
	billing := st.Service("prod/billing", "", "clusterIP: 10.96.2.1")
	toBilling := specs{"shop/pay": st.AliasTo("billing.prod.svc.cluster.local")}
	diagnose(t, []diagnosis{
		{"healthy", st.Clusters{Synced: specs{"shop/web": web, "shop/front": st.AliasTo("web.shop"),
			"shop/mail": st.AliasTo("mail.example.org")}}, nil},
		{"to nothing", st.Clusters{Synced: specs{"shop/front": st.AliasTo("gone.shop.svc")}},
			findings{"dangling-alias shop/front": "gone.shop.svc.cluster.local does not exist"}},
		{"to an address", st.Clusters{Synced: specs{"shop/front": st.AliasTo("192.0.2.7")}},
			findings{"dangling-alias shop/front": "EndpointSlice"}},
		{"to a headless Service without pods",
			st.Clusters{Synced: specs{"shop/db": "clusterIP: None", "shop/front": st.AliasTo("db.shop")}},
			findings{"dangling-alias shop/front": "has no ready endpoints"}},
		{"to itself", st.Clusters{Synced: specs{"shop/ring": st.AliasTo("ring.shop.svc")}},
			findings{"looping-alias shop/ring": "comes back to"}},
		{"to a host Service", st.Clusters{Synced: toBilling, Host: []string{billing}},
			findings{"dangling-alias shop/pay": "replicate it", "needs-allow-host team/pay-x-shop-x-dev": "`allow_host team/dev prod`"}},
		{"to a host Service that is allowed and mapped",
			st.Clusters{Synced: toBilling, Host: []string{billing, onHost("allow_host team/dev prod")},
				Inside: []string{st.Corefile("vclusterdns cluster.local", "inside team/dev", "host_dns 10.96.0.10",
					"map service prod/billing host-service prod/billing")}}, nil},
		{"to a bare outside name", st.Clusters{Synced: specs{"shop/web": web, "shop/files": st.AliasTo("localhost")}}, nil},
		{"to a host Service, with fallbackHostCluster",
			st.Clusters{Synced: specs{"shop/pay": st.AliasTo("billing.prod")}, Host: []string{billing},
				Inside: []string{strings.Replace(st.Corefile("kubernetes cluster.local", "fallthrough cluster.local"), "/etc/resolv.conf",
					"10.96.0.10", 1)}}, nil},
		{"of another vCluster to an exposed name", st.Clusters{Synced: specs{"shop/web": web},
			Host: []string{onHost("expose team/dev shop"), st.Twin("prod/other", "shop/front", st.AliasTo("web.shop.svc.cluster.local"))}},
			findings{"alias-to-exposed-name prod/front-x-shop-x-other": "team/web-x-shop-x-dev"}},
	})
}

func TestServices(t *testing.T) {
	quota := func(used string) string {
		return st.Object("v1", "ResourceQuota", "team/limits", "", "status: {hard: {count/services: 2}, used: {count/services: "+used+"}}")
	}
	diagnose(t, []diagnosis{
		{"no twin", st.Clusters{Inside: []string{st.Service("shop/web", "", web)}}, findings{"missing-twin shop/web": "the syncer's log"}},
		{"a host Service has the twin's name",
			st.Clusters{Inside: []string{st.Service("shop/web", "", web)}, Host: []string{st.Service("team/web-x-shop-x-dev", "", "")}},
			findings{"missing-twin shop/web": "but not its twin's labels"}},
		{"only the twin has endpoints",
			st.Clusters{Synced: specs{"shop/web": web}, Host: []string{st.Slice("team/web-x-shop-x-dev", "10.244.0.1", true)}},
			findings{"lost-endpoints shop/web": "rescueEndpoints"}},
		{"only the virtual Service has endpoints",
			st.Clusters{Synced: specs{"shop/web": web}, Inside: []string{st.Slice("shop/web", "10.244.0.1", true)}},
			findings{"twin-without-endpoints shop/web": "-n team get pod -l vcluster.loft.sh/managed-by=dev,vcluster.loft.sh/namespace=shop`"}},
		{"kube-dns has no ready endpoint", st.Clusters{Inside: []string{st.Slice("kube-system/kube-dns", "10.244.0.1", false)}},
			findings{"kube-dns-not-ready kube-system/kube-dns": "no pod in the vCluster resolves any name"}},
		{"room in the quota", st.Clusters{Host: []string{quota("1")}}, nil},
		{"a full quota", st.Clusters{Host: []string{quota("2")}}, findings{"quota-used-up team/limits": "(2 of 2)"}},
		{"quotas may not be read", st.Clusters{Forbidden: []string{"resourcequotas"}},
			findings{"not-checked team": "missing permission to list resourcequotas",
				"not-checked": "missing permission to list resourcequotas"}},
	})
}

func TestReplicas(t *testing.T) {
	replica := func(metadata string) []string {
		return []string{st.Service("shop/db", metadata, "clusterIP: None"), st.Slice("shop/db", "10.1.2.3", true)}
	}
	diagnose(t, []diagnosis{
		{"healthy", st.Clusters{Inside: replica(ours)}, nil},
		{"empty", st.Clusters{Inside: replica(ours)[:1]}, findings{"replica-without-endpoints shop/db": "endpoint-sync's log"}},
		{"degraded", st.Clusters{Inside: replica(ours + ", annotations: {vclusterdns/degraded: Refused}")},
			findings{"replica-degraded shop/db": "Refused"}},
		{"vCluster's own", st.Clusters{Inside: replica("labels: {vcluster.loft.sh/controlled-by: vcluster}")},
			findings{"replica-not-taken-over shop/db": "sidecarContainers"}},
		{"behind a policy", st.Clusters{Inside: replica(ours), Host: []string{policy("team/shut", "", "{to: [{podSelector: {}}]}")}},
			findings{"replica-blocked shop/db": `"10.1.2.3/32"`}},
		{"let through by a policy",
			st.Clusters{Inside: replica(ours), Host: []string{policy("team/open", "", "{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}")}}, nil},
	})
}

func TestAPolicyThatAllowsPort53(t *testing.T) {
	const (
		port53   = "{ports: [{port: 53, protocol: UDP}]}"
		tenants  = "matchLabels: {vcluster.loft.sh/managed-by: dev}"
		inShop   = "matchLabels: {vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop}"
		theRule  = `{"protocol":"UDP","port":1053}`
		copyName = "team/dns-x-shop-x-dev"
	)
	virtual, synced := policy("shop/dns", "", port53), strings.Replace(policy(copyName, inShop, port53), "name: dns-x-shop-x-dev,",
		"name: dns-x-shop-x-dev, labels: {vcluster.loft.sh/managed-by: dev}, annotations: {vcluster.loft.sh/object-name: dns, vcluster.loft.sh/object-namespace: shop}", 1)
	diagnose(t, []diagnosis{
		{"a tenant's, synced", st.Clusters{Inside: []string{virtual}, Host: []string{synced}},
			findings{"dns-blocked shop/dns": "Severity:error"}},
		{"a tenant's, not synced", st.Clusters{Inside: []string{virtual}}, findings{"dns-blocked shop/dns": "Severity:warning"}},
		{"the host's", st.Clusters{Host: []string{policy("team/dns", "", port53)}}, findings{"dns-blocked team/dns": theRule}},
		{"and 1053",
			st.Clusters{Inside: []string{policy("shop/dns", "", port53+", {ports: [{port: 1000, endPort: 1100, protocol: UDP}]}")}}, nil},
		{"and 1053, to the host's label", st.Clusters{Inside: []string{policy("shop/dns", "",
			"{to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}, {port: 1053, protocol: UDP}]}")}},
			findings{"dns-blocked shop/dns": "vcluster-kube-dns"}},
		{"beside vCluster's own", st.Clusters{Inside: []string{virtual},
			Host: []string{synced, policy("team/vc-work", tenants, "{to: [{podSelector: {"+tenants+"}}]}")}}, nil},
		{"for pods that are not the vCluster's",
			st.Clusters{Host: []string{policy("team/dns", "matchLabels: {app: endpoint-sync}", port53)}}, nil},
	})
}

func TestOtherModes(t *testing.T) {
	inside := []string{st.Service("shop/web", "", web), st.Service("shop/front", "", st.AliasTo("web.shop")),
		st.Slice("shop/web", "10.244.0.1", true)}
	mapped := func(name, spec string) string {
		return st.Service("dev-shop/"+name, `labels: {vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop},
  annotations: {vcluster.loft.sh/object-name: `+name+`, vcluster.loft.sh/object-namespace: shop}`, spec)
	}
	synced := []string{
		st.Object("v1", "Namespace", "/dev-shop",
			"labels: {vcluster.loft.sh/vcluster-name: dev, vcluster.loft.sh/vcluster-namespace: team}", ""),
		mapped("web", web), mapped("front", st.AliasTo("web.shop")), st.Slice("dev-shop/web", "10.244.0.1", true),
	}
	routable := strings.Replace(st.Twin("team/dev", "shop/db", ""), "labels: {", "labels: {vcluster.loft.sh/controlled-by: vclusterdns, ", 1)
	for mode, test := range map[snapshot.Mode]struct {
		clusters st.Clusters
		note     string
	}{
		snapshot.NamespaceSyncing: {st.Clusters{Inside: inside, Host: synced}, "That name does not answer inside"},
		snapshot.PrivateNodes:     {st.Clusters{Inside: inside, NoTwins: true, Host: []string{routable}}, "private nodes"},
		snapshot.Standalone:       {st.Clusters{Inside: inside, NoHost: true}, "standalone"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			report := doctor.Examine(t.Context(), test.clusters.Take(t), doctor.Options{})
			if report.Mode != mode || len(report.Findings) > 0 || !strings.Contains(strings.Join(report.Notes, ""), test.note) {
				t.Errorf("got the mode %s, and:\n%s", report.Mode, report)
			}
		})
	}
}

func TestAnOptionalCheckThatIsNotPermittedIsSkipped(t *testing.T) {
	for resource, want := range map[string]string{
		"deployments": "Skipped: the resolver, endpoint-sync and route-webhook, on the host: missing permission to list deployments.apps cluster-wide.",
		"pods":        "Skipped: the pods of DNS: missing permission to list pods in kube-system.",
		"pods/log":    "give --drop-in): missing permission to get pods/log in kube-system.",
		"httproutes":  "Skipped: HTTPRoutes on the host: missing permission to list httproutes.gateway.networking.k8s.io in team.",
	} {
		t.Run(resource, func(t *testing.T) {
			dns := st.DNS("example.com/renamed", st.Ready)
			dns.Status = "readyReplicas: 1"
			clusters := st.Clusters{Inside: append(dns.Manifests(), st.Corefile("kubernetes cluster.local")), Forbidden: []string{resource}}
			if report := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{}); len(report.Findings) > 0 || !strings.Contains(report.String(), want) {
				t.Errorf("got:\n%s", report)
			}
		})
	}
}

func TestErrorsComeFirstAndAnyFindingCanBeIgnored(t *testing.T) {
	taken := st.Clusters{
		Synced: specs{"shop/a": st.AliasTo("gone.shop.svc"), "shop/b": st.AliasTo("gone.shop.svc")},
		Host:   []string{st.Object("v1", "ResourceQuota", "team/limits", "", "status: {hard: {services: 0}}")},
	}.Take(t)
	for ignored, want := range map[string]string{
		"":                                    "a b limits",
		"dangling-alias":                      "limits",
		"dangling-alias:shop/a":               "b limits",
		"dangling-alias:team/dev":             "limits",
		"looping-alias:shop/a":                "a b limits",
		"dangling-alias:shop/b quota-used-up": "a",
	} {
		var options doctor.Options
		for _, text := range strings.Fields(ignored) {
			ignore, err := doctor.ParseIgnore(text)
			if err != nil {
				t.Fatal(err)
			}
			options.Ignore = append(options.Ignore, ignore)
		}
		var names []string
		for _, f := range doctor.Examine(t.Context(), taken, options).Findings {
			names = append(names, f.Object.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("ignoring %q leaves %q, want %q", ignored, got, want)
		}
	}
}

// tenantsSlice is the host's copy of the slice shop/manual, with this Service label.
func tenantsSlice(label string) string {
	return st.Object("discovery.k8s.io/v1", "EndpointSlice", "team/manual-x-shop-x-dev", `labels: {kubernetes.io/service-name: `+label+`,
  vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop}, annotations: {vcluster.loft.sh/object-name: manual}`,
		"addressType: IPv4\nendpoints: [{addresses: [10.1.2.3]}]")
}

func TestASliceThatATenantWrote(t *testing.T) {
	with := func(spec string, host ...string) st.Clusters {
		return st.Clusters{Synced: specs{"shop/db": spec}, Inside: []string{st.Slice("shop/db", "10.1.2.3", true)}, Host: host}
	}
	const slice, clusterIP = "untranslated-slice team/manual-x-shop-x-dev", "clusterIP: 10.96.1.2"
	hostsOwn := st.Service("team/db", "", "clusterIP: 10.96.2.2")
	diagnose(t, []diagnosis{
		{"translated", with(clusterIP, tenantsSlice("db-x-shop-x-dev")), nil},
		{"untranslated", with(clusterIP, tenantsSlice("db")),
			findings{slice: "ignores the slice. The ClusterIP of shop/db gets no backend"}},
		{"of a headless Service", with("clusterIP: None", tenantsSlice("db")), findings{slice: "Severity:warning"}},
		{"with a host Service's name", with("clusterIP: None", tenantsSlice("db"), hostsOwn),
			findings{slice: "traffic for the host's Service team/db to the tenant's addresses"}},
		{"of no Service", st.Clusters{Host: []string{tenantsSlice("db")}}, nil},
		{"not a host Service's backend", st.Clusters{Host: []string{tenantsSlice("db"), hostsOwn}}, findings{slice: "Severity:error"}},
	})
}

func TestTheTextShowsFindingsWithOneCauseAsOne(t *testing.T) {
	for name, test := range map[string]struct {
		target     func(i int) string
		paragraphs int
	}{
		"one missing Service":  {func(int) string { return "gone.shop.svc" }, 2},
		"spelled in two ways":  {func(i int) string { return []string{"gone.shop.svc", "gone.shop.svc.cluster.local"}[i%2] }, 2},
		"two missing Services": {func(i int) string { return []string{"gone.shop.svc", "lost.shop.svc"}[i%2] }, 3},
		"a missing namespace":  {func(i int) string { return fmt.Sprintf("service-%d.gone.svc", i) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synced := specs{"shop/other": st.AliasTo("192.0.2.7")}
			for i := range 50 {
				synced[fmt.Sprintf("shop/alias-%02d", i)] = st.AliasTo(test.target(i))
			}
			report := doctor.Examine(t.Context(), st.Clusters{Synced: synced}.Take(t), doctor.Options{})
			text, each := report.String(), 50/(test.paragraphs-1)
			count := fmt.Sprintf("There are %d findings like this: shop/alias-00, ", each)
			if len(report.Findings) != 51 || strings.Count(text, "[error]") != test.paragraphs ||
				!strings.Contains(text, count) || !strings.Contains(text, fmt.Sprintf("and %d more", each-3)) {
				t.Errorf("got %d findings, and:\n%s", len(report.Findings), text)
			}
		})
	}
}
