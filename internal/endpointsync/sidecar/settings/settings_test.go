package settings

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

var dev = vcluster.ID{Namespace: "team-a", Name: "dev"}

const ownLists = `
networking:
  replicateServices:
    fromHost: [{from: prod/billing, to: shop/billing}, {from: db, to: shop/db}]
    toHost: [{from: shop/web, to: web}, {from: shop/odd, to: Not_A_Name}]`

func fromHost(entries string) string {
	return "networking: {replicateServices: {fromHost: [" + entries + "]}}"
}

// served describes the mappings, or gives the error.
func served(vclusterYAML string, args ...string) string {
	own, err := ParseVClusterConfig([]byte(vclusterYAML), dev)
	if err != nil {
		return err.Error()
	}
	merged, err := Merge(dev, own, ParseFlags(args))
	if err != nil {
		return err.Error()
	}
	if merged.Mappings == nil || merged.ToHost == nil {
		return "a list is absent, so nothing would be removed"
	}
	var words []string
	for _, m := range merged.Mappings {
		words = append(words, fmt.Sprintf("%s>%s:%s", m.From, m.To, m.Type))
	}
	for _, m := range merged.ToHost {
		words = append(words, fmt.Sprintf("%s^%s", m.From, m.To))
	}
	for _, name := range merged.LeftAlone {
		words = append(words, "!"+name.String())
	}
	for _, mistake := range merged.Mistakes {
		words = append(words, "("+mistake.Problem+")")
	}
	return strings.Join(words, " ")
}

