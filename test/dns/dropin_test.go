package dns_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Stock CoreDNS gives none of these answers.
const (
	shortTargetRow      = "short.b~ A => NOERROR svc-a.a~ 10.96.235.165"
	translatedTargetRow = "translated.b~ A => NOERROR svc-a.a~ 10.96.235.165"
	noHostNameRow       = "svc-a-x-a-x-vcluster.vcluster~ A => NXDOMAIN -"
)

func startDropIn(t *testing.T, corefile string, env ...string) *lab.DNSServer {
	t.Helper()
	return one.startWith(t, lab.CoreDNSOptions{Corefile: corefile, Args: []string{"-drop-in"}, Env: env})
}

func kubernetesWith(options ...string) string {
	return "kubernetes cluster.local in-addr.arpa ip6.arpa {\n" + strings.Join(options, "\n") + "\n}"
}

// writeImport replaces a file in one step, as a kubelet does.
func writeImport(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	lab.Check(t, os.WriteFile(path+".new", []byte(text), 0o600))
	lab.Check(t, os.Rename(path+".new", path))
	return path
}

func TestTheDropInRunsEachKindOfCorefile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	imported := writeImport(t, dir, "plugin", "kubernetes {$DOMAIN} cluster.local {\nkubeconfig "+one.kubeconfig+"\n}")
	const replaced, overlay = "[INFO] drop-in: vclusterdns runs in place of kubernetes", "[INFO] drop-in: vclusterdns runs as an overlay"
	for _, test := range []struct {
		name, corefile string
		log, rows      []string
	}{
		{"kubernetes", serverWith(kubernetesWith("pods insecure", "fallthrough in-addr.arpa ip6.arpa")) + "import " + dir + "/*.server",
			[]string{replaced, "vclusterdns cluster.local in-addr.arpa ip6.arpa {", " inside\n", " pods insecure\n",
				"plugin/udpbatch: Serving UDP in batches"},
			[]string{shortTargetRow, translatedTargetRow, "10-244-0-99.a.pod.cluster.local. A => NOERROR 10.244.0.99",
				"www.example.org. A => NOERROR 192.0.2.80"}},
		{"an option that only kubernetes serves", serverWith(kubernetesWith("pods verified")),
			[]string{overlay, "`pods verified`"},
			[]string{shortTargetRow, translatedTargetRow, "10-244-0-10.a.pod.cluster.local. A => NOERROR 10.244.0.10",
				"10-244-0-99.a.pod.cluster.local. A => NXDOMAIN -"}},
		{"a snippet with a plugin that needs kubernetes", "(more) {\nk8s_external lb.example\n}\n" + serverWith(stock, "import more"),
			[]string{overlay, "`k8s_external`"}, []string{translatedTargetRow}},
		{"an import with a variable", serverWith("import " + imported),
			[]string{replaced, "vclusterdns shop.internal cluster.local {"},
			[]string{translatedTargetRow, "short.b.svc.shop.internal. A => NOERROR svc-a.a.svc.shop.internal. 10.96.235.165"}},
		{"a plugin that udpbatch stands aside for", serverWith(stock, "shed"), []string{replaced}, []string{translatedTargetRow}},
		{"an option that hides Services", serverWith(kubernetesWith("namespaces a")),
			[]string{"[WARNING] drop-in: ", `Corefile:6: the kubernetes option "namespaces" hides Services`},
			[]string{"svc-a.a~ A => NOERROR 10.96.235.165", "short.b~ A => NXDOMAIN -", noHostNameRow}},
		{"an option that only kubernetes takes in this form", serverWith(kubernetesWith("ttl 5", "ttl 6")),
			[]string{"[WARNING] drop-in: ", "ttl is given twice"}, []string{"svc-a.a~ A => NOERROR 10.96.235.165", noHostNameRow}},
		{"no kubernetes", serverWith(),
			[]string{"[WARNING] drop-in: ", "no server block has the kubernetes plugin"},
			[]string{"www.example.org. A => NOERROR 192.0.2.80"}},
		{"vclusterdns in another block", serverWith(stock) + "other.example:53 {\nvclusterdns {\ninside\n}\n}",
			[]string{replaced, `"other.example:`, "has vclusterdns already", " max_concurrent "},
			[]string{translatedTargetRow, "svc-a.a.svc.other.example. A => NOERROR 10.96.235.165"}},
		{"vclusterdns", serverWith(ours(insideOne, "host_domain host.internal")),
			[]string{"[INFO] drop-in: ", "has vclusterdns already"}, []string{shortTargetRow, noHostNameRow}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			server := startDropIn(t, test.corefile, "DOMAIN=shop.internal")
			await(t, server, test.rows...)
			for _, want := range test.log {
				if !strings.Contains(server.Log(), want) {
					t.Errorf("the log lacks %q:\n%s", want, server.Log())
				}
			}
		})
	}
}

