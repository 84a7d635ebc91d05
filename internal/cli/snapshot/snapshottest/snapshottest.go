// Package snapshottest builds a host and a vCluster from manifests, for tests that need no cluster.
package snapshottest

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Clusters are the vCluster team/dev and its host. Both start with what every such pair has. Of two
// manifests for one object, the later counts.
type Clusters struct {
	Host, Inside []string
	// Synced are virtual Services that have a twin, by NS/NAME, each with its spec.
	Synced map[string]string
	// Forbidden are the resources that may not be read, in either cluster.
	Forbidden []string
	// Unserved are the resources that neither cluster has.
	Unserved []string
	// NoTwins is as with private nodes, and NoHost as standalone.
	NoTwins, NoHost bool
	// Log is that of every pod.
	Log string
}

// Source returns fake clients of both clusters.
func (c Clusters) Source(t testing.TB) snapshot.Source {
	t.Helper()
	const dns = "clusterIP: 10.96.0.99, ports: [{name: dns, port: 53, protocol: UDP, targetPort: 1053}]"
	host := []string{Namespace("team"), Namespace("prod"), Namespace("kube-system"), ControlPlane("team/dev")}
	if !c.NoTwins {
		host = append(host, Twin("team/dev", "kube-system/kube-dns", dns))
	}
	inside := []string{Namespace("shop"), Namespace("default"), Namespace("kube-system"), Service("kube-system/kube-dns", "", dns)}
	for ref, spec := range c.Synced {
		host, inside = append(host, Twin("team/dev", ref, spec)), append(inside, Service(ref, "", spec))
	}
	source := snapshot.Source{
		VCluster: vcluster.ID{Namespace: "team", Name: "dev"},
		Host:     c.client(t, "host", append(host, c.Host...)),
		Virtual:  c.client(t, "inside", append(inside, c.Inside...)),
	}
	if c.NoHost {
		source.Host = nil
	}
	return source
}

// Take reads both clusters.
func (c Clusters) Take(t testing.TB) *snapshot.Snapshot {
	t.Helper()
	taken, err := snapshot.Take(t.Context(), c.Source(t))
	if err != nil {
		t.Fatal(err)
	}
	return taken
}

func (c Clusters) client(t testing.TB, name string, manifests []string) *snapshot.Client {
	t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for _, manifest := range manifests {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "$CLUSTER", name)), object); err != nil {
			t.Fatalf("%v:\n%s", err, manifest)
		}
		objects[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = object
	}
	lists := map[schema.GroupVersionResource]string{}
	for _, kind := range plan.Kinds() {
		lists[kind.Resource()] = string(kind) + "List"
	}
	client, routes := fake.NewSimpleClientset(), dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
	for _, object := range objects {
		var err error
		if kind := plan.Kind(object.GetKind()); slices.Contains(plan.Kinds(), kind) {
			err = routes.Tracker().Create(kind.Resource(), object, object.GetNamespace())
		} else {
			err = addTyped(client, object)
		}
		if err != nil {
			t.Fatalf("%v: %v", err, object)
		}
	}
	client.PrependReactor("*", "*", c.react)
	routes.PrependReactor("*", "*", c.react)
	return &snapshot.Client{Interface: client, Dynamic: routes, Kubectl: "kubectl --context " + name, ContextFlag: " --context " + name}
}

// addTyped refuses an unknown field, so that a slip in a test's manifest does not pass unseen.
func addTyped(client *fake.Clientset, object *unstructured.Unstructured) error {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, typed, true); err != nil {
		return err
	}
	return client.Tracker().Add(typed)
}

func (c Clusters) react(action clienttesting.Action) (bool, runtime.Object, error) {
	resource := action.GetResource().GroupResource()
	name := path.Join(resource.Resource, action.GetSubresource())
	switch {
	case slices.Contains(c.Forbidden, name):
		return true, nil, apierrors.NewForbidden(resource, "", errors.New("no role"))
	case slices.Contains(c.Unserved, name):
		return true, nil, apierrors.NewNotFound(resource, "")
	default:
		return name == "pods/log", &runtime.Unknown{Raw: []byte(c.Log)}, nil
	}
}

// Object writes a manifest. metadata and body are YAML.
func Object(apiVersion, kind, ref, metadata, body string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %s, %s}\n%s",
		apiVersion, kind, namespace, name, metadata, body)
}

