package dns_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestEveryReadyMadeCorefileAnswers(t *testing.T) {
	t.Parallel()
	const (
		insideRow = "translated.b~ A => NOERROR svc-a.a~ 10.96.235.165"
		nodeRow   = "node-1.nodes.vcluster.com. A => NOERROR 10.96.224.238"
		hostRow   = "svc-b-x-b-x-vcluster.vcluster~ A => NOERROR svc-a-x-a-x-vcluster.vcluster~ 10.96.235.165"
	)
	root, err := lab.Root()
	lab.Check(t, err)
	files, err := filepath.Glob(filepath.Join(root, "corefile", "*.Corefile"))
	if err != nil || len(files) == 0 {
		t.Fatal("there are no Corefiles:", err)
	}
	// What a Corefile forwards to is the host's DNS, with the plugin.
	hostDNS := host.start(t, serverWith(ours("host")))
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".Corefile")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := lab.CoreDNSOptions{Corefile: readyMade(t, name), Upstream: hostDNS.Addr, HostDNS: hostDNS.Addr}
			if strings.HasPrefix(name, "inside") {
				check(t, one.startWith(t, options), insideRow, nodeRow, "www.example.org. A => NOERROR 192.0.2.80")
			} else {
				check(t, host.startWith(t, options), hostRow)
			}
		})
	}
}

func TestEveryCorefileInTheDocsStarts(t *testing.T) {
	t.Parallel()
	examples := 0
	for _, page := range lab.Pages(t) {
		for _, example := range page.Blocks("corefile") {
			examples++
			t.Run(page.Path, func(t *testing.T) {
				t.Parallel()
				server := host.startWith(t, lab.CoreDNSOptions{Corefile: lab.WithoutLameduck(example), HostDNS: upstreamAddress})
				if log := server.Log(); strings.Contains(log, "[ERROR]") || strings.Contains(log, "has no effect") {
					t.Errorf("%s\nlogs\n%s", example, log)
				}
			})
		}
	}
	if examples == 0 {
		t.Error("the docs have no Corefile")
	}
}

// The parser's own tests have the whole table. These show that its errors reach the user.
func TestABadCorefileStopsTheStart(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]string{
		"inside vcluster":                                       `Corefile:3: inside wants HOST_NS/NAME, got "vcluster"`,
		"host\nshow_host_names":                                 "Corefile:4: show_host_names works only with: inside HOST_NS/NAME",
		"host\nendpoint_pod_names":                              `Corefile:4: unknown option "endpoint_pod_names"`,
		"host\nttl 5\nttl 6":                                    "Corefile:5: ttl is given twice",
		"host\nkubeconfig /absent/file":                         `Corefile:4: kubeconfig FILE [CONTEXT] cannot use "/absent/file"`,
		"inside a/b\nmap hostname x.example hostname x.example": `Corefile:4: map "hostname x.example hostname x.example" maps a name to itself`,
	} {
		corefile := ".:53 {\n" + ours(options) + "\n}"
		server, err := lab.StartCoreDNS(t.Context(), lab.CoreDNSOptions{Corefile: corefile, Kubeconfig: host.kubeconfig})
		if err == nil {
			lab.Check(t, server.Stop())
			t.Errorf("CoreDNS started with %q", options)
		} else if !strings.Contains(err.Error(), want) {
			t.Errorf("with %q, got %v\nwant %s", options, err, want)
		}
	}
}

func TestASettingWithNoEffectIsLogged(t *testing.T) {
	t.Parallel()
	server := host.start(t, serverWith(ours("host", "pods insecure"), stock))
	if log := server.Log(); !strings.Contains(log, "Corefile:7: pods has no effect") {
		t.Errorf("the log is\n%s", log)
	}
}
