package install

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ name, values, want string }{
		{"mistyped part", "resolvers: {enabled: true}", "resolvers"},
		{"mistyped key", "resolver: {enabeld: true}", "enabeld"},
		{"mistyped nested key", "resolver: {service: {clusterIp: 10.96.0.53}}", "clusterIp"},
		{"mistyped list", "endpointSync: {fromhost: []}", "fromhost"},
		{"mistyped key of a mapping", "endpointSync: {fromHost: [{from: a/b, to: a/b, tpye: ClusterIP}]}", "tpye"},
		{"mistyped key of a peer", "networkPolicy: {dnsFrom: [{podSelector: {matchLabel: {a: b}}}]}", "matchLabel"},
		{"mistyped key of an address block", "networkPolicy: {dnsFrom: [{ipBlock: {cidr: 10.0.0.0/8, excepts: []}}]}", "excepts"},
		{"switch as text", `deleteProtection: {enabled: "false"}`, "enabled"},
		{"list left empty by a slip", "endpointSync: {fromHost: null}", "fromHost"},
		{"two sources for one replica", "endpointSync: {fromHost: [{from: a/b, to: c/d}, {from: a/e, to: c/d}]}",
			"maps both a/b and a/e to c/d"},
		{"ranges without a load balancer", "endpointSync: {toHost: [{from: a/b, to: c, loadBalancerSourceRanges: [10.0.0.0/8]}]}",
			"need type: LoadBalancer"},
		{"no image", `resolver: {image: ""}`, "resolver.image is required"},
		{"no vCluster", `endpointSync: {vcluster: ""}`, "endpointSync.vcluster is required"},
		{"vCluster without its namespace", "endpointSync: {vcluster: dev}", "vcluster"},
		{"expose without every namespace",
			"resolver: {namespaces: [team-a], expose: [{vcluster: team-a/dev, namespaces: [shop]}]}", "leave resolver.namespaces empty"},
		{"allowHost in an unwatched namespace", "resolver: {namespaces: [team-a], allowHost: [{vcluster: team-a/dev, namespaces: [databases]}]}", "databases, which is not watched"},
		{"namespace exposed twice", "resolver: {expose: [{vcluster: a/b, namespaces: [shop]}, {vcluster: c/d, namespaces: [shop]}]}", "to a/b and again to c/d"},
		{"namespace svc exposed", "resolver: {expose: [{vcluster: a/b, namespaces: [svc]}]}", "cannot take the namespace svc"},
		{"resolver as its own upstream", "resolver: {upstream: ['10.96.0.53:53'], service: {clusterIP: 10.96.0.53}}",
			"the resolver itself"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			output, err := hostRelease.helm(t, "template", []string{resolverValues + syncValues, tc.values})
			if err == nil {
				t.Fatal("Helm took the values")
			}
			wantText(t, output, tc.want)
		})
	}
}

func TestTheListHasNoDefault(t *testing.T) {
	t.Parallel()
	const values = "endpointSync: {enabled: true, image: registry.example.com/endpoint-sync:v1, vcluster: team-a/dev}"
	_, err := syncRelease.helm(t, "template", []string{values})
	wantError(t, err, "endpointSync.fromHost is required")

	if got := renderedMappings(t, values, "endpointSync: {fromHost: []}"); len(got) != 0 {
		t.Errorf("an empty list gives %v", got)
	}
}

// renderedMappings reads the rendered config with endpoint-sync's own parser.
func renderedMappings(t *testing.T, values ...string) []string {
	t.Helper()
	text, _, err := unstructured.NestedString(syncRelease.render(t, values...)["ConfigMap team-a/dev-endpoint-sync"].Object,
		"data", "config.yaml")
	lab.Check(t, err)
	parsed, err := config.Parse([]byte(text), devID)
	lab.Check(t, err)
	var mappings []string
	for _, mapping := range parsed.Mappings {
		mappings = append(mappings, fmt.Sprint(mapping.From, " ", mapping.To))
	}
	return mappings
}

