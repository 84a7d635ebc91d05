package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// checkControlPlane finds why a pod of the control plane does not run. It reads the host alone, since the
// vCluster's API is then likely to be down.
func (e *exam) checkControlPlane() {
	c, err := e.ControlPlane()
	e.skipIf(err, "the state of the control plane")
	e.controlPlane = c
	if c.Paused {
		return
	}
	if c.Refusal != "" {
		object := onHost(c.Kind, kubename.Ref{Namespace: e.VCluster.Namespace, Name: c.Name})
		f := e.report(Error, ControlPlaneNotReady, object, "The host refuses the pod of the vCluster's control plane: %s.", quote(c.Refusal))
		f.fix("Give each container what that asks for, in vcluster.yaml, or lift the refusal.")
		if _, _, hasSidecar := settings.Find(c.Template); hasSidecar {
			f.fix("The README's block for the endpoint-sync sidecar passes Pod Security and has its resources.")
		}
	}
	for _, pod := range e.controlPlanePods() {
		e.checkControlPlanePod(pod)
	}
}

func (e *exam) checkControlPlanePod(pod *corev1.Pod) {
	object := onHost("Pod", kubename.Of(pod))
	p := part{Workload: snapshot.Workload{Cluster: e.Host}, name: sidecarPart, setting: sidecarSetting, file: "vcluster.yaml"}
	_, sidecar, _ := settings.Find(pod.Spec)
	if why, fails := e.containerFailure(p, pod, statusOf(pod, sidecar)); fails {
		e.report(Error, EndpointSyncNotReady, object,
			"Its endpoint-sync sidecar does not run, which takes the pod out of the Service of the vCluster's API. %s", why.text).
			fix("%s", why.remedy)
		return
	}
	p.name, p.setting = "the control plane", "controlPlane.statefulSet"
	if why, fails := e.failureOf(p, pod); fails {
		e.report(Error, ControlPlaneNotReady, object, "This pod of the vCluster's control plane does not run. %s", why.text).
			fix("%s", why.remedy)
	}
}

// hostPods are those of the vCluster's host namespace that no tenant made.
func (e *exam) hostPods() snapshot.Workload {
	return e.Host.PodsOf(e.VCluster.Namespace, "!"+vcluster.LabelManagedBy)
}

func (e *exam) controlPlanePods() []*corev1.Pod {
	return slices.DeleteFunc(e.hostPods().Pods, func(pod *corev1.Pod) bool {
		owner, _ := vcluster.ControlPlaneOf(pod.Namespace, pod.Labels)
		return owner != e.VCluster
	})
}
