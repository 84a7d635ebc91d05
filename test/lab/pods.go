package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods returns the pods that a label selector picks, less those that are being deleted.
func (c *Cluster) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

// ReadyPods waits until a label selector picks just count [Cluster.Pods], all ready.
func (c *Cluster) ReadyPods(ctx context.Context, namespace, selector string, count int) (pods []corev1.Pod, err error) {
	err = Wait(ctx, func() (err error) {
		if pods, err = c.Pods(ctx, namespace, selector); err != nil {
			return err
		}
		if len(pods) != count || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !podReady(&pod) }) {
			var states []string
			for _, pod := range pods {
				states = append(states, podState(&pod))
			}
			return fmt.Errorf("want %d ready pods with %s, got %q", count, selector, states)
		}
		return nil
	})
	return pods, err
}

// PodLog returns the log of a pod's first container, which a real kubelet runs.
func (c *Cluster) PodLog(ctx context.Context, pod *corev1.Pod) (string, error) {
	log, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name,
		&corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name}).DoRaw(ctx)
	return string(log), err
}

// LogPods shows the state and the end of the log of the pods that a label selector picks.
func (c *Cluster) LogPods(tb testing.TB, selector string) {
	tb.Helper()
	ctx := context.WithoutCancel(tb.Context())
	pods, err := c.Pods(ctx, "", selector)
	if err != nil {
		tb.Log(err)
	}
	for _, pod := range pods {
		log, err := c.PodLog(ctx, &pod)
		if err != nil {
			log = err.Error()
		}
		tb.Logf("%s\n%s", podState(&pod), lastLines(log))
	}
}

func podState(pod *corev1.Pod) string {
	state := []string{pod.Namespace + "/" + pod.Name, string(pod.Status.Phase)}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Type != corev1.ContainersReady {
			state = append(state, "not "+string(condition.Type), condition.Message)
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			state = append(state, waiting.Reason, waiting.Message)
		}
	}
	return strings.Join(state, " ")
}
