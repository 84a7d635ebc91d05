package vcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const (
	twoReplicas = "controlPlane: {coredns: {deployment: {replicas: 2}}}"

	storePage = "the store"
	// storeURL is an alias that stock follows too.
	storeURL = "http://full.store"
)

func alias(namespace, name, target string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {type: ExternalName, externalName: %s}}\n---\n", namespace, name, target)
}

// openStore runs store/web, and returns the URLs of aliases to it that stock cannot follow.
func (v *tenant) openStore(t *testing.T) (urls []string) {
	t.Helper()
	manifests := node.WebServer("store", "web", storePage) + alias("store", "full", "web.store.svc.cluster.local")
	for name, target := range map[string]string{
		"bare":       "web",
		"short":      "web.store",
		"svc":        "web.store.svc",
		"translated": "web-x-store-x-" + v.Name + "." + v.Namespace + ".svc.cluster.local",
	} {
		manifests += alias("store", name, target)
		urls = append(urls, "http://"+name+".store")
	}
	apply(t, v.Cluster, manifests)
	v.wantPage(t, storeURL, storePage)
	return urls
}

func (v *tenant) corefile(t *testing.T) string {
	t.Helper()
	config, err := v.Client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "coredns", metav1.GetOptions{})
	lab.Check(t, err)
	return config.Data["Corefile"]
}

// addLine upgrades to the drop-in under a request loop, and wants every alias to work afterwards.
func (v *tenant) addLine(t *testing.T, values ...string) losses {
	t.Helper()
	urls := v.openStore(t)
	return v.during(t, storeURL, func() {
		v.upgrade(t, append(values, dropIn)...)
		for _, url := range urls {
			v.wantPage(t, url, storePage)
		}
	})
}

// removeLine goes back under a request loop, and wants stock's answers afterwards.
func (v *tenant) removeLine(t *testing.T, values ...string) losses {
	t.Helper()
	urls := v.openStore(t)
	return v.during(t, storeURL, func() {
		v.upgrade(t, values...)
		v.wantPage(t, storeURL, storePage)
		for _, url := range urls {
			v.wantNoName(t, url)
		}
	})
}

func TestOneLineInstallsAndItsRemovalGoesBack(t *testing.T) {
	v := shared(t)
	stockCorefile := v.corefile(t)
	t.Logf("one replica, adding the line: %s", v.addLine(t))
	if got := v.corefile(t); got != stockCorefile {
		t.Errorf("the ConfigMap's Corefile changed to:\n%s", got)
	}
	t.Logf("one replica, removing it: %s", v.removeLine(t))
}

// The second replica comes in the same change as the image, as in the install guide.
func TestMistypedImageLeavesDNSWorking(t *testing.T) {
	v := shared(t)
	v.openStore(t)
	t.Logf("the rollout stalls: %s", v.during(t, storeURL, func() {
		v.startUpgrade(t, twoReplicas, strings.Replace(dropIn, "vcluster-coredns", "vcluster-corends", 1))
		v.waitForDNSPods(t, "ImagePullBackOff", "ImagePullBackOff", "ready")
	}))
	v.wantEveryPage(t, storeURL)

	t.Logf("the old pod restarts: %s", v.during(t, storeURL, func() {
		_, err := v.Kubectl(t.Context(), "-n", "kube-system", "delete", "pod", "-l", dnsPods, "--field-selector=status.phase=Running")
		lab.Check(t, err)
		v.waitForDNSPods(t, "ImagePullBackOff", "ImagePullBackOff", "ready")
		v.wantPage(t, storeURL, storePage)
	}))
	v.wantEveryPage(t, storeURL)
}

// TestGuides counts what the way in loses.
func TestTwoReplicasGoBackWithNoLoss(t *testing.T) {
	v := shared(t, twoReplicas, dropIn)
	wantNoLoss(t, "removing the line", v.removeLine(t, twoReplicas))
}

// waitForDNSPods wants each of the host's CoreDNS pods "ready", or held up for the given reason.
func (v *tenant) waitForDNSPods(t *testing.T, want ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		pods, err := env.Host.Client.CoreV1().Pods(v.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: dnsPods})
		if err != nil {
			return err
		}
		var got []string
		for _, pod := range pods.Items {
			got = append(got, stateOf(pod))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the CoreDNS pods are %q, want %q", got, want)
		}
		return nil
	})
}

func stateOf(pod corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.Replace(waiting.Reason, "ErrImagePull", "ImagePullBackOff", 1) // they take turns
		} else if container.Ready && pod.DeletionTimestamp == nil {
			return "ready"
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition.Reason
		}
	}
	return ""
}

const taintedControlPlane = `
apiVersion: v1
kind: Node
metadata: {name: control-plane, labels: {kubernetes.io/hostname: control-plane, kubernetes.io/os: linux}}
spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
`

func TestOutputOfValuesRollsOutBesideATaintedControlPlane(t *testing.T) {
	v := shared(t)
	urls := v.openStore(t)
	apply(t, env.Host, taintedControlPlane)
	t.Cleanup(func() {
		lab.Check(t, env.Host.Client.CoreV1().Nodes().Delete(context.WithoutCancel(t.Context()), "control-plane", metav1.DeleteOptions{}))
	})
	// With vCluster's own spread, the second replica has nowhere to go.
	_, err := v.Kubectl(t.Context(), "-n", "kube-system", "scale", "deployment/coredns", "--replicas=2")
	lab.Check(t, err)
	v.waitForDNSPods(t, "Unschedulable", "ready")

	file := lab.TempFile(t, "")
	_, err = cli(t, "values", "--in-place", "-f", file, "--vcluster", v.id(), "--image", node.Image("coredns"))
	output, readErr := os.ReadFile(file)
	lab.Check(t, errors.Join(err, readErr))
	v.upgrade(t, string(output))
	v.waitForDNSPods(t, "ready", "ready")
	for _, url := range urls {
		v.wantPage(t, url, storePage)
	}
}

// unusual has every setting that bears on how the drop-in reads its Corefile or learns its name.
const unusual = `
networking: {advanced: {clusterDomain: tenant.internal, fallbackHostCluster: true}}
controlPlane: {proxy: {extraSANs: [other.team-c, "*.apps.example.com"]}}
`

func TestOneLineWorksWithUnusualSettings(t *testing.T) {
	v := install(t, "team-b/one-x-two", unusual, dropIn)
	urls := v.openStore(t)
	apply(t, env.Host, node.WebServer("fallback", "web", "the host"))
	apply(t, v.Cluster, alias("store", "custom", "web.store.svc.tenant.internal")+alias("store", "host", "web.fallback.svc.cluster.local"))
	for _, url := range append(urls, "http://custom.store", "http://short.store.svc.tenant.internal", "http://short.store.svc.cluster.local") {
		v.wantPage(t, url, storePage)
	}
	v.wantPage(t, "http://web.fallback.svc.cluster.local", "the host")
	v.wantPage(t, "http://host.store", "the host")

	log, err := v.Kubectl(t.Context(), "-n", "kube-system", "logs", "deployment/coredns")
	lab.Check(t, err)
	if !strings.Contains(log, "plugin/udpbatch: Serving UDP in batches") {
		t.Errorf("udpbatch is not in use:\n%s", log)
	}
}
