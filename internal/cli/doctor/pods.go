package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// startTime is how long a pod may take to get ready, with no reason given, before it counts as stuck.
const startTime = 2 * time.Minute

// cause says why a workload lacks a ready pod, in its own words.
type cause struct{ text, remedy string }

// causeOf returns the most telling cause, and whether it will last. With urgent, it also explains
// one that may pass.
func (e *exam) causeOf(p part, urgent bool) (cause, bool) {
	unready := slices.DeleteFunc(slices.Clone(p.Pods), snapshot.IsReady)
	for _, pod := range unready {
		if c, ok := e.failureOf(p, pod); ok {
			return c, true
		}
	}
	d := cmp.Or(p.Deployment, &appsv1.Deployment{})
	overdue := snapshot.DeploymentCondition(d, appsv1.DeploymentProgressing).Reason == "ProgressDeadlineExceeded"
	refusal := snapshot.DeploymentCondition(d, appsv1.DeploymentReplicaFailure)
	switch {
	case refusal.Status == corev1.ConditionTrue:
		remedy := "Lift that refusal. " + p.kubectl("describe %s") + " shows it." + p.undo()
		return cause{"Its pods cannot be created: " + quote(refusal.Message) + ".", remedy}, true
	case d.Spec.Paused && d.Status.UpdatedReplicas < d.Status.Replicas:
		return cause{"The rollout is paused.", "Resume it: " + p.kubectl("rollout resume %s")}, true
	case len(unready) == 0:
		return cause{"Its Deployment has no new pod to show.", "Read its events: " + p.kubectl("describe %s")}, overdue
	}
	pod := slices.MinFunc(unready, snapshot.ByAge)
	unreadySince := cmp.Or(snapshot.PodCondition(pod, corev1.PodReady).LastTransitionTime, pod.CreationTimestamp)
	overdue = overdue || time.Since(unreadySince.Time) > startTime
	switch {
	case !overdue && !urgent:
		return cause{}, false
	case pod.Status.Phase == corev1.PodRunning:
		c := e.withLog(p, pod, snapshot.MainContainer(&pod.Spec).Name, "The pod "+pod.Name+" runs, but is not ready.")
		return cause{c.text, c.remedy + p.undo()}, overdue
	default:
		remedy := "Read its events: " + kubectlOn(p.Cluster, "describe pod", kubename.Of(pod)) +
			". The usual causes are a missing Secret or ConfigMap, and a full quota on the host."
		return cause{"The pod " + pod.Name + " has not started.", remedy}, overdue
	}
}

// failureOf returns the reason that the scheduler or the kubelet gives, if one does.
func (e *exam) failureOf(p part, pod *corev1.Pod) (cause, bool) {
	if c := snapshot.PodCondition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		text := fmt.Sprintf("The pod %s is %s: %s.", pod.Name, printable(c.Reason), quote(c.Message))
		return cause{text, p.schedulingRemedy(c.Message)}, true
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c, ok := e.containerFailure(p, pod, status); ok {
			return cause{c.text, c.remedy + p.undo()}, true
		}
	}
	return cause{}, false
}

func (p part) schedulingRemedy(message string) string {
	if p.name == dnsPart && strings.Contains(message, "topology spread") {
		patch := p.kubectl(`patch %s --type=merge -p '{"spec":{"template":{"spec":{"topologySpreadConstraints":null}}}}'`)
		return fmt.Sprintf("vCluster's spread over nodes counts tainted ones. Set %s.topologySpreadConstraints to [] in %s. "+
			"To do so now: %s", p.setting, p.file, patch)
	}
	return fmt.Sprintf("Make room on a node, or change the resources, nodeSelector or tolerations under %s in %s.%s",
		p.setting, p.file, p.undo())
}

func (e *exam) containerFailure(p part, pod *corev1.Pod, status corev1.ContainerStatus) (cause, bool) {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	switch {
	case status.Ready || status.State.Running != nil:
		return cause{}, false
	case strings.Contains(waiting.Reason, "Image"):
		return cause{
			fmt.Sprintf("The pod %s cannot get the image %s: %s.",
				pod.Name, printable(status.Image), reason(waiting.Reason, waiting.Message)),
			fmt.Sprintf("It names an image that cannot be pulled: correct %s.image in %s, or the pull secret.", p.setting, p.file),
		}, true
	case ended != nil:
		state := "has stopped"
		if waiting.Reason != "" {
			state = "is in " + printable(waiting.Reason)
		}
		text := fmt.Sprintf("The pod %s %s: exit code %d, %s.", pod.Name, state, ended.ExitCode, reason(ended.Reason, ended.Message))
		if ended.Reason == "OOMKilled" {
			return cause{text, fmt.Sprintf("Raise %s.resources.limits.memory in %s.", p.setting, p.file)}, true
		}
		return e.withLog(p, pod, status.Name, text), true
	case slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return cause{}, false
	default:
		return cause{
			fmt.Sprintf("The pod %s cannot start: %s.", pod.Name, reason(waiting.Reason, waiting.Message)),
			"Mend that; " + kubectlOn(p.Cluster, "describe pod", kubename.Of(pod)) + " has more.",
		}, true
	}
}

// withLog adds the last line of a container's log to a cause. For a container that does not run now,
// the kubelet serves the log of its last run.
func (e *exam) withLog(p part, pod *corev1.Pod, container, text string) cause {
	log, err := p.Cluster.Log(pod, corev1.PodLogOptions{Container: container, TailLines: new(int64(1))})
	e.skipIf(err, "the log of a pod of "+p.name)
	if last := strings.TrimSpace(log); last != "" {
		text += " Its log ends in " + quote(last) + "."
	}
	return cause{text, "Mend what its log says: " + kubectl(p.Cluster, pod.Namespace, "logs %s -c %s", pod.Name, container) + "."}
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
