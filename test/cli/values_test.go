package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	image     = "registry.example.com/vclusterdns/coredns:v1"
	svcAHost  = "svc-a-x-a-x-vcluster.vcluster.svc.cluster.local"
	svcBHost  = "svc-b-x-b-x-vcluster.vcluster.svc.cluster.local"
	svcBReply = "NOERROR svc-a.a.svc.cluster.local. 10.96.235.165"
)

func valuesArgs(file string, flags ...string) []string {
	return slices.Concat([]string{"values", "-f", file, "--vcluster", lab.ScenarioVCluster, "--image", image}, flags)
}

// corefileFor returns the Corefile that values prints for a vcluster.yaml, and what it says of it.
// It holds every result to the promise that a second run, without the flags, changes nothing.
func corefileFor(t *testing.T, vclusterYAML string, flags ...string) (corefile, remarks string) {
	t.Helper()
	first := shell{stdin: vclusterYAML}.vclusterdns(t, valuesArgs("-", flags...)...).expect(t, 0)
	second := shell{stdin: first.stdout}.vclusterdns(t, valuesArgs("-")...).expect(t, 0)
	if diff := cmp.Diff(first.stdout, second.stdout); diff != "" {
		t.Fatalf("a second run changes the file:\n%s", diff)
	}
	return corefileIn(t, first.stdout), first.stderr
}

func corefileIn(t *testing.T, vclusterYAML string) string {
	t.Helper()
	var file struct {
		ControlPlane struct {
			CoreDNS struct{ OverwriteConfig string }
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(vclusterYAML), &file))
	return file.ControlPlane.CoreDNS.OverwriteConfig
}

func overwriteConfig(corefile string) string {
	return fmt.Sprintf("controlPlane:\n  coredns:\n    overwriteConfig: %q\n", corefile)
}

