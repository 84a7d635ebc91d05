package lab

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	sliceController     = "endpointslice-controller.k8s.io"
	mirroringController = "endpointslicemirroring-controller.k8s.io"
)

// syncedLabels are a slice's and its copy's, as the syncer last left them.
type syncedLabels struct{ virtual, host map[string]string }

// handMadeSliceService names no Service for a slice of Kubernetes' own: the host makes its own too.
func handMadeSliceService(slice *discoveryv1.EndpointSlice) string {
	if manager := slice.Labels[discoveryv1.LabelManagedBy]; manager == sliceController || manager == mirroringController {
		return ""
	}
	return slice.Labels[discoveryv1.LabelServiceName]
}

// sliceStep has vCluster's faults. The label that names the Service is translated only when the copy is
// created, ports are copied only then, and what happens to a copy is done to the tenant's slice too.
func (s *syncer) sliceStep(ref kubename.Ref, virtual, host *discoveryv1.EndpointSlice, service *corev1.Service) step {
	remembered, known := s.lastSync.Load(ref)
	last, _ := remembered.(syncedLabels)
	remove := func(from resource[*discoveryv1.EndpointSlice], slice *discoveryv1.EndpointSlice) step {
		return func(ctx context.Context) error {
			s.lastSync.Delete(ref)
			return from.remove(ctx, slice)
		}
	}
	switch {
	case host != nil && (virtual == nil || service != nil && service.Spec.Selector != nil):
		return remove(s.slices.host, host)
	case !s.slices.wanted(virtual, service), host != nil && host.Labels[labelControlledBy] != "":
		return nil
	case host == nil && known:
		return remove(s.slices.virtual, virtual)
	case host == nil:
		return func(ctx context.Context) error { return s.createSlice(ctx, virtual) }
	case host.Annotations[annotationUID] != string(virtual.UID):
		return remove(s.slices.host, host)
	}

	wantVirtual, wantHost := virtual.DeepCopy(), host.DeepCopy()
	wantHost.Endpoints = s.hostSliceEndpoints(virtual)
	switch {
	case !maps.Equal(last.virtual, virtual.Labels): // After a restart, every label is news.
		carryOver(last.virtual, virtual.Labels, wantHost.Labels)
	case !maps.Equal(last.host, host.Labels):
		carryOver(last.host, host.Labels, wantVirtual.Labels)
	case equality.Semantic.DeepEqual(host, wantHost):
		return nil
	}
	return func(ctx context.Context) error {
		if err := s.slices.host.update(ctx, wantHost); err != nil {
			return err
		}
		if !maps.Equal(virtual.Labels, wantVirtual.Labels) {
			if err := s.slices.virtual.update(ctx, wantVirtual); err != nil {
				return err
			}
		}
		s.lastSync.Store(ref, syncedLabels{wantVirtual.Labels, wantHost.Labels})
		return nil
	}
}

func (s *syncer) createSlice(ctx context.Context, virtual *discoveryv1.EndpointSlice) error {
	host := &discoveryv1.EndpointSlice{AddressType: virtual.AddressType, Ports: virtual.Ports, Endpoints: s.hostSliceEndpoints(virtual)}
	s.stamp(&host.ObjectMeta, virtual, "discovery.k8s.io/v1, Kind=EndpointSlice")
	host.Labels[discoveryv1.LabelServiceName] = s.hostRef(s.slices.serviceOf(virtual)).Name
	if err := s.slices.host.create(ctx, host); err != nil {
		return err
	}
	s.lastSync.Store(kubename.Of(virtual), syncedLabels{virtual.Labels, host.Labels})
	return nil
}

func (s *syncer) hostSliceEndpoints(virtual *discoveryv1.EndpointSlice) []discoveryv1.Endpoint {
	endpoints := virtual.DeepCopy().Endpoints
	for _, endpoint := range endpoints {
		s.retarget(endpoint.TargetRef)
	}
	return endpoints
}

// carryOver makes in target the changes that lead from before to after.
func carryOver(before, after, target map[string]string) {
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(target, key)
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || old != value {
			target[key] = value
		}
	}
}
