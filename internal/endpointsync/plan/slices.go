package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Ready reports whether an endpoint takes traffic. One that does not say, does.
func Ready(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }

// HasReady reports whether a slice has an endpoint that takes traffic.
func HasReady(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, Ready)
}

// anyReady reports whether one of the slices that match has an endpoint that takes traffic.
func anyReady(all []*discoveryv1.EndpointSlice, matches func(*discoveryv1.EndpointSlice) bool) bool {
	return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool { return matches(slice) && HasReady(slice) })
}

func familyOf(address string) discoveryv1.AddressType {
	if strings.Contains(address, ":") {
		return discoveryv1.AddressTypeIPv6
	}
	return discoveryv1.AddressTypeIPv4
}

func newSlice(service kubename.Ref, infix, manager string, family discoveryv1.AddressType) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: newMeta(service, config.ControlledBy), AddressType: family}
	slice.Name += infix + strings.ToLower(string(family))
	slice.Labels[discoveryv1.LabelServiceName] = service.Name
	slice.Labels[discoveryv1.LabelManagedBy] = manager
	return slice
}

// addressSlices point at the source's ClusterIPs, at the Service ports.
func addressSlices(to kubename.Ref, source *corev1.Service) []*discoveryv1.EndpointSlice {
	var made []*discoveryv1.EndpointSlice
	for _, address := range Addresses(source) {
		slice := newSlice(to, mappingInfix, config.ReplicaSliceManager, familyOf(address))
		slice.Endpoints = []discoveryv1.Endpoint{{
			Addresses:  []string{address},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
		}}
		for _, port := range source.Spec.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
				Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol,
			})
		}
		made = append(made, slice)
	}
	return made
}

// copySlices copies slice for slice, so that one backend's change is one small write.
func copySlices(to kubename.Ref, infix, manager string, sources []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	var copies []*discoveryv1.EndpointSlice
	for _, source := range sources {
		if len(source.Endpoints) == 0 || source.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		slice := newSlice(to, infix, manager, source.AddressType)
		slice.Name += fmt.Sprintf("-%.6x", sha256.Sum256([]byte(source.Name)))
		slice.Ports, slice.Endpoints = source.Ports, source.Endpoints
		copies = append(copies, slice)
	}
	return sortedByName(copies)
}

// portable takes the host's pods, nodes and zones, which mean nothing inside, off some copies.
func portable(copies []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	for _, slice := range copies {
		slice.Endpoints = slices.Clone(slice.Endpoints)
		for i, endpoint := range slice.Endpoints {
			slice.Endpoints[i] = discoveryv1.Endpoint{
				Addresses: endpoint.Addresses, Hostname: endpoint.Hostname, Conditions: endpoint.Conditions,
			}
		}
	}
	return copies
}

func sortedByName(all []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	return slices.SortedFunc(slices.Values(all), func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
}

// Slice returns the slice of that name, or nil.
func (o Objects) Slice(name string) *discoveryv1.EndpointSlice {
	if i := slices.IndexFunc(o.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name }); i >= 0 {
		return o.Slices[i]
	}
	return nil
}

// sliceSteps returns the writes that leave a slice with ready endpoints, and then the others.
func sliceSteps(want []*discoveryv1.EndpointSlice, have Objects, ours func(*discoveryv1.EndpointSlice) bool) (fill, drain []Step) {
	wanted := make(map[string]bool, len(want))
	for _, slice := range want {
		wanted[slice.Name] = true
		existing := have.Slice(slice.Name)
		if existing != nil && (!ours(existing) || sameSlice(slice, existing) && ownedBy(existing, have.Service)) {
			continue
		}
		steps := []Step{{Verb: Apply, Object: slice}}
		if existing != nil && existing.AddressType != slice.AddressType { // it cannot be edited
			steps = slices.Insert(steps, 0, Step{Verb: Delete, Object: existing})
		}
		if HasReady(slice) {
			fill = append(fill, steps...)
		} else {
			drain = append(drain, steps...)
		}
	}
	return fill, append(drain, deleteSlices(have.Slices, func(slice *discoveryv1.EndpointSlice) bool {
		return ours(slice) && !wanted[slice.Name]
	})...)
}

func deleteSlices(have []*discoveryv1.EndpointSlice, unwanted func(*discoveryv1.EndpointSlice) bool) []Step {
	var steps []Step
	for _, slice := range sortedByName(have) {
		if unwanted(slice) && slice.DeletionTimestamp == nil {
			steps = append(steps, Step{Verb: Delete, Object: slice})
		}
	}
	return steps
}

func sameSlice(want, have *discoveryv1.EndpointSlice) bool {
	return contains(have.Labels, want.Labels) && want.AddressType == have.AddressType &&
		equality.Semantic.DeepEqual(want.Ports, have.Ports) && equality.Semantic.DeepEqual(want.Endpoints, have.Endpoints)
}

func contains(all, part map[string]string) bool {
	for key, value := range part {
		if all[key] != value {
			return false
		}
	}
	return true
}