func expectAnswers(t *testing.T, server *lab.DNSServer, answers map[string]string) {
	t.Helper()
	lab.Need(t, "dig")
	for name, want := range answers {
		reply, err := lab.Dig(t.Context(), server.Addr, name, "A")
		lab.Check(t, err)
		if err := lab.Expect(reply.Msg, want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestThePrintedCorefileStartsAndAnswers(t *testing.T) {
	t.Parallel()
	hostDNS := []string{"--host-dns", serve(t, hostCoreDNS, hostCorefile()).Addr}
	for _, test := range []struct {
		name, yaml string
		flags      []string
		remark     string
		answers    map[string]string
	}{
		{name: "the default", remark: "vCluster will pull " + image, answers: map[string]string{
			"svc-b.b.svc.cluster.local":       svcBReply,
			svcAHost:                          "NOERROR 10.96.235.165",
			"outside.b.svc.cluster.local":     "NOERROR www.example.org. 192.0.2.80",
			"10-244-0-10.a.pod.cluster.local": "NOERROR 10.244.0.10",
			"node-1.nodes.vcluster.com":       "NOERROR 10.96.224.238",
			"billing.prod.svc.cluster.local":  "NXDOMAIN -",
		}},
		{name: "show-host-names", flags: []string{"--show-host-names"}, answers: map[string]string{
			"svc-b.b.svc.cluster.local": "NOERROR " + svcBHost + ". " + svcAHost + ". 10.96.235.165",
			"node-1.nodes.vcluster.com": "NOERROR vcluster.vcluster.svc.cluster.local. 10.96.224.238",
		}},
		{name: "host-domain", flags: []string{"--host-domain", "host.internal"}, answers: map[string]string{
			"svc-a-x-a-x-vcluster.vcluster.svc.host.internal": "NOERROR 10.96.235.165",
			svcAHost: "NXDOMAIN -",
		}},
		{name: "clusterDomain", yaml: "networking: {advanced: {clusterDomain: shop.internal}}", answers: map[string]string{
			"short.b.svc.shop.internal": "NOERROR svc-a.a.svc.shop.internal. 10.96.235.165",
			"svc-b.b.svc.cluster.local": svcBReply,
		}},
		{name: "fallbackHostCluster", yaml: "networking: {advanced: {fallbackHostCluster: true}}",
			flags: hostDNS, answers: map[string]string{
				"svc-b.b.svc.cluster.local":      svcBReply,
				"billing.prod.svc.cluster.local": "NOERROR 10.96.2.1",
				"www.example.org":                "NOERROR 192.0.2.80",
			}},
		{name: "proxyKubelets", yaml: "networking: {advanced: {proxyKubelets: {byHostname: false}}}", answers: map[string]string{
			"node-1.nodes.vcluster.com": "NXDOMAIN -",
		}},
		{name: "resolveDNS", yaml: resolveDNS, flags: hostDNS, remark: "now the Corefile's map rules", answers: map[string]string{
			"billing.a.svc.cluster.local":     "NOERROR 10.96.2.1",
			"invoices.host.svc.cluster.local": "NOERROR 10.96.2.1",
			"peer.example":                    "NOERROR 10.96.235.165",
			"fixed.example":                   "NOERROR 192.0.2.9",
			"www.old.example":                 "NOERROR www.example.org. 192.0.2.80",
		}},
		{name: "overwriteConfig", answers: map[string]string{"svc-b.b.svc.cluster.local": svcBReply,
			"own.example": "NOERROR 192.0.2.1", svcAHost: "NOERROR 10.96.235.165"},
			yaml: overwriteConfig(".:1053 {\n  health\n  ready\n  kubernetes cluster.local {\n    ttl 30\n  }\n  hosts {\n    192.0.2.1 own.example\n    fallthrough\n  }\n}\n")},
		{name: "overwriteConfig of the embedded CoreDNS", remark: "loses the plugin `vcluster`",
			answers: map[string]string{"svc-b.b.svc.cluster.local": svcBReply},
			yaml:    overwriteConfig(".:1053 {\n  health\n  ready\n  vcluster\n  kubernetes cluster.local {\n    kubeconfig /data/vcluster/admin.conf\n  }\n}\n")},
		{name: "the overlay", remark: "`pods verified`; vclusterdns runs before it as an overlay",
			yaml: overwriteConfig(".:1053 {\n  health\n  ready\n  kubernetes cluster.local {\n    pods verified\n  }\n}\n"), answers: map[string]string{
				"short.b.svc.cluster.local":       svcBReply,
				svcAHost:                          "NOERROR 10.96.235.165",
				"svc-a.a.svc.cluster.local":       "NOERROR 10.96.235.165",
				"10-244-0-10.a.pod.cluster.local": "NOERROR 10.244.0.10",
				"10-244-0-99.a.pod.cluster.local": "NXDOMAIN -",
			}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			corefile, remarks := corefileFor(t, test.yaml, test.flags...)
			if !strings.Contains(remarks, test.remark) {
				t.Errorf("want the remark %q, got %q", test.remark, remarks)
			}
			expectAnswers(t, serve(t, virtualCoreDNS, corefile), test.answers)
		})
	}
}

func TestWithoutAVClusterThePrintedCorefileLearnsItsOwn(t *testing.T) {
	t.Parallel()
	printed := shell{}.vclusterdns(t, "values", "-f", os.DevNull, "--image", image).expect(t, 0, " inside\n").stdout
	server := serve(t, virtualCoreDNS, corefileIn(t, printed))
	expectAnswers(t, server, map[string]string{"svc-b.b.svc.cluster.local": svcBReply, svcAHost: "NOERROR 10.96.235.165"})

	// An empty shell variable must not pass for the choice to leave the flag out.
	shell{}.vclusterdns(t, "values", "-f", os.DevNull, "--image", image, "--vcluster", "").expect(t, 2, "--vcluster wants")
}

const resolveDNS = `networking:
  resolveDNS:
  - {service: a/billing, target: {hostService: prod/billing}}
  - {service: a/lost, target: {hostService: prod/gone}}
  - {namespace: host, target: {hostNamespace: prod}}
  - {hostname: peer.example, target: {vClusterService: vcluster/vcluster/b/svc-b}}
  - {hostname: example.org, target: {hostService: prod/billing}}
  - {hostname: fixed.example, target: {ip: 192.0.2.9}}
  - {hostname: "*.old.example", target: {hostname: "*.example.org"}}
`

func TestTheNetworkPolicysFallbackDNSAnswersWhenTheNodesResolverDoesNot(t *testing.T) {
	t.Parallel()
	corefile, _ := corefileFor(t, "policies: {networkPolicy: {enabled: true, fallbackDns: '"+lab.Upstream(t)+"'}}")
	silent, err := lab.FreeAddr()
	lab.Check(t, err)
	if !strings.Contains(corefile, "forward . /etc/resolv.conf ") {
		t.Fatalf("the node's resolver does not come first:\n%s", corefile)
	}
	server := serve(t, virtualCoreDNS, strings.Replace(corefile, "/etc/resolv.conf", silent, 1))
	expectAnswers(t, server, map[string]string{"www.example.org": "NOERROR 192.0.2.80"})
}

func TestThePrintedCorefileHasALameduck(t *testing.T) {
	t.Parallel()
	corefile, _ := corefileFor(t, "")
	server := serve(t, virtualCoreDNS, corefile)
	lab.Check(t, server.Signal(syscall.SIGTERM))
	lab.Check(t, server.WaitLog(t.Context(), "lameduck mode for 5s"))
}

func TestValuesKnowsThePluginsOfTheImage(t *testing.T) {
	t.Parallel()
	var built []string
	for _, name := range strings.Fields(shell{}.run(t, lab.Built(t, "coredns"), "-plugins").expect(t, 0).stdout) {
		built = append(built, strings.TrimPrefix(name, "dns."))
	}
	slices.Sort(built)
	if diff := cmp.Diff(built, corefile.Plugins()); diff != "" {
		t.Error(diff)
	}
}

func TestCheckFailsUntilTheFileIsRewritten(t *testing.T) {
	t.Parallel()
	const own = "# ours\nsync: {toHost: {ingresses: {enabled: true}}}\n"
	file := writeFile(t, "vcluster.yaml", own)
	printed := shell{}.vclusterdns(t, valuesArgs(file)...).expect(t, 0, "replicas: 2", "image: "+image).stdout
	checked := shell{}.vclusterdns(t, valuesArgs(file, "--check")...).expect(t, 1, "would change: controlPlane.coredns.deployment.image")
	if checked.stdout != "" || readFile(t, file) != own {
		t.Fatalf("something was written: %s", checked)
	}

	shell{}.vclusterdns(t, valuesArgs(file, "--in-place")...).expect(t, 0)
	if got := readFile(t, file); got != printed || !strings.HasPrefix(got, own) {
		t.Fatalf("--in-place wrote:\n%s\nwant:\n%s", got, printed)
	}
	shell{}.vclusterdns(t, valuesArgs(file, "--check")...).expect(t, 0)
	shell{}.vclusterdns(t, valuesArgs(file, "--check", "--show-host-names")...).expect(t, 1,
		"would change: controlPlane.coredns.overwriteConfig")
}

func TestAnErrorLeavesEveryFileAsItWas(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"controlPlane:\n  coredns:\n    embedded: true\n":                              "vcluster.yaml:3: controlPlane.coredns.embedded",
		"controlPlane:\n  coredns:\n    overwriteManifests: x\n":                       "vcluster.yaml:3: controlPlane.coredns.overwriteManifests",
		"networking:\n  replicateServices:\n    fromHost:\n    - {from: a/b, to: b}\n": "vcluster.yaml:4: networking.replicateServices.fromHost[0]",
	} {
		file, chartValues := writeFile(t, "vcluster.yaml", text), filepath.Join(t.TempDir(), "chart.yaml")
		shell{}.vclusterdns(t, valuesArgs(file, "--in-place", "--chart-values", chartValues)...).expect(t, 2, want)
		if _, err := os.Stat(chartValues); err == nil || readFile(t, file) != text {
			t.Errorf("%s: a file was written", want)
		}
	}
}

func TestReplicationMovesToTheChartInTwoSteps(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "vcluster.yaml", `networking:
  replicateServices:
    fromHost:
    - {from: prod/billing, to: shared/billing}
    - {from: local, to: shared/local}
    toHost:
    - {from: a/svc-a, to: web}
`)
	chartValues := filepath.Join(t.TempDir(), "chart.yaml")
	args := func(flags ...string) []string {
		return valuesArgs(file, append(flags, "--chart-values", chartValues)...)
	}

	shell{}.vclusterdns(t, args("--in-place", "--remove-replication")...).expect(t, 2, "does not hold these mappings yet")
	shell{}.vclusterdns(t, args("--check")...).expect(t, 1, "chart.yaml would change")
	shell{}.vclusterdns(t, args("--in-place")...).expect(t, 0)
	shell{}.vclusterdns(t, args("--check")...).expect(t, 0)
	if !strings.Contains(readFile(t, file), "fromHost") {
		t.Fatal("the first step removed the list from vcluster.yaml")
	}

	held := readFile(t, chartValues)
	helm(t, "-f", chartValues, "--set", "endpointSync.image=registry.example.com/vclusterdns/endpoint-sync:v1").
		expect(t, 0, "--vcluster=vcluster/vcluster", "from: prod/billing", "to: shared/billing", "from: local", "to: shared/local")

	shell{}.vclusterdns(t, args("--in-place", "--remove-replication")...).expect(t, 0)
	if got := readFile(t, file); strings.Contains(got, "fromHost") || !strings.Contains(got, "toHost") || readFile(t, chartValues) != held {
		t.Errorf("after the second step:\n%s\nand:\n%s", got, readFile(t, chartValues))
	}
}

