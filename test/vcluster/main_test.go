// Package vcluster runs the product with a real vCluster on a real node. `make test-vcluster` runs
// it, from the binary and the chart that VCLUSTER_BIN and VCLUSTER_CHART name. With
// KINE_BIN, the path of kine, the vClusters use their default store, SQLite. Without it they use etcd.
package vcluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

var (
	enabled = flag.Bool("vcluster", false, "run these tests; `make test-vcluster` sets it")

	vclusterBinary, vclusterChart = os.Getenv("VCLUSTER_BIN"), os.Getenv("VCLUSTER_CHART")
	kineBinary                    = os.Getenv("KINE_BIN")

	env *node.Node
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !*enabled {
		fmt.Println("These tests run only under `make test-vcluster`.")
		return
	}
	inputs := []error{
		checkInput("VCLUSTER_BIN", "", "vCluster's syncer, the program that its image runs"),
		checkInput("VCLUSTER_CHART", "Chart.yaml", "the folder of vCluster's Helm chart"),
	}
	programs := []string{"traefik"}
	if kineBinary != "" {
		inputs = append(inputs, checkInput("KINE_BIN", "", "kine, built with SQLite"))
	} else {
		programs = append(programs, "recent-etcd")
	}
	if err := errors.Join(inputs...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	node.Main(m, node.Options{Programs: programs, Audit: true, DualStack: true}, func(ctx context.Context, n *node.Node) error {
		env = n
		go provideVolumes(context.WithoutCancel(ctx))
		return pushVCluster(ctx)
	})
}

// pushVCluster makes the images that vCluster's chart runs.
func pushVCluster(ctx context.Context) error {
	// The programs of the second image are copied into a container of the first. They may need the
	// dynamic loader, which curl brings.
	syncer := map[string]string{"/vcluster": vclusterBinary, "/bin/busybox": "busybox", "/bin/curl": "curl"}
	controlPlane := map[string]string{
		"/bin/busybox":                        "busybox",
		"/kubernetes/kube-apiserver":          "kube-apiserver",
		"/kubernetes/kube-controller-manager": "kube-controller-manager",
	}
	if kineBinary != "" {
		controlPlane["/kubernetes/kine"] = kineBinary
		syncer["/bin/kine"] = kineBinary // for its shared libraries
	} else if err := node.Push(ctx, node.Registry+"/lab/etcd:1", "/usr/bin/etcd", map[string]string{"/usr/bin/etcd": "recent-etcd"}); err != nil {
		return err
	}
	return errors.Join(
		node.Push(ctx, node.Registry+"/lab/vcluster:1", "/vcluster start", syncer),
		node.Push(ctx, node.Registry+"/lab/kubernetes:v1.34.3", "/bin/sh", controlPlane),
	)
}

// syncsGatewayAPI is false before vCluster v0.35, whose chart refuses the key.
func syncsGatewayAPI(t *testing.T) bool {
	t.Helper()
	schema, err := os.ReadFile(filepath.Join(vclusterChart, "values.schema.json"))
	lab.Check(t, err)
	return strings.Contains(string(schema), `"gatewayApi"`)
}

func checkInput(variable, file, meaning string) error {
	if os.Getenv(variable) == "" {
		return fmt.Errorf("%s is not set: it wants the path of %s", variable, meaning)
	}
	if _, err := os.ReadFile(filepath.Join(os.Getenv(variable), file)); err != nil {
		return fmt.Errorf("%s wants the path of %s: %w", variable, meaning, err)
	}
	return nil
}

func apply(t *testing.T, cluster *lab.Cluster, manifests string) {
	t.Helper()
	lab.Check(t, cluster.Apply(t.Context(), manifests))
}

// curl runs on the node. An HTTP error status is an error.
func curl(t *testing.T, args ...string) (string, error) {
	t.Helper()
	page, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Need(t, "curl"), Args: append([]string{"-q", "-fsS", "-m", "10"}, args...)})
	return strings.TrimSpace(page), err
}

// cli runs vclusterdns. Its kubeconfig has the context "host", which is current, and one for each
// vCluster, under its name.
func cli(t *testing.T, args ...string) (string, error) {
	t.Helper()
	kubeconfigs := []string{env.Host.Kubeconfig}
	for _, v := range tenants {
		kubeconfigs = append(kubeconfigs, v.Kubeconfig)
	}
	return lab.RunCommand(t.Context(), lab.Command{
		Path: lab.Built(t, "vclusterdns"), Args: args, Env: []string{"KUBECONFIG=" + strings.Join(kubeconfigs, ":")},
	})
}