func TestMappingsGoOnTopOfVClustersList(t *testing.T) {
	const own = "prod/billing>shop/billing:Headless team-a/db>shop/db:Headless"
	for _, tc := range []struct{ name, config, mappings, want string }{
		{"no list is an empty list", "sync: {}", "", ""},
		{"a null list too", "networking: {replicateServices: {fromHost: null}}", "", ""},
		{"vCluster's toHost stays its own", ownLists, "", own},
		{"a new target is added", ownLists, "fromHost: [{from: a/b, to: c/d}]", own + " a/b>c/d:Headless"},
		{
			"the same target is replaced", ownLists, "fromHost: [{from: eu/billing, to: shop/billing, type: ClusterIP}]",
			"eu/billing>shop/billing:ClusterIP team-a/db>shop/db:Headless",
		},
		{"an empty list takes nothing away", ownLists, "fromHost: []", own},
		{
			"a target of both toHost lists", ownLists, "toHost: [{from: shop/a, to: web}, {from: shop/b, to: api}]",
			own + " shop/b^team-a/api !team-a/web",
		},
		{"an entry twice", fromHost("{from: a/b, to: c/d}, {from: a/b, to: c/d}"), "", "a/b>c/d:Headless"},
		{
			"two sources for one target", fromHost("{from: a/b, to: c/d}, {from: a/c, to: c/d}, {from: a/c, to: c/e}"), "",
			"a/b>c/d:Headless a/c>c/e:Headless (vCluster's fromHost, in the Secret vc-config-dev: " +
				"line 1: c/d is already the target of the mapping at line 1; a target has one source)",
		},
		{
			"a name that no Service can have", fromHost("{from: prod/Billing, to: c/d}, {from: a/c, to: c/e}"), "",
			"a/c>c/e:Headless (vCluster's fromHost, in the Secret vc-config-dev: " +
				`line 1: from wants NS/NAME or NAME, each at most 63 lower-case letters, digits and inner dashes, got "prod/Billing")`,
		},
		{
			"vCluster's entry stands in for a bad one only if it has the same source", ownLists,
			"fromHost: [{from: prod/billing, to: shop/billing, type: 1}, {from: eu/db, to: shop/db, type: 1}, {from: a/b, to: c/d}]",
			"prod/billing>shop/billing:Headless a/b>c/d:Headless" +
				strings.Repeat(` (--mappings: line 1: type wants one of Headless, ClusterIP, LoadBalancer, got the int "1")`, 2),
		},
		{
			"an unknown list", "{}", "fromhost: []\ntoHost: [{from: shop/b, to: api}]",
			`shop/b^team-a/api (--mappings: line 1: unknown key "fromhost" in the text; the keys are fromHost, toHost)`,
		},
		{"JSON", "{}", `{"toHost": [{"from": "shop/b", "to": "api"}]}`, "shop/b^team-a/api"},
		{"document markers, CRLF and a BOM", "{}", "\ufeff---\r\ntoHost:\r\n- {from: shop/b, to: api}\r\n---\r\n", "shop/b^team-a/api"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			args := []string{"sidecar"}
			if tc.mappings != "" {
				args = append(args, "--mappings", tc.mappings)
			}
			if got := served(tc.config, args...); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for _, tc := range []struct {
		config string
		args   []string
		want   string
	}{
		{" \n", []string{"sidecar"}, "it is empty"},
		{"networking: [", []string{"sidecar"}, "not valid YAML"},
		{"networking: {replicateServices: {fromHost: [{from: a/b, to: c}]}}", []string{"sidecar"}, "line 1: to wants NS/NAME"},
		{"controlPlane: {statefulSet: {highAvailability: {replicas: many}}}", []string{"sidecar"}, "line 1"},
		{"{}", []string{"sidecar", "--mappings", "fromHost:\n- {from: a/b, to: c/d, routeable: true}"}, `--mappings: line 2: unknown key "routeable"`},
		{"{}", []string{"sidecar", "--mappings", "networking: {}"}, `unknown key "networking"`},
		{"{}", []string{"sidecar", "--mappings", "- {from: a/b, to: c/d}"}, "wants keys and values, got a list"},
		{"{}", []string{"sidecar", "--mappings", ""}, "no fromHost or toHost list"},
		{"{}", []string{"sidecar", "--mappings", "fromHost:"}, "no fromHost or toHost list"},
		{"{}", []string{"sidecar", "--mappings", "fromHost: []\n---\ntoHost: []"}, "line 3: a second YAML document"},
		{"{}", []string{"sidecar", "--mappings=fromHost: []", "--mappings=toHost: []"}, "given twice"},
		{"{}", []string{"sidecar", "--mappings"}, "needs an argument"},
		{"{}", []string{"sidecar", "--config", "a.yaml"}, "not defined: -config"},
		{"{}", []string{"sidecar", "---release"}, "bad flag syntax"},
		{"{}", []string{"sidecar", "release"}, `only flags are taken, got "release"`},
		{"{}", []string{"sidcar"}, `only flags are taken, got "sidcar"`},
		{"{}", []string{"sidecar", "--", "x"}, `only flags are taken, got "x"`},
		{"{}", []string{"--release", "sidecar"}, "sidecar must be the first argument"},
		{"{}", []string{"sidecar", "--help"}, "never exits"},
		{"{}", []string{"sidecar", "--listen", ":8443"}, "control plane may need that port"},
		{"{}", []string{"sidecar", "--listen", "9155"}, "wants [HOST]:PORT"},
		{"{}", []string{"sidecar", "--host-domain", "a_b"}, "wants a domain"},
		{"{}", []string{"sidecar", "--pod", "dev-0"}, "wants HOST_NS/POD"},
		{"{}", []string{"sidecar", "--virtual-server", "dev.team-a"}, "wants https://"},
	} {
		if got := served(tc.config, tc.args...); !strings.Contains(got, tc.want) {
			t.Errorf("%q with %q: got %q, want %q", tc.config, tc.args, got, tc.want)
		}
	}
}

func TestTheFlagsAfterAMistakeStillSayWhereToReportIt(t *testing.T) {
	flags := ParseFlags([]string{"sidecar", "--listen=:8080", "--wrong", "word", "--pod", "team-a/dev-0"})
	if flags.Mistake == nil || flags.Listen != DefaultListen || flags.Pod.String() != "team-a/dev-0" {
		t.Errorf("got %+v", flags)
	}
}

func TestTheSidecarIsToldFromOtherContainers(t *testing.T) {
	for _, tc := range []struct {
		container corev1.Container
		want      bool
	}{
		{corev1.Container{Name: "endpoint-sync", Image: "r.example/a:v1", Args: []string{"sidecar", "--release"}}, true},
		{corev1.Container{Name: "a", Image: "r.example/endpoint-sync:v1", Args: []string{"sidecar", "--release"}}, true},
		{corev1.Container{Name: "a", Command: []string{"/endpoint-sync", "sidecar"}, Args: []string{"--release"}}, true},
		{corev1.Container{Name: "thanos", Image: "r.example/thanos:v1", Args: []string{"sidecar"}}, false},
		{corev1.Container{Name: "endpoint-sync", Args: []string{"--config", "a.yaml", "--vcluster=a/b"}}, false},
		{corev1.Container{Name: "endpoint-sync", Args: []string{"--release"}}, true},
	} {
		flags, _, found := Find(corev1.PodSpec{Containers: []corev1.Container{{Name: "syncer"}, tc.container}})
		if found != tc.want || flags.Release != tc.want || flags.Mistake != nil {
			t.Errorf("%+v: found is %t, with %+v", tc.container, found, flags)
		}
	}
}
