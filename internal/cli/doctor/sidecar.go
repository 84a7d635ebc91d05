package doctor

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	sidecarPart    = "endpoint-sync sidecar"
	sidecarSetting = "controlPlane.statefulSet.sidecarContainers"
	addSidecar     = "add the README's block for endpoint-sync to " + sidecarSetting + " in vcluster.yaml"
)

// checkSidecar looks for endpoint-sync in the newest control-plane pod.
func (e *exam) checkSidecar() {
	host, controlPlane := e.hostPods(), e.controlPlanePods()
	if slices.ContainsFunc(e.Inside.Services, isReplica) || e.FromTwins {
		e.skipIf(host.PodsErr, "the endpoint-sync sidecar")
	}
	if _, _, wanted := settings.Find(e.controlPlane.Template); wanted && e.controlPlane.Refusal != "" {
		e.syncer.sidecar = settings.Waiting // checkControlPlane has said for what.
		return
	}
	if len(controlPlane) == 0 {
		return
	}
	pod := slices.MaxFunc(controlPlane, snapshot.ByAge)
	flags, container, found := settings.Find(pod.Spec)
	if !found {
		_, unseen := e.Host.Workloads(snapshot.EndpointSync)
		e.syncer.absent = !e.syncer.chart && unseen == nil && !slices.ContainsFunc(host.Pods, runsEndpointSyncByHand)
		return
	}

	summary := Workload{Part: sidecarPart, VCluster: e.tenant, Wanted: len(controlPlane), Images: []string{}}
	for _, each := range controlPlane {
		at := slices.IndexFunc(each.Spec.Containers, func(c corev1.Container) bool { return c.Name == container })
		if at < 0 {
			continue
		}
		summary.Images = appendOnce(summary.Images, printable(each.Spec.Containers[at].Image))
		if statusOf(each, container).Ready {
			summary.Ready++
		}
	}
	e.workloads = append(e.workloads, summary)
	e.checkSidecarState(pod, container, flags, summary.Ready > 0)
}

// runsEndpointSyncByHand reports whether a pod looks like an endpoint-sync from a manifest of the user's own.
func runsEndpointSyncByHand(pod *corev1.Pod) bool {
	_, _, isSidecar := settings.Find(pod.Spec)
	return !isSidecar && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return strings.Contains(c.Name+" "+c.Image, string(snapshot.EndpointSync))
	})
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// checkSidecarState works out the sidecar's state from the objects that the sidecar itself reads.
func (e *exam) checkSidecarState(pod *corev1.Pod, container string, flags settings.Flags, runs bool) {
	object, log := onHost("Pod", kubename.Of(pod)), kubectl(e.Host, pod.Namespace, "logs %s -c %s", pod.Name, container)
	deployments, _ := e.Host.Deployments.List(pod.Namespace, "") // workloadsOf has reported a failure to read these.
	for _, deployment := range deployments {
		if deployment.Name == settings.ChartName(e.VCluster) {
			e.syncer.sidecar = settings.StandingDown
			e.report(Warning, SidecarStandingDown, object, "Its endpoint-sync sidecar does nothing while the chart's Deployment %s exists.",
				kubename.Of(deployment)).
				fix("To hand over to the sidecar, uninstall that release, or set its endpointSync.enabled to false.").
				fix("To keep the chart, remove the sidecar from %s in vcluster.yaml.", sidecarSetting)
			return
		}
	}
	if flags.Release {
		flags.Mappings = nil // A sidecar with --release does not read its mappings.
	}
	own, configErr := e.vclusterConfig()
	mappings, mistake := settings.Merge(e.VCluster, own, flags)
	waiting := e.waitingMessage(pod, container)
	if errors.Is(configErr, snapshot.ErrPermission) {
		e.skipIf(configErr, "the mappings that the sidecar takes from vCluster's config")
	} else if configErr != nil {
		waiting = "waiting for vCluster's config: " + configErr.Error()
	}

	e.syncer = syncer{sidecar: settings.Serving, running: runs, log: log}
	switch {
	case mistake != nil:
		e.syncer.sidecar = settings.Misconfigured
		e.report(Error, BrokenMappings, object, "Its endpoint-sync sidecar has a mistake in its args, and so changes nothing: %s.",
			quote(mistake.Error())).
			fix("Correct the args under %s in vcluster.yaml.", sidecarSetting)
	case waiting != "":
		e.syncer.sidecar = settings.Waiting
		e.report(Warning, SidecarWaiting, object, "Its endpoint-sync sidecar serves no mapping, since it is %s.", quote(waiting)).
			fix("It goes on by itself once that is there. Its log has more: %s", log)
	case flags.Release:
		e.syncer.sidecar, e.syncer.absent = settings.Released, true
		e.note("The sidecar of " + e.tenant + " has --release, so it serves nothing. Remove it from vcluster.yaml once its log says so.")
	default:
		for _, target := range mappings.LeftAlone {
			e.report(Warning, MappingNotServed, onHost("Service", target),
				"Both the sidecar's --mappings and vCluster's own toHost list publish it, so the sidecar leaves it alone.").
				fix("Remove one of the two entries from vcluster.yaml.")
		}
		for _, bad := range mappings.Mistakes {
			e.report(Error, BrokenMappings, object, "Its endpoint-sync sidecar leaves one entry out, and removes nothing meanwhile: %s.",
				quote(bad.Problem)).
				fix("Correct the entry in vcluster.yaml.")
		}
		e.checkMappings(mappings)
	}
}

func (e *exam) vclusterConfig() (settings.VClusterConfig, error) {
	text, err := e.Config()
	if err != nil {
		return settings.VClusterConfig{}, err
	}
	return settings.ParseVClusterConfig(text, e.VCluster)
}

// waitingMessage says what the sidecar waits for, by its newest Event since it started, or returns "".
func (e *exam) waitingMessage(pod *corev1.Pod, container string) string {
	events, err := e.Host.SidecarEvents.List(pod.Namespace, "")
	e.skipIf(err, "whether the sidecar is waiting")
	last := &corev1.Event{}
	if running := statusOf(pod, container).State.Running; running != nil {
		last.LastTimestamp = running.StartedAt
	}
	for _, event := range events {
		isState := event.InvolvedObject.UID == pod.UID && slices.Contains(settings.States(), settings.State(event.Reason))
		if isState && !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = event
		}
	}
	if last.Reason != string(settings.Waiting) {
		return ""
	}
	return last.Message
}
