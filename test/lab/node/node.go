// Package node gives a lab's host a real node: a kubelet, containerd, kube-proxy, a scheduler, a
// stock CoreDNS, and a registry that holds the project's images.
//
// The tests themselves run on the node, sealed by [lab.Seal], so ClusterIPs and pod addresses are
// in reach and nothing else is. The node changes no cgroup, so pods' CPU and memory limits are not
// enforced. Nor are NetworkPolicies.
package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const podRange = "10.244.0.0/24"

var programs = []string{
	"iptables", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "helm",
	"containerd", "runc", "host-local", "busybox", "dig", "curl",
}

// Options says which node to start.
type Options struct {
	// VClusters lists stand-in vClusters, as in [lab.Options]. Pods reach them by their Service.
	VClusters []string
	// Programs are what the tests want of [lab.Program], which can install nothing once they run.
	Programs []string
	// Audit is as in [lab.Options].
	Audit bool
	// DualStack lets a Service have an IPv6 ClusterIP too. Pods have none, so nothing answers there.
	DualStack bool
}

// Node is a lab whose host runs pods.
type Node struct {
	*lab.Lab
}

// Main is [lab.Main] for a node.
func Main(m *testing.M, options Options, setUp func(context.Context, *Node) error) {
	lab.Seal(m, func(ctx context.Context) error {
		for _, name := range slices.Concat(programs, options.Programs) {
			if _, err := lab.Program(ctx, name); err != nil {
				return err
			}
		}
		return downloadModules(ctx)
	})
	labOptions := lab.Options{VClusters: options.VClusters, ServiceRange: "10.96.0.0/16", Audit: options.Audit, RealNode: true}
	if options.DualStack {
		labOptions.ServiceRange = lab.ScenarioRange
	}
	lab.Main(m, labOptions, func(ctx context.Context, l *lab.Lab) error {
		n := &Node{Lab: l}
		if err := n.start(ctx); err != nil {
			return err
		}
		return setUp(ctx, n)
	})
}

// start stops nothing that it starts: the namespaces end with this process.
func (n *Node) start(ctx context.Context) error {
	if err := n.startRegistry(ctx); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.pushImages(groupCtx) })
	group.Go(func() error { return n.startDaemons(groupCtx) })
	if err := group.Wait(); err != nil {
		return err
	}
	for _, v := range n.VClusters {
		if err := n.Host.Apply(ctx, fmt.Sprintf(standInEndpoints, v.ID.Namespace, v.ID.Name, lab.NodeAddr, v.Port)); err != nil {
			return err
		}
	}
	return n.SetHostDNS(ctx, "")
}

func (n *Node) startDaemons(ctx context.Context) error {
	runc, err := lab.Program(ctx, "runc")
	if err != nil {
		return err
	}
	cniPlugin, _, err := lab.Unpacked(ctx, "host-local")
	if err != nil {
		return err
	}
	fill := strings.NewReplacer("$DIR", n.Dir, "$RUNC", runc, "$CNI", filepath.Dir(cniPlugin)).Replace
	for name, content := range configFiles {
		path := filepath.Join(n.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(fill(content)), 0o700); err != nil {
			return err
		}
	}

	containerd, err := startDaemon(ctx, "containerd", "--config="+filepath.Join(n.Dir, "containerd.toml"))
	if err != nil {
		return err
	}
	kubeconfig, hostname := "--kubeconfig="+n.Host.Kubeconfig, "--hostname-override="+lab.NodeName
	if _, err := startDaemon(ctx, "kube-scheduler", kubeconfig, "--secure-port=0", "--leader-elect=false"); err != nil {
		return err
	}
	if err := containerd.WaitLog(ctx, "containerd successfully booted"); err != nil {
		return err
	}
	kubelet, err := startDaemon(ctx, "kubelet", kubeconfig, hostname, "--node-ip="+lab.NodeAddr, "--config="+filepath.Join(n.Dir, "kubelet.yaml"))
	if err != nil {
		return err
	}
	err = kubelet.WaitFor(ctx, func() error {
		node, err := n.Host.Client.CoreV1().Nodes().Get(ctx, lab.NodeName, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return fmt.Errorf("the node is not ready: %v", node.Status.Conditions)
		}
		return err
	})
	if err != nil {
		return err
	}
	proxy, err := startDaemon(ctx, "kube-proxy", kubeconfig, hostname, "--cluster-cidr="+podRange, "--conntrack-max-per-core=0", "--oom-score-adj=0")
	if err != nil {
		return err
	}
	return proxy.WaitFor(ctx, func() error {
		_, err := lab.Get(ctx, "http://127.0.0.1:10256/healthz")
		return err
	})
}

func startDaemon(ctx context.Context, name string, args ...string) (*lab.Process, error) {
	path, err := lab.Program(ctx, name)
	if err != nil {
		return nil, err
	}
	return lab.StartProcess(lab.Command{Path: path, Args: args})
}

// configFiles keep containerd, runc and the kubelet away from cgroups, which belong to the machine.
var configFiles = map[string]string{
	"runc": "#!/bin/sh\nexec '$RUNC' --rootless=true \"$@\"\n",

	"cni/lab.conflist": `{"cniVersion": "1.0.0", "name": "lab", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "` + podRange + `"}}]}`,

	"registries/docker.io/hosts.toml":        `[host."http://` + registryAddr + `"]`,
	"registries/registry.k8s.io/hosts.toml":  `[host."http://` + registryAddr + `"]`,
	"registries/" + Registry + "/hosts.toml": `[host."http://` + registryAddr + `"]`,

	"containerd.toml": `
version = 2
root = "$DIR/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.monitor.v1.cgroups"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "` + pauseImage + `"
  disable_cgroup = true
  disable_apparmor = true
  enable_unprivileged_ports = false
  restrict_oom_score_adj = true
  cni = {bin_dir = "$CNI", conf_dir = "$DIR/cni"}
  registry = {config_path = "$DIR/registries"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {BinaryName = "$DIR/runc"}
`,

	"kubelet.yaml": `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [` + HostDNS + `]
clusterDomain: cluster.local
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
serializeImagePulls: false
registryPullQPS: 0
oomScoreAdj: 0
syncFrequency: 5s
volumePluginDir: $DIR/volume-plugins
`,
}

// standInEndpoints lead the Service that is named after a vCluster to its API server.
const standInEndpoints = `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: %[1]s, name: %[2]s, labels: {kubernetes.io/service-name: %[2]s}}
addressType: IPv4
endpoints: [{addresses: [%[3]s]}]
ports: [{name: https, port: %[4]d}]
`
