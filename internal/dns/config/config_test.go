package config

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// block puts the first option on line 3. A semicolon starts a new line.
func block(options string) string {
	return ".:53 {\nvclusterdns cluster.local {\n" + strings.ReplaceAll(options, "; ", "\n") + "\n}\n}\n"
}

// parseCorefile returns the options of each server block, as CoreDNS would have the plugin read them.
func parseCorefile(text string) (all []*Options, err error) {
	blocks, err := caddyfile.Parse("Corefile", strings.NewReader(text), nil)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if tokens := block.Tokens[Name]; len(tokens) > 0 {
			options, err := Parse(new(caddyfile.NewDispenserTokens("Corefile", tokens)), block.Keys)
			if err != nil {
				return nil, err
			}
			options.Overlay = len(block.Tokens["kubernetes"]) > 0
			all = append(all, options)
		}
	}
	return all, nil
}

func parse(t *testing.T, corefile string) Options {
	t.Helper()
	all, err := parseCorefile(corefile)
	if err != nil || len(all) != 1 {
		t.Fatalf("got %d blocks and the error %v", len(all), err)
	}
	return *all[0]
}

func TestEveryOptionIsRead(t *testing.T) {
	vc := vcluster.ID{Namespace: "team", Name: "dev"}
	for options, change := range map[string]func(*Options){
		"host":                    func(*Options) {},
		"inside; show_host_names": func(o *Options) { o.LearnInside, o.ShowHostNames = true, true },
		"host b a b; kubeconfig /file ctx; ttl 0; pods insecure; fallthrough; startup_timeout 1m": func(o *Options) {
			o.Namespaces, o.Kubeconfig, o.KubeContext, o.TTL = []string{"a", "b"}, "/file", "ctx", 0
			o.InsecurePods, o.Fallthrough, o.StartupTimeout = true, []string{"."}, time.Minute
		},
		"host; virtual_domain One.Example two.example.; allow_host * dns; allow_host team/dev prod; expose team/dev a; expose team/dev b": func(o *Options) {
			o.VirtualDomains = []string{"one.example.", "two.example."}
			o.AllowHost = map[resolve.Allowance]bool{{Namespace: "dns"}: true, {VCluster: vc, Namespace: "prod"}: true}
			o.Expose = map[string]vcluster.ID{"a": vc, "b": vc}
		},
		"show_host_names; host_domain host.example; fallthrough 10.0.0.0/8; host_dns 10.0.0.10 fd00::a [fd00::b]:5353; inside team/dev": func(o *Options) {
			o.Inside, o.ShowHostNames, o.HostDomain, o.Fallthrough = vc, true, "host.example.", []string{"10.in-addr.arpa."}
			o.HostDNS = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.10:53"), netip.MustParseAddrPort("[fd00::a]:53"), netip.MustParseAddrPort("[fd00::b]:5353")}
		},
	} {
		want := Options{Config: resolve.Config{Zones: []string{"cluster.local."}, TTL: 5, HostDomain: "cluster.local."}, StartupTimeout: 5 * time.Second}
		change(&want)
		for _, corefile := range []string{block(options), "\ufeff" + strings.ReplaceAll(block(options), "\n", " # note\r\n")} {
			got := parse(t, corefile)
			if got.Lines = nil; !reflect.DeepEqual(got, want) {
				t.Errorf("%q gives\n%+v, want\n%+v", corefile, got, want)
			}
		}
	}
}

func TestZonesDefaultToTheServerBlocks(t *testing.T) {
	got := parse(t, "Cluster.Local:53 dns://10.0.0.0/8 {\nvclusterdns {\nhost\n}\nkubernetes\n}")
	if want := []string{"cluster.local.", "10.in-addr.arpa."}; !reflect.DeepEqual(got.Zones, want) || !got.Overlay {
		t.Errorf("the zones are %v, want %v; overlay is %v", got.Zones, want, got.Overlay)
	}
}

