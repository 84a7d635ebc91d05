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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
)

// Ready reports whether an endpoint takes traffic. One that does not say, does.
func Ready(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }

// HasReady reports whether a slice has an endpoint that takes traffic.
func HasReady(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, Ready)
}

// FamilyOf returns the IP family of an address.
func FamilyOf(address string) discoveryv1.AddressType {
	if strings.Contains(address, ":") {
		return discoveryv1.AddressTypeIPv6
	}
	return discoveryv1.AddressTypeIPv4
}

// Purpose is what some slices of ours are for. It is their label managed-by.
type Purpose string

// The purposes.
const (
	ForMapping Purpose = config.ReplicaSliceManager
	ForRescue  Purpose = config.RescueSliceManager
)

func (o Objects) newSlice(purpose Purpose, family discoveryv1.AddressType) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: o.newMeta(), AddressType: family}
	slice.Name += "." + string(purpose) + "-" + strings.ToLower(string(family))
	slice.Labels[discoveryv1.LabelServiceName] = o.Name.Name
	slice.Labels[discoveryv1.LabelManagedBy] = string(purpose)
	return slice
}

// AddressSlices point at a source's ClusterIPs, at the Service ports.
func (o Objects) AddressSlices(source *corev1.Service) []*discoveryv1.EndpointSlice {
	var made []*discoveryv1.EndpointSlice
	for _, address := range Addresses(source) {
		slice := o.newSlice(ForMapping, FamilyOf(address))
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

// CopySlices copies slice for slice, so that one backend's change is one small write.
func (o Objects) CopySlices(purpose Purpose, sources []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	var copies []*discoveryv1.EndpointSlice
	for _, source := range sources {
		if len(source.Endpoints) == 0 || source.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		slice := o.newSlice(purpose, source.AddressType)
		slice.Name += fmt.Sprintf("-%.6x", sha256.Sum256([]byte(source.Name)))
		slice.Ports, slice.Endpoints = source.Ports, source.Endpoints
		copies = append(copies, slice)
	}
	return SortedByName(copies)
}

// Portable takes the host's pods, nodes and zones, which mean nothing inside, off some copies. hostname
// may name an endpoint that has no hostname, by the name of its pod.
func (o Objects) Portable(copies []*discoveryv1.EndpointSlice, hostname func(pod string) string) []*discoveryv1.EndpointSlice {
	portable := func(e discoveryv1.Endpoint) discoveryv1.Endpoint {
		if e.Hostname == nil && e.TargetRef != nil && hostname != nil {
			if name := hostname(e.TargetRef.Name); name != "" {
				e.Hostname = new(name)
			}
		}
		return discoveryv1.Endpoint{Addresses: e.Addresses, Hostname: e.Hostname, Conditions: e.Conditions}
	}
	for _, slice := range copies {
		// Of a large source's slices, all but the one that has changed cost no copy.
		existing := o.Slice(slice.Name)
		unchanged := func(from, have discoveryv1.Endpoint) bool { return SameEndpoint(portable(from), have) }
		if existing != nil && slices.EqualFunc(slice.Endpoints, existing.Endpoints, unchanged) {
			slice.Endpoints = existing.Endpoints
			continue
		}
		slice.Endpoints = slices.Clone(slice.Endpoints)
		for i, endpoint := range slice.Endpoints {
			slice.Endpoints[i] = portable(endpoint)
		}
	}
	return copies
}

// SortedByName returns a sorted copy of a list.
func SortedByName(all []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	return slices.SortedFunc(slices.Values(all), func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
}

// Slice returns the slice of that name, or nil.
func (o Objects) Slice(name string) *discoveryv1.EndpointSlice {
	if i := slices.IndexFunc(o.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name }); i >= 0 {
		return o.Slices[i]
	}
	return nil
}

// SliceDiff is the writes that turn some slices of ours into others.
type SliceDiff struct {
	// Fill leaves slices with ready endpoints, and Drain is the rest. In that order, a name that has
	// endpoints is never seen without.
	Fill, Drain []Step
	// Problem is set if someone else's slice has the name of a wanted one.
	Problem Event
}

// DiffSlices compares the wanted slices with those that ours selects.
func (o Objects) DiffSlices(want []*discoveryv1.EndpointSlice, ours func(*discoveryv1.EndpointSlice) bool) SliceDiff {
	var diff SliceDiff
	wanted := make(map[string]bool, len(want))
	for _, slice := range want {
		wanted[slice.Name] = true
		steps := []Step{{Verb: Apply, Object: slice}}
		switch existing := o.Slice(slice.Name); {
		case existing == nil:
		case !ours(existing):
			diff.Problem = Eventf(NameTaken,
				"the EndpointSlice %s is not endpoint-sync's, so it is left alone and some endpoints are missing", slice.Name)
			continue
		case existing.AddressType != slice.AddressType: // It cannot be edited.
			steps = slices.Insert(steps, 0, Step{Verb: Delete, Object: existing})
		case hasLabels(existing.Labels, slice.Labels) && SameBackends(slice, existing) && ownedBy(existing, o.Service):
			continue
		}
		if HasReady(slice) {
			diff.Fill = append(diff.Fill, steps...)
		} else {
			diff.Drain = append(diff.Drain, steps...)
		}
	}
	unwanted := func(slice *discoveryv1.EndpointSlice) bool { return !wanted[slice.Name] && ours(slice) }
	diff.Drain = append(diff.Drain, o.DeleteSlices(unwanted)...)
	return diff
}

// DeleteSlices deletes those that unwanted selects.
func (o Objects) DeleteSlices(unwanted func(*discoveryv1.EndpointSlice) bool) []Step {
	var steps []Step
	for _, slice := range SortedByName(o.Slices) {
		if unwanted(slice) && slice.DeletionTimestamp == nil {
			steps = append(steps, Step{Verb: Delete, Object: slice})
		}
	}
	return steps
}

func hasLabels(all, part map[string]string) bool {
	return labels.ValidatedSetSelector(part).Matches(labels.Set(all))
}

// SameBackends reports whether two slices have the same ports and endpoints.
func SameBackends(a, b *discoveryv1.EndpointSlice) bool {
	return SamePorts(a, b) && slices.EqualFunc(a.Endpoints, b.Endpoints, SameEndpoint)
}

// SamePorts reports whether two slices have the same ports.
func SamePorts(a, b *discoveryv1.EndpointSlice) bool {
	return equality.Semantic.DeepEqual(a.Ports, b.Ports)
}

// SameEndpoint is spelled out, since reflection over thousands of endpoints costs more than a write.
func SameEndpoint(a, b discoveryv1.Endpoint) bool {
	return slices.Equal(a.Addresses, b.Addresses) && ptr.Equal(a.Hostname, b.Hostname) &&
		ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) && ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) &&
		ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating) &&
		ptr.Equal(a.TargetRef, b.TargetRef) && ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone)
}
