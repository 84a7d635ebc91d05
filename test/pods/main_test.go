// Package pods runs the project's images and its chart as pods on a real node, with in-cluster
// credentials and the kubelet's probes. The vCluster is the lab's stand-in, team-a/dev.
package pods

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

var (
	env *node.Node
	dev *lab.VCluster

	// A host has one of each of these, so tests take turns with lab.Hold. The resolver includes the
	// host's Corefile, and endpoint-sync is dev's.
	theResolver, theEndpointSync, theRouteWebhook sync.Mutex
)

const hostObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: databases}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: vclusterdns, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: databases, name: postgres}, spec: {clusterIP: 10.96.0.201, ports: [{port: 5432}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: team-a, name: cache}, spec: {clusterIP: 10.96.0.202, ports: [{port: 6379}]}}
`

const virtualObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web, annotations: {vclusterdns/allow-aliases-from: default}},
 spec: {clusterIP: 10.96.0.101, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: check}, spec: {type: ExternalName, externalName: kube-dns.kube-system.svc}}
---
{apiVersion: v1, kind: Service, metadata: {name: translated}, spec: {type: ExternalName, externalName: web-x-shop-x-dev.team-a.svc.cluster.local}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ExternalName, externalName: postgres.databases.svc.cluster.local}}
---
{apiVersion: v1, kind: Service, metadata: {name: site}, spec: {type: ExternalName, externalName: www.example.org}}
---
{apiVersion: v1, kind: Service, metadata: {name: custom}, spec: {type: ExternalName, externalName: web.shop.svc.dev.internal}}
`

// The alias that the guides verify with, and its answers.
const (
	checkInside       = "check.default.svc.cluster.local"
	checkInsideAnswer = "NOERROR kube-dns.kube-system.svc.cluster.local. 10.96.168.247"
	checkOnHost       = "check-x-default-x-dev.team-a.svc.cluster.local"
	checkOnHostAnswer = "NOERROR kube-dns-x-kube-system-x-dev.team-a.svc.cluster.local. 10.96.168.247"
)

func TestMain(m *testing.M) {
	options := node.Options{VClusters: []string{"team-a/dev"}, Programs: []string{"prometheus"}}
	node.Main(m, options, func(ctx context.Context, n *node.Node) error {
		env, dev = n, n.VClusters[0]
		if err := env.Host.Apply(ctx, hostObjects); err != nil {
			return err
		}
		if err := dev.Apply(ctx, virtualObjects); err != nil {
			return err
		}
		return env.Settle(ctx)
	})
}

// runPod creates a pod on the host, under a name of its own, until the test ends.
func runPod(t *testing.T, namespace string, spec corev1.PodSpec) *corev1.Pod {
	t.Helper()
	pods := env.Host.Client.CoreV1().Pods(namespace)
	name := fmt.Sprint("pod-", lab.Port(t))
	spec = *spec.DeepCopy()
	spec.Containers[0].Env = append(spec.Containers[0].Env, corev1.EnvVar{Name: "LAB_POD", Value: name})
	pod, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name,
		Labels: map[string]string{"pod": name}}, Spec: spec}, metav1.CreateOptions{})
	lab.Check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			env.Host.LogPods(t, "pod="+name)
		}
		lab.Check(t, pods.Delete(context.WithoutCancel(t.Context()), name, *metav1.NewDeleteOptions(1)))
	})
	return pod
}

// waitReady returns a pod of [runPod] with its address.
func waitReady(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pods, err := env.Host.ReadyPods(t.Context(), pod.Namespace, "pod="+pod.Name, 1)
	lab.Check(t, err)
	return &pods[0]
}

func waitLog(t *testing.T, pod *corev1.Pod, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		log, err := env.Host.PodLog(t.Context(), pod)
		if err == nil && !strings.Contains(log, text) {
			return fmt.Errorf("the log of %s has no %q", pod.Name, text)
		}
		return err
	})
}

// wantHealthy checks a running pod's liveness probe, metrics, restarts and permissions.
func wantHealthy(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	pod, err := env.Host.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
	lab.Check(t, err)
	container := pod.Spec.Containers[0]
	// The kubelet would take a minute to act on this probe.
	probe := container.LivenessProbe.HTTPGet
	_, err = lab.Get(t.Context(), fmt.Sprint("http://", pod.Status.PodIP, ":", probe.Port.IntValue(), probe.Path))
	lab.Check(t, err)
	_, err = lab.Scrape(t.Context(), address(pod, "metrics"))
	lab.Check(t, err)
	log, err := env.Host.PodLog(t.Context(), pod)
	lab.Check(t, err)
	if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts > 0 || strings.Contains(log, "forbidden") {
		t.Errorf("%s restarted %d times, or lacks a permission:\n%s", pod.Name, restarts, log)
	}
}

// address returns IP:PORT for a port that the pod names.
func address(pod *corev1.Pod, port string) string {
	ports := pod.Spec.Containers[0].Ports
	return fmt.Sprint(pod.Status.PodIP, ":",
		ports[slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == port })].ContainerPort)
}

// wantStatus checks lines of /proc/PID/status, for the program of a pod of [runPod].
func wantStatus(t *testing.T, pod *corev1.Pod, lines ...string) {
	t.Helper()
	processes, err := filepath.Glob("/proc/[0-9]*")
	lab.Check(t, err)
	for _, process := range processes {
		if environment, _ := os.ReadFile(process + "/environ"); strings.Contains(string(environment), "LAB_POD="+pod.Name+"\x00") {
			status, err := os.ReadFile(process + "/status")
			lab.Check(t, err)
			for _, line := range lines {
				if !strings.Contains(string(status), line) {
					t.Errorf("want %q in:\n%s", line, status)
				}
			}
			return
		}
	}
	t.Errorf("%s has no process", pod.Name)
}

// wantAnswers waits until a server gives each name its answer, over UDP and TCP.
func wantAnswers(t *testing.T, server string, answers map[string]string) {
	t.Helper()
	for _, network := range []string{"udp", "tcp"} {
		for name, want := range answers {
			lab.Eventually(t, func() error {
				reply, err := lab.Query(t.Context(), network, server, name, dns.TypeA)
				if err == nil {
					err = lab.Expect(reply, want)
				}
				if err != nil {
					return fmt.Errorf("%s of %s over %s: %w", name, server, network, err)
				}
				return nil
			})
		}
	}
}

// values runs `vclusterdns values` for team-a/dev on a vcluster.yaml, and returns the new one.
func values(t *testing.T, vclusterYAML string, flags ...string) []byte {
	t.Helper()
	file := lab.TempFile(t, vclusterYAML)
	args := []string{"values", "--in-place", "-f", file, "--vcluster", "team-a/dev", "--image", node.Image("coredns")}
	_, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Built(t, "vclusterdns"), Args: append(args, flags...)})
	lab.Check(t, err)
	content, err := os.ReadFile(file)
	lab.Check(t, err)
	return content
}