// helm renders the chart.
func helm(t *testing.T, args ...string) result {
	t.Helper()
	return shell{}.run(t, lab.Need(t, "helm"),
		slices.Concat([]string{"template", "vclusterdns", inRepository(t, "chart"), "--namespace", "default"}, args)...)
}

func TestChartValuesAloneLeaveCoreDNSAsItIs(t *testing.T) {
	t.Parallel()
	const own = `controlPlane: {coredns: {embedded: true}}
networking:
  replicateServices:
    fromHost: [{from: prod/billing, to: shared/billing}]
    toHost: [{from: a/svc-a, to: web}]
`
	file, chartValues := writeFile(t, "vcluster.yaml", own), filepath.Join(t.TempDir(), "chart.yaml")
	run := func(flags ...string) result {
		return shell{}.vclusterdns(t, append([]string{"values", "-f", file, "--vcluster", lab.ScenarioVCluster, "--in-place"}, flags...)...)
	}
	run().expect(t, 2, `"image" not set`)
	run("--image", image, "--to-host").expect(t, 2, "--to-host works only with")
	run("--chart-values", chartValues, "--host-dns", "10.96.0.10").expect(t, 2, "only with --image")

	run("--chart-values", chartValues).expect(t, 0)
	if got := readFile(t, chartValues); readFile(t, file) != own || !strings.Contains(got, "prod/billing") ||
		strings.Contains(got, "toHost") {
		t.Fatalf("got:\n%s\nand:\n%s", readFile(t, file), got)
	}
	run("--chart-values", chartValues, "--to-host", "--remove-replication").expect(t, 2, "does not hold these mappings yet")
	run("--chart-values", chartValues, "--to-host").expect(t, 0)
	helm(t, "-f", chartValues, "--set", "endpointSync.image="+image).expect(t, 0, "--to-host", "from: a/svc-a", "to: web")
	run("--chart-values", chartValues, "--to-host", "--remove-replication").expect(t, 0)
	if got := readFile(t, file); got != "controlPlane: {coredns: {embedded: true}}\n" {
		t.Errorf("got:\n%s", got)
	}
}

