package install

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Each part with just its required values.
const (
	resolverValues   = "resolver: {enabled: true, image: registry.example.com/coredns:v1}\n"
	syncValues       = "endpointSync: {enabled: true, image: registry.example.com/endpoint-sync:v1, vcluster: team-a/dev, fromHost: [{from: databases/postgres, to: shop/postgres}]}\n"
	protectionValues = "deleteProtection: {enabled: true}\n"
)

// release is a Helm release of chart/ on the host.
type release struct{ namespace, name string }

var (
	hostRelease       = release{"vclusterdns", "vclusterdns"}
	syncRelease       = release{"team-a", "dev-sync"}
	protectionRelease = release{"vclusterdns", "protection"}
)

func (r release) onHost() lab.Release {
	return lab.Release{Cluster: env.Host, Namespace: r.namespace, Name: r.name}
}

// forCommand leaves out the cluster where Helm needs none.
func (r release) forCommand(command string) lab.Release {
	if command == "template" {
		return lab.Release{Namespace: r.namespace, Name: r.name}
	}
	return r.onHost()
}

func (r release) helm(t *testing.T, command string, values []string, more ...string) (string, error) {
	t.Helper()
	return r.forCommand(command).Helm(t, command, values, more...)
}

func (r release) must(t *testing.T, command string, values []string, more ...string) string {
	t.Helper()
	return r.forCommand(command).Must(t, command, values, more...)
}

func (r release) install(t *testing.T, values ...string) (notes string) {
	t.Helper()
	return r.onHost().Install(t, values...)
}

func (r release) upgrade(t *testing.T, values ...string) {
	t.Helper()
	r.onHost().Upgrade(t, values...)
}

func (r release) uninstall(t *testing.T) {
	t.Helper()
	r.onHost().Uninstall(t)
}

func (r release) selector() string { return r.onHost().Selector() }

// render returns the release's objects by "Kind namespace/name".
func (r release) render(t *testing.T, values ...string) map[string]*unstructured.Unstructured {
	t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(r.must(t, "template", values)))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		lab.Check(t, err)
		if len(object.Object) > 0 {
			objects[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = object
		}
	}
}

// objects returns what the API server holds of the release, as sorted "Kind namespace/name".
func (r release) objects(t *testing.T) []string {
	t.Helper()
	const kinds = "serviceaccounts,configmaps,services,deployments,poddisruptionbudgets,networkpolicies," +
		"roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	output, err := kubectl(t, env.Host, "get", kinds, "-A", "-l", r.selector(),
		"-o", `jsonpath={range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name}{"\n"}{end}`)
	lab.Check(t, err)
	return slices.Sorted(strings.FieldsFuncSeq(output, func(c rune) bool { return c == '\n' }))
}

// pod returns the newest pod of a component, as the controllers made it.
func (r release) pod(t *testing.T, component string) *corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	lab.Eventually(t, func() error {
		list, err := env.Host.Client.CoreV1().Pods("").List(t.Context(),
			metav1.ListOptions{LabelSelector: r.selector() + ",app.kubernetes.io/component=" + component})
		if err != nil {
			return err
		}
		pods = list.Items
		const revision = "pod-template-hash"
		if len(pods) == 0 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Labels[revision] != pods[0].Labels[revision]
		}) {
			return fmt.Errorf("%s has %d pods, not all of one revision", component, len(pods))
		}
		return nil
	})
	return &pods[0]
}

func kubectl(t *testing.T, cluster *lab.Cluster, args ...string) (string, error) {
	t.Helper()
	lab.Need(t, "kubectl")
	return cluster.Kubectl(t.Context(), args...)
}
