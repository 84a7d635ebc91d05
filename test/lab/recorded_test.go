package lab_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

type objects struct {
	services []corev1.Service
	slices   []discoveryv1.EndpointSlice
}

func listObjects(ctx context.Context, c *lab.Cluster) (objects, error) {
	services, err := c.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return objects{}, err
	}
	found, err := c.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{})
	return objects{services.Items, found.Items}, err
}

func recorded(t *testing.T, side string) objects {
	t.Helper()
	content, err := lab.ScenarioFile("recorded/" + side + ".json")
	lab.Check(t, err)
	var asServices corev1.ServiceList
	var asSlices discoveryv1.EndpointSliceList
	lab.Check(t, json.Unmarshal(content, &asServices))
	lab.Check(t, json.Unmarshal(content, &asSlices))
	return objects{
		slices.DeleteFunc(asServices.Items, func(s corev1.Service) bool { return s.Kind != "Service" }),
		slices.DeleteFunc(asSlices.Items, func(s discoveryv1.EndpointSlice) bool { return s.Kind != "EndpointSlice" }),
	}
}

func TestLongStandInMatchesTheRecordedVCluster(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	for _, side := range []string{"host", "virtual"} {
		t.Run(side, func(t *testing.T) {
			wantServices, wantSlices := normalize(recorded(t, side))
			gotServices, gotSlices := normalize(scenario[side])
			if len(wantServices) < 28 || len(wantSlices) < 6 {
				t.Fatalf("only %d Services and %d slices are compared", len(wantServices), len(wantSlices))
			}
			options := cmp.Options{
				cmpopts.EquateEmpty(),
				cmpopts.IgnoreTypes(metav1.TypeMeta{}),
				cmpopts.IgnoreFields(metav1.ObjectMeta{}, "UID", "ResourceVersion", "Generation", "CreationTimestamp", "ManagedFields"),
				cmpopts.IgnoreFields(metav1.OwnerReference{}, "UID"),
				cmpopts.IgnoreFields(corev1.ObjectReference{}, "UID"),
				cmpopts.IgnoreFields(corev1.ServicePort{}, "NodePort"),
				cmpopts.SortSlices(func(a, b discoveryv1.Endpoint) bool { return a.Addresses[0] < b.Addresses[0] }),
			}
			if diff := cmp.Diff(wantServices, gotServices, options); diff != "" {
				t.Errorf("Services (-recorded +lab):\n%s", diff)
			}
			if diff := cmp.Diff(wantSlices, gotSlices, options); diff != "" {
				t.Errorf("EndpointSlices (-recorded +lab):\n%s", diff)
			}
		})
	}
}

// normalize drops what differs from run to run, and what the stand-in does not claim to do.
func normalize(o objects) (map[string]*corev1.Service, map[string]*discoveryv1.EndpointSlice) {
	skipped := func(namespace, service string) bool {
		return namespace == "tenants" || service == "vcluster-node-node-1" // the kubelet proxy
	}
	services := map[string]*corev1.Service{}
	for _, service := range o.services {
		service := service.DeepCopy()
		normalizeMeta(&service.ObjectMeta)
		if service.Name == "kubernetes" {
			service.Spec.Ports[0].TargetPort.IntVal = 0
		}
		if !skipped(service.Namespace, service.Name) {
			services[service.Namespace+"/"+service.Name] = service
		}
	}
	byService := map[string]*discoveryv1.EndpointSlice{}
	for _, slice := range o.slices {
		slice := slice.DeepCopy()
		normalizeMeta(&slice.ObjectMeta)
		slice.Name = ""
		if service := slice.Labels[discoveryv1.LabelServiceName]; !skipped(slice.Namespace, service) {
			key := slice.Namespace + "/" + service + "/" + string(slice.AddressType)
			for byService[key] != nil {
				key += " again"
			}
			byService[key] = slice
		}
	}
	return services, byService
}

func normalizeMeta(meta *metav1.ObjectMeta) {
	const managed, uid = "vcluster.loft.sh/managed-annotations", "vcluster.loft.sh/object-uid"
	if meta.Annotations[managed] != "" { // the recording was applied with kubectl
		meta.Annotations[managed] = strings.TrimSpace(strings.TrimPrefix(meta.Annotations[managed], corev1.LastAppliedConfigAnnotation))
	}
	if meta.Annotations[uid] != "" {
		meta.Annotations[uid] = "set"
	}
	maps.DeleteFunc(meta.Annotations, func(key, value string) bool {
		return value == "" || key == corev1.EndpointsLastChangeTriggerTime || key == "vcluster.loft.sh/service-cidr"
	})
	delete(meta.Labels, "chart")
	delete(meta.Labels, "heritage")
}