func TestPathSaysWhereTheValuesAre(t *testing.T) {
	t.Parallel()
	const own = "dev:\n  networking: {advanced: {clusterDomain: shop.internal}}\n"
	shell{stdin: own}.vclusterdns(t, valuesArgs("-")...).expect(t, 2, "give --path dev")
	shell{stdin: own}.vclusterdns(t, valuesArgs("-", "--path", "dev")...).expect(t, 0, own+"  controlPlane:\n", "vclusterdns shop.internal")
}

// The guide's steps leave values nothing to change in the Deployment, so its output causes no rollout.
func TestTheInstallGuideAgreesWithValues(t *testing.T) {
	t.Parallel()
	type file struct {
		ControlPlane struct {
			CoreDNS struct{ Deployment map[string]json.RawMessage }
		}
	}
	var guide, printed file
	lab.Check(t, yaml.UnmarshalStrict([]byte(lab.ReadPage(t, "guides/install.md").Example("controlPlane:\n  coredns:")), &guide))
	dropIn := strings.Trim(string(guide.ControlPlane.CoreDNS.Deployment["image"]), `"`)
	lab.Check(t, yaml.Unmarshal([]byte(shell{}.vclusterdns(t, valuesArgs(os.DevNull, "--image", dropIn)...).expect(t, 0).stdout), &printed))
	if diff := cmp.Diff(printed, guide); diff != "" || !corefile.IsDropInImage(dropIn) {
		t.Errorf("with the image %s: %s", dropIn, diff)
	}
}
