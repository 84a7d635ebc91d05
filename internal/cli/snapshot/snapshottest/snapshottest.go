// Package snapshottest builds a host and a vCluster from manifests, for tests that need no cluster.
package snapshottest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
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
}

// Source returns fake clients of both clusters.
func (c Clusters) Source(t testing.TB) snapshot.Source {
	t.Helper()
	const dns = "clusterIP: 10.96.0.99, ports: [{name: dns, port: 53, protocol: UDP, targetPort: 1053}]"
	host := []string{Namespace("team"), Namespace("prod"), Namespace("kube-system"), ControlPlane("team/dev"), Twin("team/dev", "kube-system/kube-dns", dns)}
	inside := []string{Namespace("shop"), Namespace("default"), Namespace("kube-system"), Service("kube-system/kube-dns", "", dns)}
	for ref, spec := range c.Synced {
		host, inside = append(host, Twin("team/dev", ref, spec)), append(inside, Service(ref, "", spec))
	}
	return snapshot.Source{
		VCluster: vcluster.ID{Namespace: "team", Name: "dev"},
		Host:     c.client(t, "host", append(host, c.Host...)),
		Virtual:  c.client(t, "inside", append(inside, c.Inside...)),
	}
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

func (c Clusters) client(t testing.TB, name string, manifests []string) *fake.Clientset {
	t.Helper()
	objects := map[string]runtime.Object{}
	for _, manifest := range manifests {
		object, kind, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(strings.ReplaceAll(manifest, "$CLUSTER", name)), nil, nil)
		if err != nil {
			t.Fatalf("%v:\n%s", err, manifest)
		}
		named := object.(interface {
			GetNamespace() string
			GetName() string
		})
		objects[kind.Kind+" "+named.GetNamespace()+"/"+named.GetName()] = object
	}
	client := fake.NewSimpleClientset()
	for _, object := range objects {
		if err := client.Tracker().Add(object); err != nil {
			t.Fatal(err)
		}
	}
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		resource := action.GetResource().GroupResource()
		return slices.Contains(c.Forbidden, resource.Resource), nil, apierrors.NewForbidden(resource, "", errors.New("no role"))
	})
	return client
}

// Object writes a manifest. metadata and body are YAML.
func Object(apiVersion, kind, ref, metadata, body string) string {
	namespace, name, _ := strings.Cut(ref, "/")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %s, %s}\n%s", apiVersion, kind, namespace, name, metadata, body)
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
	return Service(vc, `labels: {vcluster.loft.sh/service: "true"}`, "ports: [{port: 443}]")
}

// AliasTo is the spec of an alias.
func AliasTo(target string) string { return "type: ExternalName, externalName: " + target }

// Twin is the host's copy of a virtual Service whose name is too short to be hashed.
func Twin(vc, virtual, spec string) string {
	hostNamespace, vcName, _ := strings.Cut(vc, "/")
	namespace, name, _ := strings.Cut(virtual, "/")
	return Service(fmt.Sprintf("%s/%s-x-%s-x-%s", hostNamespace, name, namespace, vcName), fmt.Sprintf(
		`labels: {vcluster.loft.sh/managed-by: %s, vcluster.loft.sh/namespace: %s}, annotations: {vcluster.loft.sh/object-name: %s, vcluster.loft.sh/object-namespace: %[2]s}`,
		vcName, namespace, name), spec)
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
	return ".:53 {\n " + plugin + " {\n  " + strings.Join(options, "\n  ") + "\n }\n forward . /etc/resolv.conf\n reload\n}\n"
}
