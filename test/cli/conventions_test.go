package cli_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// kubeconfig writes one file with a context for each account.
func kubeconfig(t *testing.T, current string, contexts map[string]*lab.Account) string {
	t.Helper()
	config := clientcmdapi.NewConfig()
	config.CurrentContext = current
	for name, account := range contexts {
		config.Clusters[name] = &clientcmdapi.Cluster{Server: account.Config.Host, CertificateAuthorityData: account.Config.CAData}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{TokenFile: account.TokenFile}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	lab.Check(t, clientcmd.WriteToFile(*config, path))
	return path
}

func TestTheClustersAreFoundAsKubectlFindsThem(t *testing.T) {
	const connected, platform = "vcluster_vcluster_vcluster_prod", "vcluster-platform_vcluster_project_prod"
	afterConnect := map[string]*lab.Account{"prod": hostOperator, connected: virtualOperator}
	named := kubeconfig(t, "", map[string]*lab.Account{"prod": hostOperator, "dev": virtualOperator})
	twoFiles := kubeconfig(t, "prod", map[string]*lab.Account{"prod": hostOperator}) + string(filepath.ListSeparator) +
		kubeconfig(t, "dev", map[string]*lab.Account{"dev": virtualOperator})
	for name, test := range map[string]struct {
		environment string
		flags       []string
	}{
		"after vcluster connect":       {kubeconfig(t, connected, afterConnect), nil},
		"after vcluster disconnect":    {kubeconfig(t, "prod", afterConnect), nil},
		"through the platform":         {kubeconfig(t, platform, map[string]*lab.Account{"prod": hostOperator, platform: virtualOperator}), nil},
		"after leaving the platform":   {kubeconfig(t, "prod", map[string]*lab.Account{"prod": hostOperator, platform: virtualOperator}), nil},
		"the platform, from elsewhere": {kubeconfig(t, platform, map[string]*lab.Account{"other": hostOperator, platform: virtualOperator}), []string{"--context", "other"}},
		"two contexts":                 {"", []string{"--kubeconfig", named, "--context", "prod", "--virtual-context", "dev", "--request-timeout", "60"}},
		"a list in KUBECONFIG":         {twoFiles, []string{"--virtual-context", "dev"}},
		"another address":              {hostOperator.Kubeconfig, []string{"--virtual-kubeconfig", unreachable(t, virtualOperator), "--virtual-server", virtual.URL}},
	} {
		t.Run(name, func(t *testing.T) {
			// The flags come first, as kubectl users may write them.
			shell{kubeconfig: test.environment}.vclusterdns(t, append(test.flags, "doctor")...).expect(t, 0, "vCluster vcluster/vcluster", "no findings")
		})
	}
}

func TestAVClusterWithNoHostIsCheckedInside(t *testing.T) {
	docker := shell{kubeconfig: kubeconfig(t, "vcluster-docker_dev", map[string]*lab.Account{"vcluster-docker_dev": virtualOperator})}
	docker.vclusterdns(t, "explain", "b/svc-b").expect(t, 0, "10.96.235.165", "is standalone")
	// A target that is a translated name is all that fails there.
	docker.vclusterdns(t, "doctor", "--ignore", "dangling-alias:b/translated").expect(t, 0, "is standalone", "no findings, 1 ignored")

	annotate := func(annotation string) {
		_, err := virtual.Kubectl(context.WithoutCancel(t.Context()), "annotate", "service", "kubernetes", annotation)
		lab.Check(t, err)
	}
	annotate("vcluster.loft.sh/standalone-endpoints=192.0.2.1")
	t.Cleanup(func() { annotate("vcluster.loft.sh/standalone-endpoints-") })
	shell{kubeconfig: virtualOperator.Kubeconfig}.vclusterdns(t, "doctor", "--ignore", "dangling-alias:b/translated").expect(t, 0, "is standalone")
}

func TestThePlatformsContextFindsItsVClusterAmongNamesakes(t *testing.T) {
	plant(t, env.Host, service("other/vcluster", `labels: {vcluster.loft.sh/service: "true"}`, "ports: [{port: 443}]"))
	const platform = "vcluster-platform_vcluster_project_prod"
	shell{kubeconfig: kubeconfig(t, platform, map[string]*lab.Account{"prod": hostOperator, platform: virtualOperator})}.
		vclusterdns(t, "doctor").expect(t, 0, "vCluster vcluster/vcluster")
}

// unreachable returns an account's kubeconfig with a port that nothing listens on.
func unreachable(t *testing.T, account *lab.Account) string {
	t.Helper()
	address, err := lab.FreeAddr()
	lab.Check(t, err)
	return writeFile(t, "kubeconfig", strings.Replace(readFile(t, account.Kubeconfig), account.Config.Host, "https://"+address, 1))
}

func TestAnErrorNamesItsCauseAndExitsWithTwo(t *testing.T) {
	host, inside := hostOperator.Kubeconfig, virtualOperator.Kubeconfig
	nobody, err := env.Host.NewAccount(t.Context(), "default", "nobody")
	lab.Check(t, err)
	expired := writeFile(t, "kubeconfig",
		strings.Replace(readFile(t, inside), virtualOperator.TokenFile, writeFile(t, "token", "expired"), 1))
	both := func(host, inside string, flags ...string) []string {
		return append([]string{"doctor", "--kubeconfig", host, "--virtual-kubeconfig", inside}, flags...)
	}
	for want, args := range map[string][]string{
		"host: cannot reach the API server at https://127.0.0.1:":                 both(unreachable(t, hostOperator), inside),
		"vCluster: cannot reach the API server at https://127.0.0.1:":             both(host, unreachable(t, virtualOperator)),
		"host: missing permission to list services cluster-wide":                  both(nobody.Kubeconfig, inside),
		"vCluster: the API server refuses the kubeconfig's":                       both(host, expired),
		"the host and the vCluster are the same cluster":                          both(host, host),
		"the host has no vCluster; do --kubeconfig":                               both(inside, host),
		"the host has no vCluster team/dev":                                       both(host, inside, "--vcluster", "team/dev"),
		`--vcluster wants HOST_NS/NAME, got "dev"`:                                both(host, inside, "--vcluster", "dev"),
		`the kubeconfig has no context "prod"`:                                    both(host, inside, "--context", "prod"),
		`--host-dns wants IP or IP:PORT, got "dns"`:                               both(host, inside, "--host-dns", "dns"),
		"--request-timeout wants a duration":                                      both(host, inside, "--request-timeout", "soon"),
		"wants text, json or yaml":                                                both(host, inside, "-o", "xml"),
		"Corefile:5":                                                              both(host, inside, withHostOptions(t, "ttl soon")...),
		"is for a host":                                                           both(host, inside, "--corefile", writeFile(t, "Corefile", hostCorefile())),
		"--kubeconfig: ":                                                          both(filepath.Join(t.TempDir(), "absent"), inside),
		`--ignore has no check "dangling-aliases"; the nearest is dangling-alias`: both(host, inside, "--ignore", "dangling-aliases"),
		"--ignore wants CHECK or CHECK:NS/NAME":                                   both(host, inside, "--ignore", "dangling-alias:web"),
		"--virtual-kubeconfig is for one vCluster":                                both(host, inside, "--all"),
		"does not lead to its host":                                               {"doctor", "--kubeconfig", kubeconfig(t, "vcluster-platform_a_b_", map[string]*lab.Account{"vcluster-platform_a_b_": virtualOperator})},
		`KIND wants ingress, httproute or tlsroute, got "pod"`:                    {"explain", "pod", "web"},
		"found no HTTPRoute b/web":                                                {"explain", "httproute", "b/web", "--kubeconfig", host, "--virtual-kubeconfig", inside},
		"found no kubeconfig":                                                     {"doctor"},
		"run `vcluster connect vcluster -n vcluster`":                             {"doctor", "--kubeconfig", host},
		"explain wants one NAME":                                                  {"explain"},
		`got "a b"`:                                                               {"explain", "a b"},
		`required flag(s) "image" not set`:                                        {"values", "-f", "-"},
		`unknown command "docter"`:                                                {"docter"},
	} {
		if ran := (shell{}).vclusterdns(t, args...).expect(t, 2, want); ran.stdout != "" || !strings.HasPrefix(ran.stderr, "error: ") {
			t.Errorf("%s: want only the error, got %s", want, ran)
		}
	}
}

func TestAnAPIServerThatHangsEndsInATimeout(t *testing.T) {
	lab.Check(t, virtual.Freeze())
	t.Cleanup(func() { lab.Check(t, virtual.Thaw()) })
	inLab(t, "doctor", "--vcluster", lab.ScenarioVCluster, "--request-timeout", "1s").expect(t, 2, "vCluster: cannot reach the API server at "+virtual.URL)
}

func TestAHostWithSeveralVClustersNeedsOneNamed(t *testing.T) {
	plant(t, env.Host, service("other/vc", `labels: {vcluster.loft.sh/service: "true"}`, "ports: [{port: 443}]"))
	inLab(t, "doctor").expect(t, 2, "choose one with --vcluster: other/vc, vcluster/vcluster")
	inLab(t, "doctor", "--vcluster", "other/vc").expect(t, 2, "leads to vcluster/vcluster, not to other/vc")
	inLab(t, "doctor", "--vcluster", "vcluster/vcluster").expect(t, 0)
}

func TestACheckThatIsNotPermittedIsAFindingAndTheRestStillRun(t *testing.T) {
	plant(t, virtual.Cluster, alias("b/dangling", "gone.a.svc"))
	shell{kubeconfig: hostCoreDNS.Kubeconfig}.vclusterdns(t, "doctor", "--virtual-kubeconfig", virtualCoreDNS.Kubeconfig).expect(t, 1,
		"dangling-alias: Service b/dangling", "not-checked: Ingress", "missing permission to list ingresses.networking.k8s.io",
		"missing permission to list resourcequotas", "missing permission to get the ConfigMap kube-system/coredns")
}

func TestOutputFormats(t *testing.T) {
	asJSON := inLab(t, "doctor", "-o", "json").expect(t, 0, `"findings": []`).stdout
	converted, err := yaml.JSONToYAML([]byte(asJSON))
	lab.Check(t, err)
	if asYAML := inLab(t, "doctor", "--output=yaml").expect(t, 0).stdout; asYAML != string(converted) {
		t.Errorf("-o yaml:\n%s\ndiffers from -o json:\n%s", asYAML, converted)
	}
	version := decode[struct{ Version string }](t, shell{}.vclusterdns(t, "version", "-o", "json").expect(t, 0)).Version
	if got := (shell{}).vclusterdns(t, "--version").expect(t, 0).stdout; version == "" || got != "vclusterdns "+version+"\n" {
		t.Errorf("--version says %q, and version %q", got, version)
	}
}

func TestCompletion(t *testing.T) {
	for _, name := range []string{"bash", "zsh", "fish", "powershell"} {
		shell{}.vclusterdns(t, "completion", name).expect(t, 0, "__complete")
	}
	user := shell{kubeconfig: kubeconfig(t, "", map[string]*lab.Account{"prod": hostOperator, "dev": virtualOperator})}
	for typed, want := range map[string]string{
		"do":                        "doctor\t",
		"doctor --context ":         "dev\nprod\n",
		"doctor --virtual-context ": "dev\nprod\n",
		"explain -o ":               "text\njson\nyaml\n",
		"values --show":             "--show-host-names\t",
	} {
		user.vclusterdns(t, append([]string{"__complete"}, strings.Split(typed, " ")...)...).expect(t, 0, want)
	}
}