// Helm reports every refused value at once, so one run tries a text in every place.
func TestNoValueCanAddAWordToTheCorefileOrTheArguments(t *testing.T) {
	t.Parallel()
	const values = `
resolver:
  clusterDomain: "cluster.local%[1]s"
  namespaces: ["team-a%[1]s"]
  virtualDomains: ["dev.internal%[1]s"]
  allowHost: [{vcluster: "*%[1]s", namespaces: ["databases%[1]s"]}]
  expose: [{vcluster: "team-a/dev%[1]s", namespaces: ["shop%[1]s"]}]
  upstream: ["192.0.2.1%[1]s"]
  ttl: "5%[1]s"
  service: {clusterIP: "10.96.0.53%[1]s"}
endpointSync:
  vcluster: "team-a/dev%[1]s"
  fromHost: [{from: "a/b%[1]s", to: "c/d%[1]s"}]
`
	for _, text := range []string{` x`, `\n`, `\n}\nlog`, `#`, `\"`, `{$HOME}`} {
		output, err := hostRelease.helm(t, "template", []string{resolverValues + syncValues, fmt.Sprintf(values, text)})
		if err == nil {
			t.Fatalf("Helm took %s", text)
		}
		for _, key := range []string{
			"resolver/clusterDomain", "namespaces/0", "virtualDomains/0", "allowHost/0/vcluster", "allowHost/0/namespaces/0", "expose/0/vcluster",
			"expose/0/namespaces/0", "upstream/0", "ttl", "clusterIP", "endpointSync/vcluster", "fromHost/0/from", "fromHost/0/to",
		} {
			wantText(t, strings.ReplaceAll(output, ".", "/"), key) // an older Helm writes paths with dots
		}
	}
}

func TestFreeTextStaysText(t *testing.T) {
	t.Parallel()
	const text = "a: b # \"c\" {{ .Release.Name }}\n---\nkind: Secret\n"
	quoted, err := json.Marshal(text)
	lab.Check(t, err)
	pod := fmt.Sprintf("{podAnnotations: {note: %[1]s}, nodeSelector: {note: %[1]s}, priorityClassName: %[1]s, imagePullSecrets: [{name: %[1]s}], tolerations: [{value: %[1]s}]}", quoted)
	plain := hostRelease.render(t, resolverValues+syncValues)
	objects := hostRelease.render(t, resolverValues+syncValues, "resolver: "+pod+"\nendpointSync: "+pod)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(plain)), slices.Sorted(maps.Keys(objects))); diff != "" {
		t.Errorf("the text changed the set of objects:\n%s", diff)
	}
	for _, name := range []string{"Deployment vclusterdns/vclusterdns-resolver", "Deployment team-a/dev-endpoint-sync"} {
		var deployment appsv1.Deployment
		lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[name].Object, &deployment, true))
		pod := deployment.Spec.Template
		got := []string{pod.Annotations["note"], pod.Spec.NodeSelector["note"], pod.Spec.PriorityClassName,
			pod.Spec.ImagePullSecrets[0].Name, pod.Spec.Tolerations[0].Value}
		if diff := cmp.Diff(slices.Repeat([]string{text}, len(got)), got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestNamesThatLookLikeNumbersOrSwitchesStayNames(t *testing.T) {
	t.Parallel()
	objects := release{"123", "no"}.render(t, resolverValues+syncValues, `
resolver: {namespaces: ["1e3", "null"]}
endpointSync: {vcluster: "010/true", fromHost: [{from: "off/on", to: "0x1/y"}]}
networkPolicy: {enabled: true}`)
	namespaces := map[string]bool{}
	for name, object := range objects {
		namespaces[object.GetNamespace()] = true
		if instance := object.GetLabels()["app.kubernetes.io/instance"]; instance != "no" {
			t.Errorf("%s belongs to the release %q", name, instance)
		}
	}
	if diff := cmp.Diff([]string{"010", "123", "1e3", "null", "off"}, slices.Sorted(maps.Keys(namespaces))); diff != "" {
		t.Error(diff)
	}
	got := renderedMappings(t, syncValues, `endpointSync: {fromHost: [{from: "null", to: "010/y"}, {from: "no", to: "1e3/on"}]}`)
	if diff := cmp.Diff([]string{"team-a/null 010/y", "team-a/no 1e3/on"}, got); diff != "" {
		t.Error(diff)
	}
}