// Namespace has another UID in each cluster.
func Namespace(name string) string {
	return Object("v1", "Namespace", "/"+name, "uid: $CLUSTER, labels: {kubernetes.io/metadata.name: "+name+"}", "")
}

// Service writes a Service.
func Service(ref, metadata, spec string) string {
	return Object("v1", "Service", ref, metadata, "spec: {"+spec+"}")
}

// ControlPlane is the host Service that is named after a vCluster.
func ControlPlane(vc string) string {
	return Service(vc, `labels: {vcluster.loft.sh/service: "true"}`, "clusterIP: 10.96.0.1, ports: [{port: 443}]")
}

// AliasTo is the spec of an alias.
func AliasTo(target string) string { return "type: ExternalName, externalName: " + target }

// Twin is the host's copy of a virtual Service whose name is too short to be hashed.
func Twin(vc, virtual, spec string) string {
	hostNamespace, vcName, _ := strings.Cut(vc, "/")
	namespace, name, _ := strings.Cut(virtual, "/")
	return Service(fmt.Sprintf("%s/%s-x-%s-x-%s", hostNamespace, name, namespace, vcName), marks(vcName, namespace, name, ""), spec)
}

// marks are the labels and annotations of the host's copy of a virtual object, with any more annotations.
func marks(vcName, namespace, name, more string) string {
	return fmt.Sprintf("labels: {vcluster.loft.sh/managed-by: %s, vcluster.loft.sh/namespace: %s}, "+
		"annotations: {vcluster.loft.sh/object-name: %s, vcluster.loft.sh/object-namespace: %[2]s, %[4]s}", vcName, namespace, name, more)
}

// Slice gives a Service one endpoint, which serves port 80.
func Slice(service, address string, ready bool) string {
	_, name, _ := strings.Cut(service, "/")
	return Object("discovery.k8s.io/v1", "EndpointSlice", service, "labels: {kubernetes.io/service-name: "+name+"}",
		fmt.Sprintf("addressType: IPv4\nports: [{port: 80}]\nendpoints: [{addresses: [%s], conditions: {ready: %t}}]", address, ready))
}

// ConfigMap holds one file.
func ConfigMap(ref, metadata, key, text string) string {
	return Object("v1", "ConfigMap", ref, metadata, fmt.Sprintf("data: {%s: %q}", key, text))
}

// Corefile is kube-system/coredns, with one server block that has this plugin and these options.
func Corefile(plugin string, options ...string) string {
	return ConfigMap("kube-system/coredns", "", "Corefile", ServerBlock(plugin, options...))
}

// ServerBlock has this plugin on its line 2, and its options on the lines below.
func ServerBlock(plugin string, options ...string) string {
	return ".:1053 {\n " + plugin + " {\n  " + strings.Join(options, "\n  ") + "\n }\n forward . /etc/resolv.conf\n reload\n}\n"
}

// Route is an Ingress or an HTTPRoute with one backend, port 80 of a Service.
func Route(kind, ref, metadata, backend string) string {
	if kind == "Ingress" {
		return Object("networking.k8s.io/v1", kind, ref, metadata,
			"spec: {defaultBackend: {service: {name: "+backend+", port: {number: 80}}}}")
	}
	return Object("gateway.networking.k8s.io/v1", kind, ref, metadata, "spec: {rules: [{backendRefs: [{name: "+backend+", port: 80}]}]}")
}

// SyncedRoute is the host's copy of the route shop/NAME, whose backend is a Service in shop.
func SyncedRoute(kind, name, annotations, backend string) string {
	return Route(kind, "team/"+name+"-x-shop-x-dev", marks("dev", "shop", name, annotations), backend+"-x-shop-x-dev")
}

// RewrittenRoute is a SyncedRoute as route-webhook leaves it in these clusters.
func RewrittenRoute(t testing.TB, kind, name, backend string, in Clusters) string {
	t.Helper()
	object := plan.Kind(kind).New()
	if err := yaml.Unmarshal([]byte(SyncedRoute(kind, name, "", backend)), object); err != nil {
		t.Fatal(err)
	}
	planned := plan.New(in.Take(t).Host.Index, plan.Config{HostDomain: "cluster.local."}).Plan(plan.Read(object))
	manifest, wanted := SyncedRoute(kind, name, fmt.Sprintf("%s: %q", plan.Annotation, planned.Record), backend), planned.Wanted()[0]
	manifest = strings.ReplaceAll(manifest, "{name: "+backend+"-x-shop-x-dev,", "{name: "+wanted.Service+",")
	return strings.ReplaceAll(manifest, ": 80}", fmt.Sprintf(": %d}", wanted.Port))
}

