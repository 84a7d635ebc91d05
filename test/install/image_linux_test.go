package install

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// coreDNSPod has the settings that vCluster's CoreDNS pod and a host's have in common.
func coreDNSPod(t *testing.T, cluster *lab.Cluster, port int, corefile string) *corev1.Pod {
	t.Helper()
	_, err := cluster.CoreDNSAccount(t.Context())
	lab.Check(t, err)
	config, err := cluster.Client.CoreV1().ConfigMaps("kube-system").Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "coredns-"}, Data: map[string]string{"Corefile": corefile, "NodeHosts": ""},
	}, metav1.CreateOptions{})
	lab.Check(t, err)
	pod := &corev1.Pod{}
	lab.Check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `
metadata: {namespace: kube-system, name: coredns}
spec:
  serviceAccountName: coredns
  volumes: [{name: config, configMap: {name: %s}}]
  containers:
    - image: coredns
      args: [-conf, /etc/coredns/Corefile]
      volumeMounts: [{name: config, mountPath: /etc/coredns}]
      ports: [{name: dns, containerPort: %[2]d}, {name: dns-tcp, containerPort: %[2]d}]
      livenessProbe: {httpGet: {path: /health, port: 8080}}
      readinessProbe: {httpGet: {path: /ready, port: 8181}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}
`, config.Name, port), pod))
	return pod
}

// hostCorefile is a host's, with more plugins and more server blocks. It alone knows www.example.org.
func hostCorefile(plugins, blocks string) string {
	return ".:53 {\n" + plugins + `
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa
    hosts {
        192.0.2.80 www.example.org
        fallthrough
    }
}
` + blocks
}

func TestImagesReportTheirVersion(t *testing.T) {
	n := newNetwork(t)
	for _, program := range programs {
		process := newContainer(t, program, "--version").start(t, n)
		lab.Check(t, process.Wait(t.Context()))
		wantText(t, process.Log(), imageVersion)
	}
}

func TestImageIsADropInForVClustersPod(t *testing.T) {
	corefile := adopt(t, lab.Built(t, "vclusterdns"), tempFile(t, ""))
	for name, added := range map[string][]corev1.Capability{"as vCluster sets it up": {"NET_BIND_SERVICE"}, "with no capability at all": nil} {
		t.Run(name, func(t *testing.T) {
			n := newPodNetwork(t, dev.Cluster)
			pod := coreDNSPod(t, dev.Cluster, 1053, corefile)
			security := pod.Spec.Containers[0].SecurityContext
			security.RunAsUser, security.RunAsGroup, security.Capabilities.Add = new(int64(1001)), new(int64(1001)), added
			running := runPod(t, n, dev.Cluster, pod)
			running.waitReady(t)
			running.wantAnswers(t, map[string]string{checkInside: checkInsideAnswer})
			lab.Check(t, n.get(t.Context(), 9153, "/metrics"))
			wantText(t, readFile(t, fmt.Sprintf("/proc/%d/status", running.PID())), "Uid:\t1001\t1001\t1001")
		})
	}
}

func TestImageServesPort53AsAHostsCoreDNS(t *testing.T) {
	corefile := hostCorefile("health\nready\n"+example(t, "guides/resolve-on-the-host.md", "vclusterdns cluster.local"), "")
	t.Run("with NET_BIND_SERVICE", func(t *testing.T) {
		n := newPodNetwork(t, env.Host)
		running := runPod(t, n, env.Host, coreDNSPod(t, env.Host, 53, corefile))
		running.waitReady(t)
		running.wantAnswers(t, map[string]string{checkOnHost: checkOnHostAnswer})
		if got := strings.Fields(n.dig(t, checkOnHost)); "NOERROR "+strings.Join(got, " ") != checkOnHostAnswer {
			t.Errorf("dig prints %q", got)
		}
		status := readFile(t, fmt.Sprintf("/proc/%d/status", running.PID()))
		wantText(t, status, "Uid:\t65532\t65532\t65532")
		wantText(t, status, "CapEff:\t0000000000000400")
	})
	t.Run("and not without", func(t *testing.T) {
		pod := coreDNSPod(t, env.Host, 53, corefile)
		pod.Spec.Containers[0].SecurityContext.Capabilities.Add = nil
		running := runPod(t, newPodNetwork(t, env.Host), env.Host, pod)
		lab.Check(t, running.WaitLog(t.Context(), ":53: bind: permission denied"))
	})
}
