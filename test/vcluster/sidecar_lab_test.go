package vcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// auditValues make a vCluster's API server log everyone's writes in the namespace of the replicas.
// The policy comes from the pod's own annotation, so that it needs no object on the host.
const auditValues = `
controlPlane:
  distro: {k8s: {apiServer: {extraArgs: [--audit-policy-file=/audit/policy.yaml, --audit-log-path=/tmp/audit.log]}}}
  statefulSet:
    pods:
      annotations:
        audit-policy: |
          apiVersion: audit.k8s.io/v1
          kind: Policy
          omitStages: [RequestReceived]
          rules: [{level: Metadata, namespaces: [shop], verbs: [create, update, patch, delete]}]
    persistence:
      addVolumes:
        - name: audit
          downwardAPI: {items: [{path: policy.yaml, fieldRef: {fieldPath: "metadata.annotations['audit-policy']"}}]}
      addVolumeMounts: [{name: audit, mountPath: /audit}]
`

// tenantsLock guards tenants while parallel tests install and remove theirs.
var tenantsLock sync.Mutex

// installAudited is [install] for a parallel test, with values that include auditValues.
func installAudited(t *testing.T, id string, values ...string) *tenant {
	t.Helper()
	tenantsLock.Lock()
	defer tenantsLock.Unlock()
	v := newTenant(t, id)
	t.Cleanup(func() {
		if t.Failed() {
			log, err := env.Host.Kubectl(context.WithoutCancel(t.Context()),
				"-n", v.Namespace, "logs", "-l", v.controlPlane(), "-c", "endpoint-sync", "--tail=60")
			t.Log(log, err)
		}
		tenantsLock.Lock()
		defer tenantsLock.Unlock()
		v.remove(t)
	})
	v.upgrade(t, values...)
	return v
}

func (v *tenant) controlPlane() string { return "app=vcluster,release=" + v.Name }

func (v *tenant) controlPlanePod(t *testing.T) corev1.Pod {
	t.Helper()
	pods, err := env.Host.ReadyPods(t.Context(), v.Namespace, v.controlPlane(), 1)
	lab.Check(t, err)
	return pods[0]
}

// container waits until the control plane is ready.
func (v *tenant) container(t *testing.T, name string) corev1.ContainerStatus {
	t.Helper()
	statuses := v.controlPlanePod(t).Status.ContainerStatuses
	i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == name })
	if i < 0 {
		t.Fatalf("the control plane has no container %s", name)
	}
	return statuses[i]
}

// killContainer returns once the container runs again. The tests share the node's sealed PID
// namespace and its /run, where containerd keeps the container's process ID.
func (v *tenant) killContainer(t *testing.T, name string) {
	t.Helper()
	before := v.container(t, name)
	id := strings.TrimPrefix(before.ContainerID, "containerd://")
	text, err := os.ReadFile(filepath.Join("/run/containerd/io.containerd.runtime.v2.task/k8s.io", id, "init.pid"))
	lab.Check(t, err)
	pid, err := strconv.Atoi(string(text))
	lab.Check(t, err)
	process, err := os.FindProcess(pid)
	lab.Check(t, err)
	lab.Check(t, process.Signal(syscall.SIGKILL))
	lab.Eventually(t, func() error {
		if v.container(t, name).RestartCount == before.RestartCount {
			return fmt.Errorf("%s has not restarted", name)
		}
		return nil
	})
}

// scale does to the control plane what `vcluster pause` and `vcluster resume` do.
func (v *tenant) scale(t *testing.T, replicas int) {
	t.Helper()
	hostKubectl(t, "-n", v.Namespace, "scale", "deployments,statefulsets", "-l", v.controlPlane(), "--replicas", strconv.Itoa(replicas))
	lab.Eventually(t, func() error {
		pods, err := env.Host.Client.CoreV1().Pods(v.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: v.controlPlane()})
		if err == nil && len(pods.Items) != replicas {
			return fmt.Errorf("the control plane has %d pods", len(pods.Items))
		}
		return err
	})
}

// wantOwner waits until a Service in shop has this value of the label controlled-by. An empty one wants no Service.
func (v *tenant) wantOwner(t *testing.T, name, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		service, err := v.Client.CoreV1().Services("shop").Get(t.Context(), name, metav1.GetOptions{})
		switch {
		case want == "" && apierrors.IsNotFound(err):
			return nil
		case err == nil && (want == "" || service.Labels["vcluster.loft.sh/controlled-by"] != want):
			return fmt.Errorf("shop/%s has the labels %v, want the owner %q", name, service.Labels, want)
		}
		return err
	})
}

// wantHandedBack waits until our slices are gone too. They stay until the vCluster's controller manager
// has made its own, and after a restart that first waits for its Lease.
func (v *tenant) wantHandedBack(t *testing.T, name string) {
	t.Helper()
	v.wantOwner(t, name, "vcluster")
	lab.Eventually(t, func() error {
		names, err := v.Kubectl(t.Context(), "-n", "shop", "get", "endpointslices", "-l", "kubernetes.io/service-name="+name, "-o", "name")
		if err == nil && strings.Contains(names, ".vclusterdns-") {
			return fmt.Errorf("shop/%s still has a slice of ours:\n%s", name, names)
		}
		return err
	})
}

