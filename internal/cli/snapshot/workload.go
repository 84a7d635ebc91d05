package snapshot

import (
	"cmp"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const chartLabel, chartName = "app.kubernetes.io/name", "vclusterdns"

// Component is a program that the chart runs.
type Component string

// The components.
const (
	Resolver     Component = "resolver"
	EndpointSync Component = "endpoint-sync"
	RouteWebhook Component = "route-webhook"
)

// selector finds a component's objects, and no tenant's copy of their labels.
func (c Component) selector() string {
	return chartLabel + "=" + chartName + ",app.kubernetes.io/component=" + string(c) + ",!" + vcluster.LabelManagedBy
}

// Workload is a Deployment with its pods.
type Workload struct {
	Cluster   *Cluster
	Namespace string
	// Deployment is nil if there is none, or it cannot be seen.
	Deployment *appsv1.Deployment
	// Pods are those that have not ended and are not being deleted.
	Pods []*corev1.Pod
	// DeploymentErr and PodsErr say why either could not be read.
	DeploymentErr, PodsErr error
}

// Workloads returns the Deployments that the chart has made for a component.
func (c *Cluster) Workloads(component Component) ([]Workload, error) {
	deployments, err := c.Deployments.List("", component.selector())
	var workloads []Workload
	for _, deployment := range deployments {
		workloads = append(workloads, c.workloadOf(deployment))
	}
	return workloads, err
}

// PodsOf returns a Workload that has only pods.
func (c *Cluster) PodsOf(namespace, selector string) Workload {
	pods, err := c.Pods.List(namespace, selector)
	return Workload{Cluster: c, Namespace: namespace, PodsErr: err, Pods: filter(pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	})}
}

func (c *Cluster) workloadOf(deployment *appsv1.Deployment) Workload {
	w := c.PodsOf(deployment.Namespace, metav1.FormatLabelSelector(deployment.Spec.Selector))
	w.Deployment = deployment
	return w
}

// workloadWith returns the Deployment whose pods have the first of these label sets that any has.
// If none does, or the Deployments may not be read, the Workload has none.
func (c *Cluster) workloadWith(namespace string, podLabels ...labels.Set) Workload {
	deployments, _ := c.Deployments.List(namespace, "")
	for _, set := range podLabels {
		for _, deployment := range deployments {
			if len(set) > 0 && set.AsSelector().Matches(labels.Set(deployment.Spec.Template.Labels)) {
				return c.workloadOf(deployment)
			}
		}
	}
	return Workload{Cluster: c, Namespace: namespace}
}

// PodCondition returns the zero value if the pod has no such condition.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// DeploymentCondition returns the zero value if the Deployment has no such condition.
func DeploymentCondition(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, c := range d.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return appsv1.DeploymentCondition{}
}

// IsReady reports whether a pod gets traffic.
func IsReady(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// ByAge puts the older of two pods first.
func ByAge(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

// ReadyPods are the pods that get traffic.
func (w Workload) ReadyPods() []*corev1.Pod { return filter(w.Pods, IsReady) }

// template is that of the next pod or, if no Deployment tells, of the newest.
func (w Workload) template() *corev1.PodTemplateSpec {
	switch {
	case w.Deployment != nil:
		return &w.Deployment.Spec.Template
	case len(w.Pods) > 0:
		pod := slices.MaxFunc(w.Pods, ByAge)
		return &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	default:
		return &corev1.PodTemplateSpec{}
	}
}

func (w Workload) spec() *corev1.PodSpec { return &w.template().Spec }

// Container is the main container of the next pod. It is empty if nothing tells.
func (w Workload) Container() corev1.Container { return MainContainer(w.spec()) }

// MainContainer tells the program from a sidecar that was put before it.
func MainContainer(spec *corev1.PodSpec) corev1.Container {
	for _, container := range spec.Containers {
		if slices.Contains([]Component{"coredns", EndpointSync, RouteWebhook}, Component(container.Name)) {
			return container
		}
	}
	if len(spec.Containers) == 0 {
		return corev1.Container{}
	}
	return spec.Containers[0]
}

// Flag returns each value that the program gets for a flag, as NAME=VALUE or NAME VALUE.
func (w Workload) Flag(name string) []string {
	var values []string
	args := slices.Concat(w.Container().Command, w.Container().Args)
	for i, arg := range args {
		key, value, joined := strings.Cut(arg, "=")
		if key != "-"+name && key != "--"+name {
			continue
		}
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		values = append(values, cmp.Or(value, "true"))
	}
	return values
}

// VirtualDomains are the vClusters' cluster domains that the program is told of, each with its final dot.
func (w Workload) VirtualDomains() []string {
	return canonical(strings.Split(strings.Join(w.Flag("virtual-domain"), ","), ","))
}

// File is a key of a ConfigMap, or a file that stands in for one.
type File struct {
	Name, Text string
	ConfigMap  kubename.Ref
}

func fileOf(configMap *corev1.ConfigMap, key string) File {
	ref := kubename.Of(configMap)
	file := File{Name: "ConfigMap " + ref.String(), Text: configMap.Data[key], ConfigMap: ref}
	if key != corefileName {
		file.Name = key + " of " + file.Name
	}
	return file
}

// Files returns what the program mounts from ConfigMaps, by the path where the kubelet puts it.
func (w Workload) Files() (map[string]File, error) { return w.Cluster.mounted(w.Namespace, w.spec()) }

func (c *Cluster) mounted(namespace string, spec *corev1.PodSpec) (map[string]File, error) {
	files := map[string]File{}
	for _, mount := range MainContainer(spec).VolumeMounts {
		volume := configMapVolume(spec, mount)
		if volume == nil {
			continue
		}
		configMap, err := c.configMaps.Get(kubename.Ref{Namespace: namespace, Name: volume.Name})
		if err != nil {
			return files, err
		}
		if configMap == nil {
			continue
		}
		for key := range configMap.Data {
			name := key
			if i := slices.IndexFunc(volume.Items, func(item corev1.KeyToPath) bool { return item.Key == key }); i >= 0 {
				name = volume.Items[i].Path
			} else if len(volume.Items) > 0 {
				continue
			}
			switch mount.SubPath {
			case "":
				files[path.Join(mount.MountPath, name)] = fileOf(configMap, key)
			case name:
				files[mount.MountPath] = fileOf(configMap, key)
			}
		}
	}
	return files, nil
}

// configMapVolume returns nil for a mount of another kind of volume.
func configMapVolume(spec *corev1.PodSpec, mount corev1.VolumeMount) *corev1.ConfigMapVolumeSource {
	for _, volume := range spec.Volumes {
		if volume.Name == mount.Name {
			return volume.ConfigMap
		}
	}
	return nil
}
