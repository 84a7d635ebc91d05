package main

import (
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes"
)

func TestFlagsAreRead(t *testing.T) {
	const args = "--service ns/hook --virtual-domain A.Example. --virtual-domain=b,c --webhook-listen [::1]:443"
	f, err := parseFlags(strings.Fields(args), io.Discard)
	want := routes.Options{
		Service: kubename.Ref{Namespace: "ns", Name: "hook"}, ClusterDomain: "cluster.local.",
		VirtualDomains: []string{"a.example.", "b.", "c."},
		Host:           "::1", Port: 443, Listen: ":8080",
	}
	if err != nil || !reflect.DeepEqual(f.Options, want) {
		t.Errorf("got %+v and %v, want %+v", f.Options, err, want)
	}
}

func TestABadFlagIsNamed(t *testing.T) {
	for args, want := range map[string]string{
		"":                                       `--service wants NS/NAME, got ""`,
		"--service hook":                         `--service wants NS/NAME, got "hook"`,
		"--service ns/hook more":                 `only flags are taken, got "more"`,
		"--service ns/hook --listen 8080":        `--listen wants [HOST]:PORT, got "8080"`,
		"--service ns/hook --webhook-listen :0":  `--webhook-listen wants [HOST]:PORT, got ":0"`,
		"--service ns/hook --cluster-domain .":   `--cluster-domain wants a domain such as cluster.local, got "."`,
		"--service ns/hook --virtual-domain a_b": `--virtual-domain wants a domain such as cluster.local, got "a_b"`,
		"--service ns/hook --lameduck -1s":       `--lameduck wants 0 or more, got -1s`,
		"--service ns/hook --kinds Ingress,Pod":  `--kinds wants Ingress, HTTPRoute or TLSRoute, got "Pod"`,
		"--service ns/hook --kinds=":             `--kinds wants Ingress, HTTPRoute or TLSRoute, got ""`,
		"--service ns/hook --namespace-selector (": `--namespace-selector wants a label selector such as team=a, got "(": ` +
			`found '(', expected: !, identifier, or 'end of string'`,
		"--port 1": "unknown flag: --port",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}
