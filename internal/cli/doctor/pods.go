package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
)

// startTime is how long a pod may take to get ready, with no reason given, before it counts as stuck.
const startTime = 2 * time.Minute

// cause says why a workload lacks a ready pod, in its own words.
type cause struct{ text, remedy string }

// causeOf returns the most telling cause, and whether it will last. With urgent, it also explains
// one that may pass.
func (e *exam) causeOf(ctx context.Context, p part, urgent bool) (cause, bool) {
	unready := slices.DeleteFunc(slices.Clone(p.Pods), snapshot.IsReady)
	for _, pod := range unready {
		if c, ok := e.failureOf(ctx, p, pod); ok {
			return c, true
		}
	}
	var overdue bool
	if d := p.Deployment; d != nil {
		if failure := condition(d, appsv1.DeploymentReplicaFailure); failure.Status == corev1.ConditionTrue {
			return cause{fmt.Sprintf("Its pods cannot be created: %s.", quote(failure.Message)), "Lift that refusal. " + p.kubectl("describe %s") + " shows it." + p.undo()}, true
		}
		if d.Spec.Paused && d.Status.UpdatedReplicas < d.Status.Replicas {
			return cause{"The rollout is paused.", "Resume it: " + p.kubectl("rollout resume %s")}, true
		}
		overdue = condition(d, appsv1.DeploymentProgressing).Reason == "ProgressDeadlineExceeded"
	}
	if len(unready) == 0 {
		return cause{"Its Deployment has no new pod to show.", "Read its events: " + p.kubectl("describe %s")}, overdue
	}
	pod := slices.MinFunc(unready, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if overdue = overdue || time.Since(unreadySince(pod)) > startTime; !overdue && !urgent {
		return cause{}, false
	}
	if pod.Status.Phase == corev1.PodRunning {
		container := snapshot.MainContainer(&pod.Spec).Name
		return cause{
			fmt.Sprintf("The pod %s runs, but is not ready.%s", pod.Name, e.lastWords(ctx, p, pod, container)),
			"Mend what its log says: " + kubectl(p.Cluster, pod.Namespace, "logs %s -c %s", pod.Name, container) + "." + p.undo(),
		}, overdue
	}
	return cause{
		fmt.Sprintf("The pod %s has not started.", pod.Name),
		"Read its events: " + kubectl(p.Cluster, pod.Namespace, "describe pod %s", pod.Name) + ". The usual causes are a missing Secret or ConfigMap, and a full quota on the host.",
	}, overdue
}

func unreadySince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

// failureOf returns the reason that the scheduler or the kubelet gives, if one does.
func (e *exam) failureOf(ctx context.Context, p part, pod *corev1.Pod) (cause, bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return cause{fmt.Sprintf("The pod %s is %s: %s.", pod.Name, printable(c.Reason), quote(c.Message)), p.schedulingRemedy(c.Message)}, true
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
		ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		switch {
		case status.Ready:
		case strings.Contains(waiting.Reason, "Image"):
			return cause{
				fmt.Sprintf("The pod %s cannot get the image %s: %s.", pod.Name, printable(status.Image), reason(waiting.Reason, waiting.Message)),
				fmt.Sprintf("It names an image that cannot be pulled: correct %s.image in %s, or the pull secret.%s", p.setting, p.file, p.undo()),
			}, true
		case ended != nil && status.State.Running == nil:
			return e.crashOf(ctx, p, pod, status, ended), true
		case waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return cause{
				fmt.Sprintf("The pod %s cannot start: %s.", pod.Name, reason(waiting.Reason, waiting.Message)),
				"Mend that; " + kubectl(p.Cluster, pod.Namespace, "describe pod %s", pod.Name) + " has more." + p.undo(),
			}, true
		}
	}
	return cause{}, false
}

func (p part) schedulingRemedy(message string) string {
	if p.name == dnsPart && strings.Contains(message, "topology spread") {
		return fmt.Sprintf("vCluster's spread over nodes counts tainted ones. Set %s.topologySpreadConstraints to [] in %s. To do so now: %s", p.setting, p.file,
			p.kubectl(`patch %s --type=merge -p '{"spec":{"template":{"spec":{"topologySpreadConstraints":null}}}}'`))
	}
	return fmt.Sprintf("Make room on a node, or change the resources, nodeSelector or tolerations under %s in %s.%s", p.setting, p.file, p.undo())
}

func (e *exam) crashOf(ctx context.Context, p part, pod *corev1.Pod, status corev1.ContainerStatus, ended *corev1.ContainerStateTerminated) cause {
	state := "has stopped"
	if status.State.Waiting != nil {
		state = "is in " + printable(status.State.Waiting.Reason)
	}
	text := fmt.Sprintf("The pod %s %s: exit code %d, %s.", pod.Name, state, ended.ExitCode, reason(ended.Reason, ended.Message))
	if ended.Reason == "OOMKilled" {
		return cause{text, fmt.Sprintf("Raise %s.resources.limits.memory in %s.%s", p.setting, p.file, p.undo())}
	}
	// The kubelet serves the log of the last run for a container that does not run now.
	return cause{text + e.lastWords(ctx, p, pod, status.Name), "Mend what its log says: " + kubectl(p.Cluster, pod.Namespace, "logs %s -c %s", pod.Name, status.Name) + "." + p.undo()}
}

// lastWords returns a sentence with the last line of a container's log, if that can be read.
func (e *exam) lastWords(ctx context.Context, p part, pod *corev1.Pod, container string) string {
	log, err := p.Cluster.Log(ctx, pod, corev1.PodLogOptions{Container: container, TailLines: new(int64(1))})
	if err != nil {
		e.skip("the log of a pod of "+p.name, err)
	}
	if log = strings.TrimSpace(log); log == "" {
		return ""
	}
	return " Its log ends in " + quote(log) + "."
}

func reason(word, message string) string {
	if message == "" {
		return printable(word)
	}
	return printable(word) + ", " + quote(message)
}

// quote keeps a cluster's text short, and on one line with no control characters.
func quote(text string) string {
	const limit = 500
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strconv.Quote(text)
}

// printable is quote for a word, which needs no quotation marks unless it is odd.
func printable(word string) string {
	if quoted := quote(word); quoted != `"`+word+`"` {
		return quoted
	}
	return word
}
