package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const dnsPart = "DNS"

// part is a workload of the product, and the words for what is wrong with it.
type part struct {
	snapshot.Workload
	name string
	// notReady is the check, on this object, for having no ready pod, and effect is what that does.
	notReady Check
	object   Object
	effect   string
	// The Deployment is deployment in cluster, though it may not be seen there.
	cluster    *snapshot.Cluster
	deployment Object
	// setting is the key of its settings, and file is where they are.
	setting, file string
}

func (e *exam) hostPart(w snapshot.Workload, component snapshot.Component) part {
	object := onHost("Deployment", kubename.Of(w.Deployment))
	p := part{Workload: w, name: string(component), object: object, cluster: e.Host, deployment: object, file: "the chart's values"}
	switch component {
	case snapshot.Resolver:
		p.notReady, p.setting, p.effect = ResolverNotReady, "resolver", "the names that are sent to it get no answer"
	case snapshot.EndpointSync:
		p.notReady, p.setting, p.effect = EndpointSyncNotReady, "endpointSync", "the Services that it copies no longer follow their sources"
	case snapshot.RouteWebhook:
		p.notReady, p.setting, p.effect = RouteWebhookNotReady, "routes", "a new or changed route to an alias is not served"
	}
	return p
}

// workloadsOf returns none if they cannot be read, and says so.
func (e *exam) workloadsOf(ctx context.Context, component snapshot.Component) []snapshot.Workload {
	workloads, err := e.Host.Workloads(ctx, component)
	if err != nil {
		e.skip("the resolver, endpoint-sync and route-webhook, on the host", err)
	}
	return workloads
}

func (e *exam) checkHostWorkloads(ctx context.Context) {
	for _, component := range []snapshot.Component{snapshot.Resolver, snapshot.RouteWebhook} {
		for _, w := range e.workloadsOf(ctx, component) {
			e.checkHostPart(ctx, e.hostPart(w, component))
		}
	}
	// A server that the chart did not make counts where it has the plugin.
	for _, server := range []*snapshot.Server{e.HostDNS, e.Resolver} {
		if e.Host.Settings.IsFrom(server) && server.Deployment != nil {
			p := e.hostPart(server.Workload, snapshot.Resolver)
			p.setting, p.file = "spec", "its manifest"
			e.checkHostPart(ctx, p)
		}
	}
}

func (e *exam) checkHostPart(ctx context.Context, p part) {
	if ref := kubename.Of(p.Deployment); !e.workloads[ref] {
		e.workloads[ref] = true
		e.checkPart(ctx, p)
	}
}

func (e *exam) checkDNS(ctx context.Context) {
	service := vcluster.DNSService()
	p := part{
		Workload: e.DNS.Workload, name: dnsPart, notReady: KubeDNSNotReady, object: inside("Service", service), effect: "no pod in the vCluster resolves any name",
		cluster: e.Inside, deployment: inside("Deployment", vcluster.DNSDeployment()), setting: "controlPlane.coredns.deployment", file: "vcluster.yaml",
	}
	if p.DeploymentErr != nil {
		e.skip("the rollout of the vCluster's DNS", p.DeploymentErr)
	}
	restart := fmt.Sprintf("Restart vCluster's control plane, which creates it again: %s. "+
		"Pods keep the old DNS address until they restart too. The chart's deleteProtection prevents the usual cause.",
		kubectl(e.Host, e.VCluster.Namespace, "delete pod -l %s", labels.FormatLabels(e.VCluster.ControlPlaneLabels())))
	if e.Mode == snapshot.Standalone {
		restart = "Restart vCluster, which creates it again."
	}
	endpoints := e.Inside.Slices[service]
	switch twin := e.twin(service); {
	case e.Inside.Service(service) == nil:
		e.report(Error, MissingKubeDNS, p.object, "It does not exist, so no pod in the vCluster resolves any name. Deleting its twin on the host has this effect.", restart)
		return
	case twin == nil && e.Mode.HasTwins():
		e.report(Error, MissingKubeDNS, p.object,
			fmt.Sprintf("Its twin %s does not exist, so nothing answers at the pods' DNS address.", e.VCluster.HostService(service)), restart)
		return
	case e.hostOnly:
		endpoints = e.Host.Slices[twin.Ref]
	}
	if p.Deployment != nil || len(p.Pods) > 0 || p.PodsErr != nil {
		if e.checkPart(ctx, p); p.PodsErr == nil {
			return
		}
	}
	// With embedded CoreDNS, or pods that may not be read, the endpoints are all that there is to go by.
	switch {
	case len(readyBackends(endpoints)) > 0:
	case slices.ContainsFunc(endpoints, hasEndpoints):
		e.report(Error, p.notReady, p.object, "None of its pods is ready, so "+p.effect+".",
			"Read their events: "+kubectl(e.Inside, service.Namespace, "describe pod -l %s=%s", vcluster.DNSPodLabel, vcluster.DNSPodApp))
	case e.hostOnly:
		e.report(Error, p.notReady, p.object, "It has no pod, so "+p.effect+".", "If it is scaled to zero: "+p.scaleUp())
	}
}

