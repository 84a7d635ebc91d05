package cache

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// largeMeta has all that a tenant can make large, and passes for ours.
func largeMeta(name string) metav1.ObjectMeta {
	large := strings.Repeat("x", 100_000)
	return metav1.ObjectMeta{
		Namespace: "a", Name: name, Finalizers: []string{large},
		Labels:          map[string]string{vcluster.LabelControlledBy: "vclusterdns", discoveryv1.LabelManagedBy: "vclusterdns", large: ""},
		Annotations:     map[string]string{"vclusterdns/degraded": large, "vclusterdns/annotations": "note", "note": large},
		OwnerReferences: []metav1.OwnerReference{{Name: large}, {Name: large}},
		ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "vclusterdns", APIVersion: large}},
	}
}

func TestOnlyAnObjectThatAMappingNamesIsKeptWhole(t *testing.T) {
	client, err := kube.NewClient(&rest.Config{Host: "http://api.invalid"})
	if err != nil {
		t.Fatal(err)
	}
	cluster, mapped := Cluster{Client: client}, func(name kubename.Ref) bool { return name.Name == "mapped" }
	vc := vcluster.ID{Namespace: "a", Name: "dev"}
	for side, s := range map[string]*Scope{
		"inside": NewVirtual(cluster, mapped, nil),
		"host":   NewHost(cluster, vc, NewChains(vc, "cluster.local", ""), mapped, nil).Home,
	} {
		for _, name := range []string{"mapped", "other"} {
			service := &corev1.Service{ObjectMeta: largeMeta(name), Spec: corev1.ServiceSpec{Selector: map[string]string{}}}
			slice := &discoveryv1.EndpointSlice{ObjectMeta: largeMeta(name + ".vclusterdns-ipv4")}
			endpoints := &corev1.Endpoints{ObjectMeta: largeMeta(name), Subsets: make([]corev1.EndpointSubset, 12_000)}
			for i := range 12_000 {
				service.Spec.Selector[fmt.Sprint(i)] = ""
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{"10.0.0.1"}})
			}
			s.Services.Store.Put(service)
			s.Slices.Store.Put(slice)
			s.Endpoints.Store.Put(endpoints)

			kept := s.Objects(kubename.Ref{Namespace: "a", Name: name})
			for _, size := range []int{kept.Service.Size(), kept.Slices[0].Size(), kept.Endpoints.Size()} {
				if whole := size > smallObject; whole != (name == "mapped") {
					t.Errorf("%s, %s: an object has %d bytes", side, name, size)
				}
			}
			if len(kept.Service.Spec.Selector) == 0 || len(kept.Slices[0].Endpoints) == 0 {
				t.Errorf("%s, %s: the selector or the ready endpoint is lost", side, name)
			}
		}
	}
}