func badCorefiles() map[string]string {
	const in = "inside team/dev; host_dns 10.0.0.10; "
	return map[string]string{
		".:53 {\nvclusterdns cluster.local\n}":                                          "Corefile:2: vclusterdns wants either inside HOST_NS/NAME or host",
		".:53 {\nvclusterdns in-addr.arpa {\nhost\n}\n}":                                "Corefile:2: vclusterdns wants a forward zone",
		".:53 {\nvclusterdns a..b {\nhost\n}\n}":                                        `Corefile:2: vclusterdns wants ZONES..., got "a..b"`,
		".:53 {\nvclusterdns a {\nhost\n}\nvclusterdns b\n}":                            "Corefile:5: vclusterdns is given twice in one server block, first at Corefile:2",
		block("host; ttl 5 {; x; }"):                                                    "Corefile:4: ttl takes no block",
		block("host; noendpoints"):                                                      `Corefile:4: unknown option "noendpoints"; the options are inside, host,`,
		block("inside vcluster"):                                                        `Corefile:3: inside wants HOST_NS/NAME, got "vcluster"`,
		block("inside a/b c/d"):                                                         `Corefile:3: inside wants HOST_NS/NAME, got "a/b c/d"`,
		block("inside a/b; host"):                                                       "Corefile:4: host cannot go with inside, at Corefile:3",
		block("host; host"):                                                             "Corefile:4: host is given twice, first at Corefile:3",
		block("host Prod"):                                                              `Corefile:3: host wants [NAMESPACE...], got "Prod"`,
		block("host; ttl 3601"):                                                         `Corefile:4: ttl wants SECONDS from 0 to 3600, got "3601"`,
		block("host; ttl -1"):                                                           `Corefile:4: ttl wants SECONDS from 0 to 3600, got "-1"`,
		block("host; pods verified"):                                                    `Corefile:4: pods wants disabled|insecure, got "verified"`,
		block("host; startup_timeout 5"):                                                `Corefile:4: startup_timeout wants DURATION such as 5s, got "5"`,
		block("host; kubeconfig"):                                                       "Corefile:4: kubeconfig wants FILE [CONTEXT], got nothing",
		block("host; host_domain a.example"):                                            "Corefile:4: host_domain works only with: inside HOST_NS/NAME",
		block("host; map hostname a ip ::1"):                                            "Corefile:4: map works only with: inside",
		block("inside a/b; expose a/b c"):                                               "Corefile:4: expose works only with: host",
		block("inside a/b; allow_host * c"):                                             "Corefile:4: allow_host works only with: host",
		block("inside a/b; show_host_names on"):                                         `Corefile:4: show_host_names wants no arguments, got "on"`,
		block("inside a/b; host_dns kube-dns"):                                          `Corefile:4: host_dns wants ADDRESS... (each IP or IP:PORT), got "kube-dns"`,
		block("host; allow_host a/b"):                                                   "Corefile:4: allow_host wants HOST_NS/NAME|* NAMESPACE...",
		block("host; expose a/b *"):                                                     "Corefile:4: expose has no wildcard",
		block("host; expose * a"):                                                       "Corefile:4: expose wants HOST_NS/NAME VIRTUAL_NAMESPACE...",
		block("host; expose a/b svc"):                                                   `Corefile:4: expose cannot give away the namespace "svc"`,
		block("host; expose a/b n; expose a/c n"):                                       `Corefile:5: expose gives the namespace "n" to a/c, but a/b already has it`,
		block("host a; expose a/b n"):                                                   "Corefile:4: expose needs host with no namespaces",
		block("inside a/b; map service a/b host-service c/d"):                           "Corefile:4: map to the host needs host_dns",
		block(in + "map service a/b"):                                                   "Corefile:5: map wants SOURCE_KIND SOURCE TARGET_KIND TARGET",
		block(in + "map pod a/b ip ::1"):                                                "Corefile:5: map wants a source of the form",
		block(in + "map hostname a.*.b ip ::1"):                                         "Corefile:5: map wants a source of the form",
		block(in + "map service a/b ip 1.2.3"):                                          "Corefile:5: map service wants a target of the form",
		block(in + "map service a/b hostname 1.2.3.4"):                                  "Corefile:5: map service wants a target of the form",
		block(in + "map service a/b hostname c d"):                                      "Corefile:5: map service wants a target of the form",
		block(in + "map service a/b vcluster-service a/b/c"):                            "Corefile:5: map service wants a target of the form",
		block(in + "map service a/b host-namespace c"):                                  "Corefile:5: map service wants a target of the form",
		block(in + "map namespace a ip ::1"):                                            "Corefile:5: map namespace wants a target of the form host-namespace NS",
		block(in + "map hostname a hostname *.b"):                                       "Corefile:5: map to hostname *.SUFFIX wants a source",
		block(in + "map hostname A.b hostname a.b."):                                    "Corefile:5: map \"hostname A.b hostname a.b.\" maps a name to itself",
		block(in + "map hostname *.a hostname *.a"):                                     "maps a name to itself",
		block(in + "map hostname *.a hostname x.a"):                                     "maps a name to itself",
		block(in + "map service n/s vcluster-service team/dev/n/s"):                     "maps a name to itself",
		block(in + "map service n/s hostname s.n.svc.cluster.local"):                    "maps a name to itself",
		block(in + "map service n/s ip ::1; map hostname s.n.svc.cluster.local ip ::2"): "Corefile:6: map has the same source as the rule at Corefile:5",
	}
}

func TestAnErrorGivesTheLineAndTheRightForm(t *testing.T) {
	for corefile, want := range badCorefiles() {
		if _, err := parseCorefile(corefile); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", corefile, err, want)
		}
	}
}

func TestASettingWithNoEffectIsNamed(t *testing.T) {
	overlay := func(options string) string { return strings.Replace(block(options), "}\n}", "}\nkubernetes\n}", 1) }
	for corefile, want := range map[string]string{
		overlay("host; pods insecure"):            "Corefile:4: pods has no effect",
		overlay("host; fallthrough"):              "Corefile:4: fallthrough has no effect",
		block("inside a/b; host_dns 10.0.0.10"):   "Corefile:4: host_dns has no effect",
		block("host; pods insecure; fallthrough"): "",
	} {
		options := parse(t, corefile)
		if got := strings.Join(options.Unused(), "\n"); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", corefile, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for corefile := range badCorefiles() {
		f.Add(corefile)
	}
	f.Add(block("inside a/b; host_dns ::1; map hostname *.a hostname *.b; map namespace a host-namespace b"))
	f.Fuzz(func(t *testing.T, corefile string) {
		if strings.Contains(corefile, "import") || strings.Contains(corefile, "{$") || strings.Contains(corefile, "{%") {
			return // these read files and the environment, in CoreDNS's own parser
		}
		all, _ := parseCorefile(corefile)
		for _, options := range all {
			if len(options.Zones) == 0 || options.TTL > maxTTL || resolve.CheckMaps(&options.Config) != nil {
				t.Errorf("%q gives %+v", corefile, options)
			}
		}
	})
}
