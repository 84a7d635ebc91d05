package install

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	firstKey      = regexp.MustCompile(`(?m)^(\w+):`)
	strictDecoder = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	documentedID  = vcluster.ID{Namespace: "team-a", Name: "dev"}
)

func TestEveryYAMLExampleIsTakenByItsReader(t *testing.T) {
	t.Parallel()
	for _, page := range lab.Pages(t) {
		// A page builds up a file block by block.
		files := map[string][]string{}
		for _, text := range page.Blocks("yaml") {
			title, _, _ := strings.Cut(text, "\n")
			key, earlier := firstKey.FindStringSubmatch(text)[1], files[title]
			files[title] = append(earlier, text)
			t.Run(page.Path+"/"+key, func(t *testing.T) {
				switch key {
				case "apiVersion":
					checkManifests(t, text)
				case "controlPlane", "networking", "policies", "sync":
					if !strings.HasSuffix(title, "remove this") {
						checkVClusterValues(t, page, text)
					}
				case "args":
					sidecar := corev1.Container{Name: "endpoint-sync"}
					lab.Check(t, yaml.UnmarshalStrict([]byte(text), &sidecar))
					checkArgs(t, sidecar, settings.VClusterConfig{})
				case "endpoints":
					_, err := config.ParseWithToHost([]byte("networking: {replicateServices: {toHost: [{from: a/b, to: c, "+text+"}]}}"), documentedID)
					lab.Check(t, err)
				case "dnsPolicy":
					lab.Check(t, yaml.UnmarshalStrict([]byte(text), &corev1.PodSpec{}))
				case "rules":
					lab.Check(t, yaml.UnmarshalStrict([]byte(text), &rbacv1.Role{}))
				default:
					base := []string{resolverValues, "images: {repository: example.com/x, tag: v1}"}
					hostRelease.render(t, slices.Concat(base, earlier, []string{text})...)
				}
			})
		}
	}
}

func checkManifests(t *testing.T, text string) {
	for document := range strings.SplitSeq(text, "\n---\n") {
		_, _, err := strictDecoder.Decode([]byte(document), nil, nil)
		if runtime.IsNotRegisteredError(err) {
			err = yaml.UnmarshalStrict([]byte(document), &unstructured.Unstructured{})
		}
		lab.Check(t, err)
	}
}

// vclusterValues are the parts of vcluster.yaml that our programs or Kubernetes read.
type vclusterValues struct {
	ControlPlane struct {
		CoreDNS struct {
			Deployment struct {
				Pods struct{ Annotations map[string]string }
			}
		}
		StatefulSet struct{ SidecarContainers []corev1.Container }
	}
	Policies struct {
		NetworkPolicy struct {
			Workload networkingv1.NetworkPolicySpec
		}
	}
}

func checkVClusterValues(t *testing.T, page lab.Page, text string) {
	if page.Path == "docs/reference/endpoint-sync.md" { // That is no vcluster.yaml, but has its shape.
		_, err := config.ParseWithToHost([]byte(text), documentedID)
		lab.Check(t, err)
		return
	}
	var values, readme vclusterValues
	lab.Check(t, yaml.Unmarshal([]byte(text), &values))
	lab.Check(t, yaml.Unmarshal([]byte(lab.ReadPage(t, "../README.md").Example("controlPlane:")), &readme))
	own, err := settings.ParseVClusterConfig([]byte(text), documentedID)
	lab.Check(t, err)
	for _, sidecar := range values.ControlPlane.StatefulSet.SidecarContainers {
		checkArgs(t, sidecar, own)
		if diff := cmp.Diff(readme.ControlPlane.StatefulSet.SidecarContainers[0], sidecar); diff != "" {
			t.Errorf("the sidecar is not the README's, which passes Pod Security and a quota:\n%s", diff)
		}
	}
	stock, err := corefile.Read("/Corefile", ".:1053 {\nkubernetes cluster.local\n}\n", corefile.Pod{})
	lab.Check(t, err)
	options := values.ControlPlane.CoreDNS.Deployment.Pods.Annotations[corefile.OptionsAnnotation]
	if mistakes := (corefile.DropIn{Options: options}).Adapt(stock).Mistakes; len(mistakes) > 0 {
		t.Error(mistakes)
	}
}

func checkArgs(t *testing.T, sidecar corev1.Container, own settings.VClusterConfig) {
	flags, _, found := settings.Find(corev1.PodSpec{Containers: []corev1.Container{sidecar}})
	merged, err := settings.Merge(documentedID, own, flags)
	if !found || err != nil || len(merged.Mistakes) > 0 {
		t.Errorf("found a sidecar: %t, with the mistakes %v, %v", found, err, merged.Mistakes)
	}
}

const strictNamespace = `
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: strict, name: default}}`

func TestTheREADMEsSidecarPassesPodSecurityAndAQuota(t *testing.T) {
	useLab(t)
	var values vclusterValues
	lab.Check(t, yaml.Unmarshal([]byte(lab.ReadPage(t, "../README.md").Example("controlPlane:")), &values))
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: values.ControlPlane.StatefulSet.SidecarContainers}}
	pod.Name = "sidecar"
	lab.Check(t, env.Host.Apply(t.Context(), strictNamespace))
	_, err := env.Host.Client.CoreV1().Pods("strict").Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	lab.Check(t, err)
	if resources := pod.Spec.Containers[0].Resources; len(resources.Requests) != 3 || len(resources.Limits) != 3 {
		t.Errorf("a quota wants CPU, memory and ephemeral storage, got %v", resources)
	}
}

func TestEveryValueIsDocumented(t *testing.T) {
	t.Parallel()
	type schema struct{ Properties map[string]json.RawMessage }
	var chart struct{ Properties map[string]schema }
	lab.Check(t, json.Unmarshal([]byte(readFile(t, root, "chart", "values.schema.json")), &chart))
	page := lab.ReadPage(t, "reference/chart.md")
	var names []string
	for part, keys := range chart.Properties {
		for key := range keys.Properties {
			if !strings.Contains(page.Text, "`"+key+"`") { // Those that several parts have are listed once.
				names = append(names, part+"."+key)
			}
		}
	}
	page.Names(names...)
}
