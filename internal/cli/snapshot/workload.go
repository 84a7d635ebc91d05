package snapshot

import (
	"cmp"
	"context"
	"errors"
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
	Cluster *Cluster
	// Deployment is nil if there is none, or it cannot be seen.
	Deployment *appsv1.Deployment
	// Pods are those that have not ended and are not being deleted.
	Pods []*corev1.Pod
	// DeploymentErr and PodsErr say why either could not be read.
	DeploymentErr, PodsErr error
}

// Workloads returns the Deployments that the chart has made for a component.
func (c *Cluster) Workloads(ctx context.Context, component Component) ([]Workload, error) {
	deployments, err := c.Deployments.List(ctx, "", component.selector())
	var workloads []Workload
	for _, deployment := range deployments {
		workloads = append(workloads, c.workload(ctx, deployment))
	}
	return workloads, err
}

func (c *Cluster) workload(ctx context.Context, deployment *appsv1.Deployment) Workload {
	w := Workload{Cluster: c, Deployment: deployment}
	w.readPods(ctx, deployment.Namespace, metav1.FormatLabelSelector(deployment.Spec.Selector))
	return w
}

func (w *Workload) readPods(ctx context.Context, namespace, selector string) {
	w.Pods, w.PodsErr = w.Cluster.Pods.List(ctx, namespace, selector)
	w.Pods = slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
}

// behind returns the Deployment whose pods a Service selects, or nil.
func (c *Cluster) behind(ctx context.Context, service *corev1.Service) (*appsv1.Deployment, error) {
	if service == nil || len(service.Spec.Selector) == 0 {
		return nil, nil
	}
	return c.deploymentWith(ctx, service.Namespace, service.Spec.Selector)
}

// deploymentWith returns the first Deployment whose pods have these labels, or nil.
func (c *Cluster) deploymentWith(ctx context.Context, namespace string, podLabels labels.Set) (*appsv1.Deployment, error) {
	deployments, err := c.Deployments.List(ctx, namespace, "")
	for _, deployment := range deployments {
		if podLabels.AsSelector().Matches(labels.Set(deployment.Spec.Template.Labels)) {
			return deployment, nil
		}
	}
	return nil, err
}

// IsReady reports whether a pod gets traffic.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ReadyPods are the pods that get traffic.
func (w Workload) ReadyPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool { return !IsReady(pod) })
}

// Spec is that of the next pod or, if no Deployment tells, of the newest. It may be nil.
func (w Workload) Spec() *corev1.PodSpec {
	switch {
	case w.Deployment != nil:
		return &w.Deployment.Spec.Template.Spec
	case len(w.Pods) > 0:
		return &slices.MaxFunc(w.Pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }).Spec
	default:
		return nil
	}
}

// MainContainer tells the program from a sidecar that was put before it.
func MainContainer(spec *corev1.PodSpec) *corev1.Container {
	if spec == nil || len(spec.Containers) == 0 {
		return &corev1.Container{}
	}
	return &spec.Containers[max(0, slices.IndexFunc(spec.Containers, func(c corev1.Container) bool {
		return c.Name == "coredns" || c.Name == string(EndpointSync) || c.Name == string(RouteWebhook)
	}))]
}

// Flag returns each value that the program gets for a flag, as NAME=VALUE or NAME VALUE.
func (w Workload) Flag(name string) []string {
	var values []string
	container := MainContainer(w.Spec())
	args := slices.Concat(container.Command, container.Args)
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
	var domains []string
	for _, value := range w.Flag("virtual-domain") {
		domains = append(domains, canonical(strings.Split(value, ","))...)
	}
	return domains
}

// File is a key of a ConfigMap, or a file that stands in for one.
type File struct {
	Name, Text string
	ConfigMap  kubename.Ref
}

// Files returns what the workload's program mounts from ConfigMaps, by path.
func (w Workload) Files(ctx context.Context) (map[string]File, error) {
	if w.Deployment != nil {
		return w.Cluster.mounted(ctx, w.Deployment.Namespace, w.Spec())
	}
	if len(w.Pods) > 0 {
		return w.Cluster.mounted(ctx, w.Pods[0].Namespace, w.Spec())
	}
	return map[string]File{}, nil
}

func (c *Cluster) mounted(ctx context.Context, namespace string, spec *corev1.PodSpec) (map[string]File, error) {
	files := map[string]File{}
	for _, mount := range MainContainer(spec).VolumeMounts {
		for _, volume := range spec.Volumes {
			if volume.Name != mount.Name || volume.ConfigMap == nil {
				continue
			}
			if err := c.mount(ctx, files, kubename.Ref{Namespace: namespace, Name: volume.ConfigMap.Name}, mount, volume.ConfigMap.Items); err != nil {
				return files, err
			}
		}
	}
	return files, nil
}

// mount adds a ConfigMap's keys to files, where the kubelet would put them.
func (c *Cluster) mount(ctx context.Context, files map[string]File, ref kubename.Ref, at corev1.VolumeMount, items []corev1.KeyToPath) error {
	configMap, err := c.configMap(ctx, ref)
	if configMap == nil {
		return err
	}
	for key := range configMap.Data {
		name := key
		if i := slices.IndexFunc(items, func(item corev1.KeyToPath) bool { return item.Key == key }); i >= 0 {
			name = items[i].Path
		} else if len(items) > 0 {
			continue
		}
		switch at.SubPath {
		case "":
			files[strings.TrimSuffix(at.MountPath, "/")+"/"+name] = fileOf(configMap, key)
		case name:
			files[at.MountPath] = fileOf(configMap, key)
		}
	}
	return nil
}

func fileOf(configMap *corev1.ConfigMap, key string) File {
	file := File{Name: "ConfigMap " + kubename.Of(configMap).String(), Text: configMap.Data[key], ConfigMap: kubename.Of(configMap)}
	if key != corefileName {
		file.Name = key + " of " + file.Name
	}
	return file
}

// Log returns a part of the log of one of a pod's containers.
func (c *Cluster) Log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	options.LimitBytes = new(int64(64 << 10))
	text, err := c.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	if err != nil {
		return "", requestError("get pods/log in "+pod.Namespace, err)
	}
	return string(text), nil
}

// fatal drops an error that leaves only a part unread, which the report then names.
func fatal(err error) error {
	if errors.Is(err, ErrPermission) {
		return nil
	}
	return err
}