// checkPart reports at most one finding: the gravest.
func (e *exam) checkPart(ctx context.Context, p part) {
	if p.PodsErr != nil {
		e.skip("the pods of "+p.name, p.PodsErr)
	}
	summary := p.summary()
	summary.VCluster = e.tenant
	e.all.Workloads = append(e.all.Workloads, summary)
	switch {
	case p.Deployment != nil && summary.Wanted == 0:
		e.report(Error, p.notReady, p.object, fmt.Sprintf("The Deployment %s is scaled to zero, so %s.", p.deployment.path(), p.effect), "Scale it up: "+p.scaleUp())
		return
	case p.Deployment == nil && len(p.Pods) == 0:
		return
	}
	cause, lasting := e.causeOf(ctx, p, summary.Ready == 0)
	switch {
	case summary.Ready == 0:
		e.report(Error, p.notReady, p.object, fmt.Sprintf("None of its pods is ready, so %s. %s", p.effect, cause.text), cause.remedy)
	case !lasting:
	case p.rollingOut():
		e.report(Error, RolloutStuck, p.deployment, fmt.Sprintf("Its rollout does not end, with %d of %d pods ready. %s", summary.Ready, summary.Wanted, cause.text), cause.remedy)
	default:
		e.report(Warning, PodNotReady, p.deployment, fmt.Sprintf("Only %d of %d pods are ready. %s", summary.Ready, summary.Wanted, cause.text), cause.remedy)
	}
}

func (p part) summary() Workload {
	w := Workload{Part: p.name, Ready: len(p.ReadyPods()), Wanted: len(p.Pods), Images: []string{}}
	if p.Deployment != nil {
		w.Wanted = int(ptr.Deref(p.Deployment.Spec.Replicas, 1))
		if p.PodsErr != nil {
			w.Ready = int(p.Deployment.Status.ReadyReplicas)
		}
	}
	for _, pod := range p.Pods {
		w.Images = appendOnce(w.Images, printable(snapshot.MainContainer(&pod.Spec).Image))
	}
	return w
}

// rollingOut reports whether the newest template has yet to replace the others.
func (p part) rollingOut() bool {
	if d := p.Deployment; d != nil {
		progress := condition(d, appsv1.DeploymentProgressing)
		return d.Status.UpdatedReplicas < d.Status.Replicas || progress.Reason != "NewReplicaSetAvailable"
	}
	// A pod that has never started is a new one.
	return slices.ContainsFunc(p.Pods, func(pod *corev1.Pod) bool {
		const hash = appsv1.DefaultDeploymentUniqueLabelKey
		return pod.Labels[hash] != p.Pods[0].Labels[hash] || pod.Status.Phase == corev1.PodPending
	})
}

func condition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, c := range d.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return appsv1.DeploymentCondition{}
}

// kubectl writes a command about the Deployment, whose name takes the place of %s.
func (p part) kubectl(format string) string {
	return kubectl(p.cluster, p.deployment.Namespace, format, "deployment/"+p.deployment.Name)
}

func (p part) scaleUp() string {
	return fmt.Sprintf("%s. If %s.replicas in %s is 0, raise that too.", p.kubectl("scale %s --replicas=1"), p.setting, p.file)
}

// undo is the way back from a rollout, if there is one.
func (p part) undo() string {
	if !p.rollingOut() || p.Deployment != nil && p.Deployment.Annotations["deployment.kubernetes.io/revision"] == "1" {
		return ""
	}
	return " To go back to the earlier pods now: " + p.kubectl("rollout undo %s")
}
