package values

import (
	"strings"
	"testing"
)

func TestTheCorefileMustStartAndListenWhereTheServiceSends(t *testing.T) {
	const (
		body      = " {\n health\n reload\n kubernetes cluster.local\n}\n"
		wrongPort = "vCluster's Service sends DNS questions to port 1053, where the server block "
	)
	for _, test := range []struct{ name, in, err, warning string }{
		{name: "port 53", in: readTestdata(t, "port-53.yaml"),
			err: "f.yaml:3: controlPlane.coredns.overwriteConfig: Corefile:1: " + wrongPort + `".:53" does not listen; write ` + "`.:1053`"},
		{name: "no port", in: withCorefile("cluster.local" + body), err: "write `cluster.local:1053`"},
		{name: "another port, through a snippet", in: withCorefile("(dns)" + body + ".:5353 {\n import dns\n}"),
			err: wrongPort + `".:5353"`},
		{name: "one zone twice", in: withCorefile(".:1053" + body + ".:1053 {\n whoami\n}"),
			err: `the zone "." already has a server block`},
		{name: "a port that is no number", in: withCorefile(".:dns" + body), err: "Corefile:1: "},
		{name: "a stub zone on port 53", in: withCorefile(".:1053" + body + "corp.example:53 {\n whoami\n}"),
			warning: "write `corp.example:1053`"},
		{name: "an import that only the pod may have", in: withCorefile(".:1053" + body + "import custom/mine"),
			warning: `no file or snippet "custom/mine"`},
		{name: "both ports", in: withCorefile(".:53 .:1053" + body)},
		{name: "a port from a variable", in: withCorefile(".:{$PORT}" + body)},
		{name: "a block behind another", in: withCorefile(".:5353" + body + ".:1053 {\n forward . 127.0.0.1:5353\n}")},
		{name: "a Service with ports of its own",
			in: withCorefile(".:53"+body) + "    service: {spec: {ports: [{port: 53, protocol: UDP}]}}\n"},
		{name: "a Service that only adds a port", err: wrongPort + `".:53"`,
			in: withCorefile(".:53"+body) + "    service: {spec: {ports: [{port: 53, targetPort: 1053}, {port: 9153}]}}\n"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result, err := Rewrite(File{"f.yaml", []byte(test.in)}, optionsAt(""))
			wantError(t, err, test.err)
			if got := strings.Join(result.Warnings, "\n"); !strings.Contains(got, test.warning) || test.warning == "" && got != "" {
				t.Errorf("got the warnings %q, want %q", got, test.warning)
			}
		})
	}
}

func TestValuesForAChartBefore020AreRefused(t *testing.T) {
	const old = "sync: {ingresses: {enabled: true}}"
	for _, test := range []struct{ in, path, want string }{
		{in: readTestdata(t, "old-format.yaml"),
			want: "f.yaml:3: sync.ingresses is a key of vCluster 0.19 and older; run `vcluster convert config`"},
		{in: "syncer: {}", want: "syncer is a top-level key of vCluster 0.19"},
		{in: "rbac: {clusterRole: {create: true}}", want: "rbac.clusterRole.create is a key of vCluster 0.19"},
		{in: "telemetry: {disabled: true}", want: "telemetry.disabled is a key of vCluster 0.19"},
		{in: "isolation: {enabled: true}\nservice: {type: NodePort}", want: "isolation is a top-level key of vCluster 0.19"},
		{in: "vcluster: {image: rancher/k3s}", want: "vcluster.image is a key of vCluster 0.19"},
		{in: "service: {type: NodePort}", want: "vcluster convert config"},
		{in: old + "\n" + domain, want: "sync.ingresses is a key"},
		{in: "vcluster:\n  syncer: {}", want: "f.yaml:2: syncer is a top-level key"},
		{in: "dev:\n  syncer: {}", path: "dev", want: "f.yaml:2: syncer is a top-level key"},
		{in: helmRelease("dev", "vcluster", "  values: {"+old+"}\n"), want: "f.yaml:6: sync.ingresses is a key"},
		{in: helmRelease("dev", "vcluster, version: 0.19.x", ""), want: "f.yaml:5: the chart 0.19.x ignores the keys of vCluster 0.20"},
		{in: application("    targetRevision: v0.15.7\n"), want: "vcluster convert config"},
		{in: application("    targetRevision: 0.36.1\n")},
		{in: helmRelease("dev", "vcluster, version: '>=0.19.0'", "")},
		{in: "coredns: {theirs: true}\nvcluster:\n  " + domain},
	} {
		t.Run(test.in, func(t *testing.T) {
			options := optionsAt(test.path)
			_, err := Rewrite(File{"f.yaml", []byte(test.in)}, options)
			wantError(t, err, test.want)
			options.Image = ""
			_, err = ChartValues(File{"f.yaml", []byte(test.in)}, File{"chart.yaml", nil}, options)
			wantError(t, err, test.want)
		})
	}
}
