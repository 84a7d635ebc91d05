package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func parseBoth(lists string) (Config, error) {
	return ParseWithToHost([]byte("networking:\n  replicateServices:\n    "+strings.ReplaceAll(lists, "\n", "\n    ")), vcluster.ID{Namespace: "team", Name: "vc"})
}

func TestBothListsAreRead(t *testing.T) {
	ref := func(namespace, name string) kubename.Ref { return kubename.Ref{Namespace: namespace, Name: name} }
	for lists, want := range map[string]Config{
		"fromHost: [{from: a/b, to: c/d, routable: true}]": {Mappings: []Mapping{{ref("a", "b"), ref("c", "d"), Headless, Service, true}}},
		"fromHost: []\ntoHost: []":                         {Mappings: []Mapping{}, ToHost: []HostMapping{}},
		`toHost: [{from: a/b, to: c, endpoints: pods}]`:    {ToHost: []HostMapping{{From: ref("a", "b"), To: ref("team", "c"), Endpoints: Pods}}},
		`toHost: [{from: a/b, to: c}, {from: a/b, to: team/d, type: NodePort, annotations: {example.com/internal: "true"}}]`: {ToHost: []HostMapping{
			{From: ref("a", "b"), To: ref("team", "c"), Endpoints: Pods},
			{From: ref("a", "b"), To: ref("team", "d"), Type: NodePort, Endpoints: Pods, Annotations: map[string]string{"example.com/internal": "true"}},
		}},
		`toHost: [{from: a/b, to: c, type: LoadBalancer, endpoints: backends, externalTrafficPolicy: Local,
  loadBalancerSourceRanges: [192.0.2.0/24, "2001:DB8::/32"], loadBalancerClass: example.com/internal}]`: {ToHost: []HostMapping{{
			From: ref("a", "b"), To: ref("team", "c"), Type: LoadBalancer, Endpoints: Backends, ExternalTrafficPolicy: "Local",
			LoadBalancerSourceRanges: []string{"192.0.2.0/24", "2001:db8::/32"}, LoadBalancerClass: "example.com/internal",
		}}},
	} {
		if got, err := parseBoth(lists); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", lists, err, cmp.Diff(want, got))
		}
	}
	if _, err := parseBoth("toHost:"); !errors.Is(err, ErrNoList) {
		t.Errorf("no list at all: got %v", err)
	}
}

func TestAMistakeAboutTheHostIsReportedWithItsLine(t *testing.T) {
	for lists, want := range map[string]string{
		"toHost: [{from: web, to: web}]":                                                                    "line 3: from wants NS/NAME,",
		"toHost: [{from: a/b}]":                                                                             `line 3: the mapping has no "to"`,
		"toHost: [{from: a/b, to: other/c}]":                                                                "line 3: to wants a NAME in the vCluster's host namespace team",
		"toHost: [{from: a/b, to: b-x-a-x-vc}]":                                                             "line 3: team/b-x-a-x-vc is vCluster's own copy of a/b",
		"toHost: [{from: a/b, to: c, type: ExternalName}]":                                                  "line 3: type wants one of ClusterIP, Headless, NodePort, LoadBalancer",
		"toHost:\n- {from: a/b, to: c}\n- {from: a/c, to: c}":                                               "line 5: team/c is already the target of the mapping at line 4",
		"toHost: [{from: a/b, to: c, endpoints: service}]":                                                  `line 3: endpoints wants one of pods, backends, got "service"`,
		"toHost: [{from: a/b, to: c, loadBalancerSourceRanges: [10.0.0.0/8]}]":                              "line 3: loadBalancerSourceRanges needs type: LoadBalancer",
		"toHost: [{from: a/b, to: c, loadBalancerSourceRanges: 10.0.0.0/8}]":                                "line 3: loadBalancerSourceRanges wants a list",
		"toHost: [{from: a/b, to: c, loadBalancerSourceRanges: [10.0.0.1]}]":                                `wants ranges such as 192.0.2.0/24`,
		"toHost: [{from: a/b, to: c, loadBalancerSourceRanges: [10.0.0.1/8]}]":                              `no bit set past the prefix, got "10.0.0.1/8"`,
		"toHost: [{from: a/b, to: c, type: NodePort, loadBalancerClass: a}]":                                "line 3: loadBalancerClass needs type: LoadBalancer",
		"toHost: [{from: a/b, to: c, loadBalancerClass: a b}]":                                              "line 3: loadBalancerClass wants a name",
		"toHost: [{from: a/b, to: c, externalTrafficPolicy: Local}]":                                        "line 3: externalTrafficPolicy needs type",
		"toHost: [{from: a/b, to: c, externalTrafficPolicy: local}]":                                        "line 3: externalTrafficPolicy wants one of Cluster, Local",
		"toHost: [{from: a/b, to: c, annotations: [a]}]":                                                    "line 3: annotations wants keys and values",
		"toHost: [{from: a/b, to: c, annotations: {\n a: true}}]":                                           `line 4: the annotation "a" wants text, got the bool "true"; put it in quotes`,
		"toHost: [{from: a/b, to: c, annotations: {'a,b': c}}]":                                             `line 3: the annotation "a,b" is no valid key`,
		"toHost: [{from: a/b, to: c, annotations: {vclusterdns/source: x}}]":                                "is reserved",
		"toHost: [{from: a/b, to: c, annotations: {vcluster.loft.sh/object-name: x}}]":                      "is reserved",
		"fromHost: [{from: a/b, to: default/kubernetes, routable: true}]":                                   "line 3: default/kubernetes cannot be routable",
		"toHost: [{from: a/b, to: c}]\nfromHost: [{from: c, to: a/back, routable: true}]":                   "line 4: team/c is made by the mapping at line 3",
		"fromHost:\n- {from: a/b, to: c/a-x-b, routable: true}\n- {from: a/b, to: b-x-c/a, routable: true}": "line 5: team/a-x-b-x-c-x-vc is already the target",
	} {
		if got, err := parseBoth(lists); err == nil || !strings.Contains(err.Error(), want) || got.Mappings != nil || got.ToHost != nil {
			t.Errorf("%s: got %v, %v; want an error with %q", lists, got, err, want)
		}
	}
}
