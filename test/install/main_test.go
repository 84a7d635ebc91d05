// Package install tests what a user installs: the chart with Helm, and `go install`. No container
// runs here; package pods runs them.
// Its clusters are those of the examples in docs/guides/install.md.
package install

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	// env and dev, the vCluster team-a/dev, are set by useLab. A test that only renders the chart needs neither.
	env *lab.Lab
	dev *lab.VCluster
	// root is the repository's.
	root = filepath.Join("..", "..")

	devID  = vcluster.ID{Namespace: "team-a", Name: "dev"}
	shared = lab.Shared{Options: lab.Options{VClusters: []string{devID.String()}}, SetUp: setUp}

	// A host has one of each of these, so tests take turns with lab.Hold: the release vclusterdns
	// with endpoint-sync for dev, and delete protection.
	theRelease, theProtection sync.Mutex
)

const hostObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: databases}}
---
apiVersion: v1
kind: Namespace
metadata: {name: vclusterdns, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-a, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: databases, name: postgres}, spec: {clusterIP: 10.96.2.1, ports: [{port: 5432}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: team-a, name: cache}, spec: {clusterIP: 10.96.2.2, ports: [{port: 6379}]}}
`

const virtualObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web}, spec: {clusterIP: 10.96.1.1, ports: [{port: 80}]}}
`

func TestMain(m *testing.M) {
	defer shared.Close()
	m.Run()
}

// useLab runs a test in parallel on the shared clusters, once it has the locks.
func useLab(t *testing.T, locks ...*sync.Mutex) {
	t.Helper()
	t.Parallel()
	shared.Get(t)
	lab.Hold(t, locks...)
}

func setUp(ctx context.Context, l *lab.Lab) error {
	env, dev = l, l.VClusters[0]
	if err := startWorkloadControllers(ctx); err != nil {
		return err
	}
	if err := env.Host.Apply(ctx, hostObjects); err != nil {
		return err
	}
	if err := dev.Apply(ctx, virtualObjects); err != nil {
		return err
	}
	return env.Settle(ctx)
}

// startWorkloadControllers adds what turns a Deployment into pods. It ends with this process.
func startWorkloadControllers(ctx context.Context) error {
	manager, err := lab.Program(ctx, "kube-controller-manager")
	if err != nil {
		return err
	}
	_, err = lab.StartProcess(lab.Command{Path: manager, Args: []string{
		"--kubeconfig=" + env.Host.Kubeconfig, "--controllers=deployment,replicaset,disruption",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000",
	}})
	return err
}

func run(t *testing.T, command lab.Command) string {
	t.Helper()
	output, err := lab.RunCommand(t.Context(), command)
	lab.Check(t, err)
	return output
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	return lab.TempFile(t, content)
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	lab.Check(t, err)
	return string(content)
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in:\n%s", want, got)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}
