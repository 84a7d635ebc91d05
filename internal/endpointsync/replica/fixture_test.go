package replica

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	mirroringController = "endpointslicemirroring-controller.k8s.io"

	http80    = "ports: [{name: http, port: 80, protocol: TCP, targetPort: 8080}]"
	clusterIP = "type: ClusterIP, clusterIP: 10.96.0.1, clusterIPs: [10.96.0.1], " + http80
	balanced  = "type: LoadBalancer, clusterIP: 10.96.0.1, clusterIPs: [10.96.0.1], " + http80
	noAddress = "type: ClusterIP, clusterIP: None, clusterIPs: [None], " + http80
)

var (
	dev  = vcluster.ID{Namespace: "team", Name: "dev"}
	from = kubename.Ref{Namespace: "prod", Name: "source"}
	to   = kubename.Ref{Namespace: "shared", Name: "r"}
)

func decode[T any](text string) *T {
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		panic(err)
	}
	return &object
}

func source(spec string, backends ...*discoveryv1.EndpointSlice) plan.Objects {
	service := decode[corev1.Service]("{metadata: {namespace: prod, name: source}, spec: {" + spec + "}}")
	service.Spec.SessionAffinity = corev1.ServiceAffinityNone
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	}
	return plan.Objects{Service: service, Slices: backends}
}

// backends makes a slice. An address that begins with ! is not ready.
func backends(name string, addresses ...string) *discoveryv1.EndpointSlice {
	slice := decode[discoveryv1.EndpointSlice]("{metadata: {name: " + name + "}, addressType: IPv4, " +
		"ports: [{name: http, port: 8080, protocol: TCP}]}")
	for _, address := range addresses {
		address, unready := strings.CutPrefix(address, "!")
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(!unready)}, NodeName: new("node"),
		})
	}
	return slice
}

func managed(manager string, slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice.Labels = map[string]string{discoveryv1.LabelManagedBy: manager, discoveryv1.LabelServiceName: to.Name}
	slice.OwnerReferences = []metav1.OwnerReference{{Kind: "Service", Name: to.Name, UID: "u"}}
	if manager == mirroringController {
		slice.OwnerReferences[0].Kind = "Endpoints"
	}
	return slice
}

func newInput(kind config.Type, endpoints config.Endpoints, source, have plan.Objects) input {
	m := config.Mapping{From: from, To: to, Type: kind, Endpoints: endpoints}
	have.Name = to
	return input{mapping: m, source: source, have: have, before: have.Service, names: namesOf(m)}
}

func namesOf(mappings ...config.Mapping) names {
	return names{"cluster.local", config.Config{Mappings: mappings}.Index(dev)}
}

func settled(kind config.Type, source plan.Objects) plan.Objects {
	return after(plan.Objects{Name: to}, newInput(kind, config.Service, source, plan.Objects{}).plan().Steps)
}

func vClustersReplica() plan.Objects {
	meta := "metadata: {namespace: shared, name: r, uid: u, labels: {vcluster.loft.sh/controlled-by: vcluster}, " +
		"managedFields: [{manager: vcluster-syncer, operation: Update}]}"
	return plan.Objects{
		Name:    to,
		Service: decode[corev1.Service]("{" + meta + ", spec: {" + noAddress + "}}"),
		Endpoints: decode[corev1.Endpoints]("{" + meta + ", " +
			"subsets: [{addresses: [{ip: 10.96.0.1}], ports: [{name: http, port: 80, protocol: TCP}]}]}"),
		Slices: []*discoveryv1.EndpointSlice{managed(mirroringController, backends("r-mirror", "10.96.0.1"))},
	}
}

// after returns what a cluster would hold if it stored each step's object as it is. What depends on
// how an API server merges is in test/endpointsync.
func after(have plan.Objects, steps []plan.Step) plan.Objects {
	written := []metav1.ManagedFieldsEntry{{Manager: config.FieldManager}}
	for _, step := range steps {
		switch object := step.Object.(type) {
		case *corev1.Service:
			have.Service = object.DeepCopy()
			have.Service.UID, have.Service.ManagedFields = "u", written
			if step.Verb == plan.Delete {
				have.Service = nil
			}
		case *discoveryv1.EndpointSlice:
			have.Slices = slices.DeleteFunc(slices.Clone(have.Slices),
				func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == object.Name })
			if step.Verb == plan.Apply {
				slice := object.DeepCopy()
				slice.OwnerReferences = []metav1.OwnerReference{{UID: have.Service.UID}}
				have.Slices = append(have.Slices, slice)
			}
		case *corev1.Endpoints:
			have.Endpoints = object.DeepCopy()
			have.Endpoints.ManagedFields = written
			if step.Verb == plan.Delete {
				have.Endpoints = nil
			}
		}
	}
	return have
}

// brief gives each step as its verb, its kind and what it leads to.
func brief(steps []plan.Step) string {
	var lines []string
	for _, step := range steps {
		var words []string
		switch object := step.Object.(type) {
		case *corev1.Service:
			words = slices.Concat([]string{string(object.Spec.Type)}, object.Spec.ClusterIPs, strings.Fields(object.Spec.ExternalName))
		case *discoveryv1.EndpointSlice:
			words = []string{"slice"}
			for _, endpoint := range object.Endpoints {
				words = append(words, endpoint.Addresses...)
			}
		case *corev1.Endpoints:
			words = []string{"Endpoints"}
		}
		lines = append(lines, fmt.Sprint(step.Verb, " ", strings.Join(words, " ")))
	}
	return strings.Join(lines, "; ")
}

func expectPlan(t *testing.T, got plan.Plan, steps string, problem plan.Reason) {
	t.Helper()
	if brief(got.Steps) != steps || got.Problem.Reason != problem {
		t.Errorf("got  %q, %q\nwant %q, %q", brief(got.Steps), got.Problem, steps, problem)
	}
}
