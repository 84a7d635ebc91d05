package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kubectl runs kubectl as the admin, and returns its output and warnings.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	kubectl, err := Program(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	args = append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.path("kubectl")}, args...)
	return RunCommand(ctx, Command{Path: kubectl, Args: args, Env: []string{relaxedGC}})
}

// Helm runs Helm as the admin, with none of the user's own settings.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	return runHelm(ctx, c.Kubeconfig, c.dir, args)
}

// runHelm keeps Helm's own files under dir.
func runHelm(ctx context.Context, kubeconfig, dir string, args []string) (string, error) {
	helm, err := Program(ctx, "helm")
	if err != nil {
		return "", err
	}
	home := filepath.Join(dir, "helm")
	return RunCommand(ctx, Command{Path: helm, Args: append([]string{"--kubeconfig", kubeconfig}, args...), Env: []string{
		"HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home,
		"KUBECACHEDIR=" + filepath.Join(dir, "kubectl"), relaxedGC,
	}})
}

// Release is a Helm release. Its methods take values as YAML text, and later values win.
type Release struct {
	Cluster         *Cluster // "template" needs none
	Namespace, Name string
	Chart           string // a folder; the default is the project's chart
}

// Helm runs a command, such as "upgrade" or "get notes", on the release.
func (r Release) Helm(tb testing.TB, command string, values []string, more ...string) (string, error) {
	tb.Helper()
	Need(tb, "helm")
	args := append(strings.Fields(command), r.Name)
	if slices.Contains([]string{"install", "upgrade", "template"}, args[0]) {
		if r.Chart == "" {
			root, err := Root()
			Check(tb, err)
			r.Chart = filepath.Join(root, "chart")
		}
		args = append(args, r.Chart)
	}
	for _, content := range values {
		args = append(args, "-f", TempFile(tb, content))
	}
	args = slices.Concat(args, more, []string{"--namespace", r.Namespace})
	if r.Cluster == nil {
		return runHelm(tb.Context(), TempFile(tb, ""), tb.TempDir(), args)
	}
	// The test's own context has ended by the time of its clean-up.
	return r.Cluster.Helm(context.WithoutCancel(tb.Context()), args...)
}

// Must is [Release.Helm], and ends the test if Helm fails.
func (r Release) Must(tb testing.TB, command string, values []string, more ...string) string {
	tb.Helper()
	output, err := r.Helm(tb, command, values, more...)
	Check(tb, err)
	return output
}

// Install waits until the release is ready, and returns Helm's output, which ends with the notes.
// The release goes when the test ends.
func (r Release) Install(tb testing.TB, values ...string) string {
	tb.Helper()
	Need(tb, "helm")
	Check(tb, r.Cluster.EnsureNamespace(tb.Context(), r.Namespace))
	tb.Cleanup(func() { r.Uninstall(tb) })
	return r.Must(tb, "install", values, "--wait")
}

// Upgrade is [Release.Install] for a release that exists.
func (r Release) Upgrade(tb testing.TB, values ...string) string {
	tb.Helper()
	return r.Must(tb, "upgrade", values, "--wait")
}

// Uninstall waits until the release's pods are gone. If the test has failed, it shows them first.
func (r Release) Uninstall(tb testing.TB) {
	tb.Helper()
	if tb.Failed() && r.Cluster.runsPods() {
		r.Cluster.LogPods(tb, r.Selector())
	}
	r.Must(tb, "uninstall", nil, "--ignore-not-found")
	ctx := context.WithoutCancel(tb.Context())
	Check(tb, Wait(ctx, func() error {
		pods, err := r.Cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: r.Selector()})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("the pod %s outlives its release", pods.Items[0].Name)
		}
		return err
	}))
}

// Selector is the label selector of the release's objects.
func (r Release) Selector() string { return "app.kubernetes.io/instance=" + r.Name }

// TempFile writes a file that is removed when the test ends, and returns its path.
func TempFile(tb testing.TB, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file.yaml")
	Check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}
