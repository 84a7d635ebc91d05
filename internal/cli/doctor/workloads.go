package doctor

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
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
	// deployment is where its Deployment is in cluster, even if it cannot be seen. The control plane has none.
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

// workloadsOf returns the chart's workloads of one component, and records it if they cannot be read.
func (e *exam) workloadsOf(component snapshot.Component) []snapshot.Workload {
	workloads, err := e.Host.Workloads(component)
	e.skipIf(err, "the resolver, endpoint-sync and route-webhook, on the host")
	return workloads
}

func (e *exam) checkHostWorkloads() {
	var parts []part
	for _, component := range []snapshot.Component{snapshot.Resolver, snapshot.RouteWebhook} {
		for _, w := range e.workloadsOf(component) {
			parts = append(parts, e.hostPart(w, component))
		}
	}
	// A server that the chart did not make counts where it has the plugin.
	if host := e.Host.Settings; host.Installed && host.Server.Deployment != nil {
		p := e.hostPart(host.Server.Workload, snapshot.Resolver)
		p.setting, p.file = "spec", "its manifest"
		parts = append(parts, p)
	}
	for _, p := range parts {
		if ref := kubename.Of(p.Deployment); !slices.Contains(e.checked, ref) {
			e.checked = append(e.checked, ref)
			e.checkPart(p)
		}
	}
}

func (e *exam) checkDNS() {
	service := vcluster.DNSService()
	p := part{
		Workload:   e.DNS.Workload,
		name:       dnsPart,
		notReady:   KubeDNSNotReady,
		object:     inside("Service", service),
		effect:     "no pod in the vCluster resolves any name",
		cluster:    e.Inside,
		deployment: inside("Deployment", vcluster.DNSDeployment()),
		setting:    "controlPlane.coredns.deployment",
		file:       "vcluster.yaml",
	}
	e.skipIf(p.DeploymentErr, "the rollout of the vCluster's DNS")
	switch {
	case e.Inside.Service(service) == nil:
		e.reportMissingDNS("It does not exist, so " + p.effect + ". Deleting its twin on the host has this effect.")
		return
	case e.Twin(service) == nil && e.Mode.HasTwins():
		e.reportMissingDNS("Its twin " + e.HostService(service).String() + " does not exist, so nothing answers at the pods' DNS address.")
		return
	}
	seen := p.Deployment != nil || len(p.Pods) > 0
	if seen || p.PodsErr != nil {
		e.checkPart(p)
	}
	if seen && p.PodsErr == nil {
		return
	}
	// With embedded CoreDNS, or pods that may not be read, the endpoints are all that there is to go by.
	endpoints := e.Inside.Slices[service]
	if e.FromTwins {
		endpoints = e.Host.Slices[e.HostService(service)]
	}
	switch {
	case len(readyBackends(endpoints)) > 0:
	case slices.ContainsFunc(endpoints, func(slice *discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 }):
		e.report(Error, p.notReady, p.object, "None of its pods is ready, so %s.", p.effect).
			fix("Read their events: %s",
				kubectl(e.Inside, service.Namespace, "describe pod -l %s=%s", vcluster.DNSPodLabel, vcluster.DNSPodApp))
	case e.FromTwins:
		e.report(Error, p.notReady, p.object, "It has no pod, so %s.", p.effect).fix("If it is scaled to zero: %s", p.scaleUp())
	}
}

func (e *exam) reportMissingDNS(problem string) {
	f := e.report(Error, MissingKubeDNS, inside("Service", vcluster.DNSService()), "%s", problem)
	if e.Mode == snapshot.Standalone {
		f.fix("Restart vCluster, which creates it again.")
		return
	}
	f.fix("Restart vCluster's control plane, which creates it again: %s.",
		kubectl(e.Host, e.VCluster.Namespace, "delete pod -l %s", e.ControlPlaneSelector()))
	f.fix("Pods keep the old DNS address until they restart too. The chart's deleteProtection prevents the usual cause.")
}

// checkPart reports at most one finding: the gravest.
func (e *exam) checkPart(p part) {
	e.skipIf(p.PodsErr, "the pods of "+p.name)
	summary := p.summary()
	summary.VCluster = e.tenant
	e.workloads = append(e.workloads, summary)
	if summary.Wanted == 0 {
		if p.Deployment != nil {
			e.report(Error, p.notReady, p.object, "The Deployment %s is scaled to zero, so %s.", p.deployment.path(), p.effect).
				fix("Scale it up: %s", p.scaleUp())
		}
		return
	}
	why, lasting := e.causeOf(p, summary.Ready == 0)
	switch {
	case summary.Ready == 0:
		e.report(Error, p.notReady, p.object, "None of its pods is ready, so %s. %s", p.effect, why.text).fix("%s", why.remedy)
	case !lasting:
	case p.rollingOut():
		e.report(Error, RolloutStuck, p.deployment, "Its rollout does not end, with %d of %d pods ready. %s",
			summary.Ready, summary.Wanted, why.text).fix("%s", why.remedy)
	default:
		e.report(Warning, PodNotReady, p.deployment, "Only %d of %d pods are ready. %s", summary.Ready, summary.Wanted, why.text).
			fix("%s", why.remedy)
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
		progress := snapshot.DeploymentCondition(d, appsv1.DeploymentProgressing)
		return d.Status.UpdatedReplicas < d.Status.Replicas || progress.Reason != "NewReplicaSetAvailable"
	}
	// A pod that has never started is a new one.
	return slices.ContainsFunc(p.Pods, func(pod *corev1.Pod) bool {
		const hash = appsv1.DefaultDeploymentUniqueLabelKey
		return pod.Labels[hash] != p.Pods[0].Labels[hash] || pod.Status.Phase == corev1.PodPending
	})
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
	isFirst := p.Deployment != nil && p.Deployment.Annotations["deployment.kubernetes.io/revision"] == "1"
	if isFirst || p.cluster == nil || !p.rollingOut() {
		return ""
	}
	return " To go back to the earlier pods now: " + p.kubectl("rollout undo %s")
}