func TestWithoutTheFlagNothingIsAdapted(t *testing.T) {
	t.Parallel()
	server := one.start(t, serverWith(stock))
	check(t, server, "svc-a.a~ A => NOERROR 10.96.235.165", noHostNameRow)
	if strings.Contains(server.Log(), "drop-in") {
		t.Errorf("the log is\n%s", server.Log())
	}
}

func TestLongTheDropInReloadsForAChangeAndForNothingElse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	corefile := func(options ...string) string {
		return serverWith("reload 2s 0s", kubernetesWith(options...), "import "+dir+"/*.override")
	}
	// Without the race detector: upstream's kubernetes plugin sets klog's logger at a reload, while
	// the informers of the instance before still read it.
	binary, err := lab.ReleaseBinary(t.Context(), "coredns")
	lab.Check(t, err)
	server := one.startWith(t, lab.CoreDNSOptions{Binary: binary, Corefile: corefile(), Args: []string{"-drop-in"}})
	awaitCount := func(text string, want int) {
		t.Helper()
		lab.Eventually(t, func() error {
			if got := strings.Count(server.Log(), text); got < want {
				return fmt.Errorf("%q was logged %d times, want %d:\n%s", text, got, want, server.Log())
			}
			return nil
		})
	}

	// CoreDNS warns of the empty import at the start, and at each look for a change.
	awaitCount("No files matching import glob", 3)
	if log := server.Log(); strings.Contains(log, "Reloading") || strings.Count(log, "runs in place of") != 1 {
		t.Fatalf("with no change, the log is\n%s", log)
	}

	writeImport(t, dir, "a.override", "k8s_external lb.example")
	awaitCount("Reloading complete", 1)
	awaitCount("runs as an overlay", 1)
	await(t, server, translatedTargetRow)

	lab.Check(t, server.WriteCorefile(corefile("namespaces a")))
	awaitCount("Reloading complete", 2)
	await(t, server, noHostNameRow)

	lab.Check(t, server.Reload(t.Context(), corefile("ttl 7")))
	await(t, server, translatedTargetRow)
}

func TestABrokenImportIsNamedAndTheDropInGoesOnAnswering(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	corefile := serverWith("bind 127.0.0.1", kubernetesWith("kubeconfig "+one.kubeconfig), "import "+dir+"/*.override")
	server := startDropIn(t, corefile)
	broken := writeImport(t, dir, "a.override", "log {\nno_such_option\n}")
	if err := server.Reload(t.Context(), corefile); err == nil || !strings.Contains(server.Log(), broken+":2") {
		t.Errorf("got %v, and the log\n%s", err, server.Log())
	}
	await(t, server, translatedTargetRow)
}

// Stock CoreDNS would use the pod's own account. Outside a pod it has none, so this shows which plugin refused.
func TestTheDropInLeavesAnEmptyKubeconfigToKubernetes(t *testing.T) {
	t.Parallel()
	corefile := ".:53 {\n" + kubernetesWith("kubeconfig "+writeImport(t, t.TempDir(), "kubeconfig", "")) + "\n}"
	server, err := lab.StartCoreDNS(t.Context(), lab.CoreDNSOptions{Corefile: corefile, Args: []string{"-drop-in"}})
	if err == nil {
		lab.Check(t, server.Stop())
	}
	if err == nil || !strings.Contains(err.Error(), "runs as it is") || !strings.Contains(err.Error(), "plugin/kubernetes") {
		t.Errorf("got %v", err)
	}
}
