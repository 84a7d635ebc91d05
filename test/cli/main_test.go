// Package cli_test runs the built vclusterdns against real API servers and the built CoreDNS.
//
// The tests share one lab, which holds the scenario without its faults. They run one at a time,
// and each takes back what it plants.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	env     *lab.Lab
	virtual *lab.VCluster
	// The CLI's accounts may do anything, so that a write would succeed and be seen.
	hostOperator, virtualOperator *lab.Account
	hostCoreDNS, virtualCoreDNS   *lab.Account
)

// scenarioFaults are the scenario's broken aliases in the namespace b, with their targets.
func scenarioFaults() map[string]string {
	return map[string]string{
		"dangling": "gone.a.svc.cluster.local", "escape": "billing.prod.svc.cluster.local", "address": "192.0.2.7",
		"ring-1": "ring-2.b.svc.cluster.local", "ring-2": "ring-1.b.svc.cluster.local",
	}
}

func TestMain(m *testing.M) {
	lab.Main(m, lab.Options{VClusters: []string{lab.ScenarioVCluster}, Audit: true}, func(ctx context.Context, l *lab.Lab) error {
		env, virtual = l, l.VClusters[0]
		if err := l.LoadScenario(ctx); err != nil {
			return err
		}
		var errs [4]error
		everything := lab.Grant{}
		everything.Rules = append(everything.Rules, lab.Rule("*", "*", "*"))
		hostOperator, errs[0] = l.Host.NewAccount(ctx, "default", "operator", everything)
		virtualOperator, errs[1] = virtual.NewAccount(ctx, "default", "operator", everything)
		hostCoreDNS, errs[2] = l.Host.CoreDNSAccount(ctx)
		virtualCoreDNS, errs[3] = virtual.CoreDNSAccount(ctx)
		err := errors.Join(errs[:]...)
		err = errors.Join(err, l.Host.EnsureNamespace(ctx, "other"), virtual.EnsureNamespace(ctx, "shared"))
		for name := range scenarioFaults() {
			err = errors.Join(err, virtual.Client.CoreV1().Services("b").Delete(ctx, name, metav1.DeleteOptions{}))
		}
		return errors.Join(err, l.Settle(ctx))
	})
}

// result is how a program ended.
type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("exit code %d\n--- stdout\n%s--- stderr\n%s", r.code, r.stdout, r.stderr)
}

// expect ends the test unless the program had this exit code and printed each text somewhere.
func (r result) expect(t *testing.T, code int, texts ...string) result {
	t.Helper()
	if r.code != code {
		t.Fatalf("want exit code %d, got %s", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("want %q, got %s", text, r)
		}
	}
	return r
}

func decode[T any](t *testing.T, r result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		t.Fatalf("%v: %s", err, r)
	}
	return value
}

// shell is what a program is run with. It never sees the user's own kubeconfig.
type shell struct {
	stdin, kubeconfig, dir string
}

func (s shell) run(t *testing.T, program string, args ...string) result {
	t.Helper()
	// Not the test's context, which has ended by the time of its clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.dir, strings.NewReader(s.stdin), &stdout, &stderr
	cmd.Env = []string{"HOME=" + env.Dir, "KUBECONFIG=" + s.kubeconfig, "GORACE=atexit_sleep_ms=0"}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (s shell) vclusterdns(t *testing.T, args ...string) result {
	t.Helper()
	return s.run(t, lab.Built(t, "vclusterdns"), args...)
}

// inLab runs vclusterdns with a way into both clusters.
func inLab(t *testing.T, args ...string) result {
	t.Helper()
	return shell{}.vclusterdns(t,
		slices.Concat(args, []string{"--kubeconfig", hostOperator.Kubeconfig, "--virtual-kubeconfig", virtualOperator.Kubeconfig})...)
}

// plant applies manifests until the test ends.
func plant(t *testing.T, cluster *lab.Cluster, manifests ...string) {
	t.Helper()
	kubectl, all := lab.Need(t, "kubectl"), strings.Join(manifests, "\n---\n")
	t.Cleanup(func() {
		shell{stdin: all, kubeconfig: cluster.Kubeconfig}.run(t, kubectl, "delete", "--ignore-not-found", "-f", "-").expect(t, 0)
		lab.Check(t, env.Settle(context.Background()))
	})
	change(t, cluster, all)
}

// change applies a manifest of something that is already planted.
func change(t *testing.T, cluster *lab.Cluster, manifest string) {
	t.Helper()
	lab.Check(t, cluster.Apply(t.Context(), manifest))
	lab.Check(t, env.Settle(t.Context()))
}

// object writes a manifest. metadata and body are YAML.
func object(apiVersion, kind, ref, metadata, body string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %s, name: %s, %s}\n%s", apiVersion, kind, namespace, name, metadata, body)
}

func service(ref, metadata, spec string) string {
	return object("v1", "Service", ref, metadata, "spec: {"+spec+"}")
}

func alias(ref, target string) string {
	return service(ref, "", "type: ExternalName, externalName: "+target)
}

func pod(ref, metadata string) string {
	return object("v1", "Pod", ref, metadata, "spec: {containers: [{name: main, image: example.invalid/app}]}")
}

func corefileConfigMap(corefile string) string {
	return object("v1", "ConfigMap", "kube-system/coredns", "", fmt.Sprintf("data: {Corefile: %q}", corefile))
}

func plantScenarioFaults(t *testing.T) {
	t.Helper()
	var manifests []string
	for name, target := range scenarioFaults() {
		manifests = append(manifests, alias("b/"+name, target))
	}
	plant(t, virtual.Cluster, manifests...)
}

func hostCorefile(options ...string) string {
	return ".:53 {\n ready\n vclusterdns cluster.local in-addr.arpa ip6.arpa {\n  host\n  " + strings.Join(options, "\n  ") +
		"\n }\n forward . /etc/resolv.conf\n}\n"
}

// serve starts the built CoreDNS and waits until it is ready.
func serve(t *testing.T, account *lab.Account, corefile string) *lab.DNSServer {
	t.Helper()
	server := lab.CoreDNS(t, lab.CoreDNSOptions{Corefile: corefile, Kubeconfig: account.Kubeconfig, Upstream: lab.Upstream(t)})
	t.Cleanup(server.Kill) // sooner than waiting out its lameduck
	lab.Check(t, server.WaitReady(t.Context()))
	return server
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	lab.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	lab.Check(t, err)
	return string(data)
}

func inRepository(t *testing.T, path string) string {
	t.Helper()
	root, err := lab.Root()
	lab.Check(t, err)
	return filepath.Join(root, path)
}