// Workload is a Deployment whose rollout has ended, and its pods.
type Workload struct {
	Ref, Image string
	// Labels are those of the Deployment and its pods, and Args and Status its own, as YAML.
	Labels, Args, Status string
	// Mounts are the ConfigMaps by folder.
	Mounts map[string]string
	// Pods has the status of each.
	Pods []string
}

// Ready is the status of a pod that is.
const Ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]"

// Manifests returns the Deployment, and then its pods.
func (w Workload) Manifests() []string {
	var mounts, volumes string
	for folder, name := range w.Mounts {
		mounts += fmt.Sprintf("{name: %s, mountPath: %s}, ", name, folder)
		volumes += fmt.Sprintf("{name: %s, configMap: {name: %[1]s}}, ", name)
	}
	labels := "labels: {" + w.Labels + "}"
	spec := fmt.Sprintf("spec: {containers: [{name: main, image: %q, args: [%s], volumeMounts: [%s]}], volumes: [%s]}",
		w.Image, w.Args, mounts, volumes)
	body := fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {%s}}, template: {metadata: {%s}, %s}}\nstatus: {%s}",
		len(w.Pods), w.Labels, labels, spec, cmp.Or(w.Status, "conditions: [{type: Progressing, reason: NewReplicaSetAvailable}]"))
	manifests := []string{Object("apps/v1", "Deployment", w.Ref, labels, body)}
	metadata := labels + ", creationTimestamp: " + time.Now().UTC().Format(time.RFC3339)
	for i, status := range w.Pods {
		manifests = append(manifests, Object("v1", "Pod", fmt.Sprintf("%s-%d", w.Ref, i), metadata, spec+"\nstatus: {"+status+"}"))
	}
	return manifests
}

// Chart returns the labels of one of the chart's components.
func Chart(component string) string {
	return "app.kubernetes.io/name: vclusterdns, app.kubernetes.io/component: " + component
}

// DNS is a vCluster's CoreDNS, inside it.
func DNS(image string, pods ...string) Workload {
	return Workload{
		Ref: "kube-system/coredns", Image: image, Labels: "k8s-app: vcluster-kube-dns", Args: "-conf, /etc/coredns/Corefile", Pods: pods,
		Mounts: map[string]string{"/etc/coredns": "coredns", "/etc/coredns/custom": "coredns-custom"},
	}
}

// HostDNS is a host's CoreDNS and its Corefile, which has these server blocks after the usual one.
func HostDNS(name, blocks string) []string {
	return append(Workload{
		Ref: "kube-system/" + name, Image: "registry.k8s.io/coredns/coredns:v1", Labels: "k8s-app: kube-dns",
		Args: "-conf, /etc/coredns/Corefile", Pods: []string{Ready}, Mounts: map[string]string{"/etc/coredns": name},
	}.Manifests(), ConfigMap("kube-system/"+name, "", "Corefile", ServerBlock("kubernetes cluster.local")+blocks))
}

// Resolver is the chart's, at 10.96.0.53, with this `host` line.
func Resolver(host string, pods ...string) []string {
	labels := Chart("resolver")
	resolver := Workload{
		Ref: "dns/resolver", Image: "example.com/vclusterdns/coredns:v1", Labels: labels, Pods: pods,
		Mounts: map[string]string{"/etc/coredns": "resolver"},
	}
	return append(resolver.Manifests(),
		ConfigMap("dns/resolver", "labels: {"+labels+"}", "Corefile", ServerBlock("vclusterdns cluster.local", host)),
		Service("dns/resolver", "", "clusterIP: 10.96.0.53, selector: {"+labels+"}"))
}

// View is the server block that forwards every twin's name to the Resolver.
const View = `svc.cluster.local:53 {
    view twins {
        expr name() matches '(-x-[^.]+|-[0-9a-f]{10})[.][^.]+[.]svc[.]cluster[.]local[.]$'
    }
    forward . 10.96.0.53
}
`
