package snapshot

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// ControlPlane is the StatefulSet or the Deployment that runs a vCluster. It is zero if none was found.
type ControlPlane struct {
	Kind, Name string
	Template   corev1.PodSpec
	// Paused says that it has been put to sleep, or scaled to zero.
	Paused bool
	// Refusal is the API server's reason for not creating a pod that it should have.
	Refusal string
}

// ControlPlaneSelector selects the vCluster's own StatefulSet or Deployment, and its pods.
func (s *Snapshot) ControlPlaneSelector() string {
	return labels.FormatLabels(s.VCluster.ControlPlaneLabels())
}

// ControlPlane reads the host alone.
func (s *Snapshot) ControlPlane() (ControlPlane, error) {
	statefulSets, statefulSetsErr := s.Host.statefulSets.List(s.VCluster.Namespace, s.ControlPlaneSelector())
	if len(statefulSets) > 0 {
		set := statefulSets[0]
		c := controlPlaneOf("StatefulSet", set, set.Spec.Replicas, set.Spec.Template)
		if set.Status.Replicas >= ptr.Deref(set.Spec.Replicas, 1) {
			return c, nil
		}
		var err error
		c.Refusal, err = s.lastRefusal(set)
		return c, err
	}
	deployments, err := s.Host.Deployments.List(s.VCluster.Namespace, s.ControlPlaneSelector())
	if len(deployments) == 0 {
		return ControlPlane{}, cmp.Or(statefulSetsErr, err)
	}
	d := deployments[0]
	c := controlPlaneOf("Deployment", d, d.Spec.Replicas, d.Spec.Template)
	c.Refusal = DeploymentCondition(d, appsv1.DeploymentReplicaFailure).Message
	return c, nil
}

func controlPlaneOf(kind string, object Object, replicas *int32, template corev1.PodTemplateSpec) ControlPlane {
	paused := vcluster.Paused(object.GetLabels(), object.GetAnnotations()) || ptr.Deref(replicas, 1) == 0
	return ControlPlane{Kind: kind, Name: object.GetName(), Template: template.Spec, Paused: paused}
}

// lastRefusal reads Events, since a StatefulSet has no condition for a pod that is refused.
func (s *Snapshot) lastRefusal(set *appsv1.StatefulSet) (string, error) {
	events, err := s.Host.refusals.List(set.Namespace, "")
	last := &corev1.Event{}
	for _, event := range events {
		if event.InvolvedObject.UID == set.UID && event.Reason == reasonRefused && !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = event
		}
	}
	return last.Message, err
}
