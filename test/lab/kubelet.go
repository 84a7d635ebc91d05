package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// The stand-in for the kubelet runs every pod, on the host and in the vClusters: it binds it, gives
// it an address of each family that the Service range has, and makes it ready. It undoes changes to
// a pod's status, so a test states its wishes in annotations.
const (
	// NodeName is the one Node of every cluster.
	NodeName = "node-1"
	// PodIPsAnnotation holds a pod's addresses, separated by a comma.
	PodIPsAnnotation = "lab.vclusterdns.test/ips"
	// PodReadyAnnotation, if "false", keeps a pod not ready.
	PodReadyAnnotation = "lab.vclusterdns.test/ready"
)

// NewPod returns a pod to create. With a subdomain it is named as a StatefulSet's pods are: its
// hostname is its name, under the headless Service of that name.
func NewPod(namespace, name, subdomain string, labels map[string]string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{NodeName: NodeName, Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}},
	}
	if subdomain != "" {
		pod.Spec.Hostname, pod.Spec.Subdomain = name, subdomain
	}
	return pod
}

// SetPodReady asks for a pod to turn ready or not ready. [Lab.Settle] waits for the effect.
func (c *Cluster) SetPodReady(ctx context.Context, namespace, name string, ready bool) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%t"}}}`, PodReadyAnnotation, ready)
	_, err := c.Client.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

type kubelet struct {
	client    kubernetes.Interface
	dualStack bool
	allocated atomic.Uint32
}

func (l *Lab) startKubelet() (*kubelet, error) {
	k := &kubelet{client: l.Host.Client, dualStack: len(l.ranges) > 1}
	pods := podsOf(k.client).watched("")
	queue := l.startWorker(func(ctx context.Context, ref kubename.Ref) error {
		if pod := pods.get(ref); pod != nil {
			if step := k.next(pod); step != nil {
				return step(ctx)
			}
		}
		return nil
	})
	return k, pods.run(l, func(pod *corev1.Pod, _ bool) { queue.Add(kubename.Of(pod)) })
}

func (k *kubelet) next(pod *corev1.Pod) step {
	if terminating(pod) {
		return func(ctx context.Context) error { return podsOf(k.client).remove(ctx, pod) }
	}
	if pod.DeletionTimestamp != nil {
		return nil
	}
	ips := podIPs(pod)
	if wish := pod.Annotations[PodIPsAnnotation]; wish != "" {
		ips = strings.Split(wish, ",")
	} else if len(ips) == 0 {
		n := k.allocated.Add(1)
		ips = []string{fmt.Sprintf("10.245.%d.%d", n/250, 1+n%250)}
		if k.dualStack {
			ips = append(ips, fmt.Sprintf("fd00:245::%x", n))
		}
	}
	return reportPod(k.client, pod, ips, pod.Annotations[PodReadyAnnotation] != "false")
}

func (k *kubelet) settle(ctx context.Context) error {
	pods, err := podsOf(k.client).list(ctx, "")
	for ref, pod := range pods {
		if step := k.next(pod); step != nil {
			if err = step(ctx); err != nil {
				return fmt.Errorf("run the host's pod %s: %w", ref, err)
			}
			err = fmt.Errorf("the host's pod %s has only just changed", ref)
		}
	}
	return err
}

// reportPod returns the next step towards a bound, running pod.
func reportPod(client kubernetes.Interface, pod *corev1.Pod, ips []string, ready bool) step {
	if pod.Spec.NodeName == "" {
		return func(ctx context.Context) error {
			return client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
				Target:     corev1.ObjectReference{Kind: "Node", Name: NodeName},
			}, metav1.CreateOptions{})
		}
	}
	if slices.Equal(podIPs(pod), ips) && podReady(pod) == ready {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, ips[0], nil
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip})
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	if ready {
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
	}
	return func(ctx context.Context) error { return podsOf(client).update(ctx, pod, "status") }
}

// terminating reports whether an object waits for a kubelet to finish its deletion.
func terminating(o metav1.Object) bool {
	grace := o.GetDeletionGracePeriodSeconds()
	return grace != nil && *grace > 0
}

func podIPs(pod *corev1.Pod) []string {
	var ips []string
	for _, ip := range pod.Status.PodIPs {
		ips = append(ips, ip.IP)
	}
	return ips
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