func wantEvent(t *testing.T, cluster *lab.Cluster, namespace, reason, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		events, err := cluster.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: "source=endpoint-sync,reason=" + reason,
		})
		if err == nil && !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, text) }) {
			return fmt.Errorf("no %s Event says %q: %v", reason, text, events.Items)
		}
		return err
	})
}

// hostAddress waits for a host Service, and returns its first or second ClusterIP.
func hostAddress(t *testing.T, namespace, name string, index int) (address string) {
	t.Helper()
	lab.Eventually(t, func() error {
		service, err := env.Host.Client.CoreV1().Services(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil {
			address = service.Spec.ClusterIPs[index]
		}
		return err
	})
	return address
}

// hostBackend waits until a host Service has a backend, and returns its address and port.
func hostBackend(t *testing.T, namespace, name string) (backend string) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		backend, err = env.Host.Kubectl(t.Context(), "-n", namespace, "get", "endpointslices", "-l", "kubernetes.io/service-name="+name,
			"-o", "jsonpath={.items[0].endpoints[0].addresses[0]}:{.items[0].ports[0].port}")
		return err
	})
	return backend
}

// restart replaces the control plane's pod.
func (v *tenant) restart(t *testing.T) {
	t.Helper()
	hostKubectl(t, "-n", v.Namespace, "delete", "pod", "-l", v.controlPlane())
	v.startUpgrade(t, v.values...)
}

// auditedWrites lists everyone's writes in the vCluster's namespace shop, and the sidecar's on the host.
func (v *tenant) auditedWrites(t *testing.T) (writes []string) {
	t.Helper()
	// A write of our own shows that the log works, and is up to date.
	marker := fmt.Sprint("marker-", time.Now().UnixNano())
	pod := v.controlPlanePod(t).Name
	var log string
	lab.Eventually(t, func() error {
		err := v.Client.CoreV1().Services("shop").Delete(t.Context(), marker, metav1.DeleteOptions{})
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete a Service that does not exist: %w", err)
		}
		log, err = env.Host.Kubectl(t.Context(), "-n", v.Namespace, "exec", pod, "-c", "syncer", "--", "cat", "/tmp/audit.log")
		if err == nil && !strings.Contains(log, marker) {
			return fmt.Errorf("the audit log lacks %s", marker)
		}
		// kubectl's own complaints come in the same text.
		for line := range strings.Lines(log) {
			if strings.HasSuffix(line, "\n") && !json.Valid([]byte(line)) {
				return fmt.Errorf("this line is not from the audit log: %s", line)
			}
		}
		return err
	})
	for line := range strings.Lines(log[:strings.LastIndex(log, marker)]) {
		if strings.Contains(line, "marker-") || !strings.HasSuffix(line, "\n") {
			continue
		}
		var event struct {
			Verb, UserAgent string
			ObjectRef       struct{ Resource, Subresource, Name string }
			ResponseStatus  struct{ Code int }
		}
		lab.Check(t, json.Unmarshal([]byte(line), &event))
		// vCluster repeats this for ever for a LoadBalancer's replica of its own. It is the fault that the sidecar mends.
		ownFault := event.ObjectRef.Subresource == "status" && event.ResponseStatus.Code == http.StatusUnprocessableEntity
		if !ownFault || strings.HasPrefix(event.UserAgent, "endpoint-sync/") {
			writes = append(writes, fmt.Sprint(event))
		}
	}

	onHost, err := env.Host.Writes(t.Context(), "system:serviceaccount:"+v.Namespace+":vc-"+v.Name)
	lab.Check(t, err)
	for _, write := range onHost {
		if strings.HasPrefix(write.UserAgent, "endpoint-sync/") {
			writes = append(writes, fmt.Sprint(write))
		}
	}
	return writes
}

// waitForControllerManager is for after a restart, when the vCluster's controller manager waits out its old
// Lease before it catches up on what the syncer wrote. One that holds no election has no Lease.
func (v *tenant) waitForControllerManager(t *testing.T) {
	t.Helper()
	started := v.container(t, "syncer").State.Running.StartedAt
	lab.Eventually(t, func() error {
		lease, err := v.Client.CoordinationV1().Leases("kube-system").Get(t.Context(), "kube-controller-manager", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err == nil && lease.Spec.AcquireTime.Time.Before(started.Time) {
			return fmt.Errorf("the controller manager's Lease is from %s, before its start at %s", lease.Spec.AcquireTime, started)
		}
		return err
	})
}

// settle waits for five seconds without a write, and returns the writes so far.
func (v *tenant) settle(t *testing.T) []string {
	t.Helper()
	v.waitForControllerManager(t)
	last := v.auditedWrites(t)
	lab.Eventually(t, func() error {
		time.Sleep(5 * time.Second)
		before := last
		last = v.auditedWrites(t)
		if len(last) != len(before) {
			return fmt.Errorf("the writes go on: %v", last[max(0, len(last)-20):])
		}
		return nil
	})
	return last
}

func (v *tenant) wantQuietMinute(t *testing.T, event string) {
	t.Helper()
	before := v.settle(t)
	time.Sleep(time.Minute)
	if after := v.auditedWrites(t); len(after) != len(before) {
		t.Errorf("after %s, the writes grew from\n%s\nto\n%s", event, strings.Join(before, "\n"), strings.Join(after, "\n"))
	} else {
		t.Logf("after %s: no write for a minute; the logs hold %d earlier ones", event, len(before))
	}
}
