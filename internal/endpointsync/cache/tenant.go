package cache

import (
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// On the host, a tenant chooses the label of a slice that it wrote. Such a slice is indexed under
// each Service that it could belong to, and vcluster.SliceClaim decides when it is read.

func candidates(slice *discoveryv1.EndpointSlice) []kubename.Ref {
	if claim := plan.ClaimOf(slice); claim.ByTenant() {
		return claim.Candidates()
	}
	return []kubename.Ref{plan.ServiceOf(slice)}
}

func byCandidates(slice *discoveryv1.EndpointSlice) []string {
	var keys []string
	for _, name := range candidates(slice) {
		keys = append(keys, name.String())
	}
	return keys
}

// owns reports whether a host slice belongs to a Service that is one of its candidates.
func (s *Scope) owns(name kubename.Ref, slice *discoveryv1.EndpointSlice) bool {
	claim := plan.ClaimOf(slice)
	if !claim.ByTenant() {
		return true
	}
	owner, found := claim.Owner(s.SelectorlessTwin)
	return found && owner == name
}

// SelectorlessTwin returns the Origin of a host Service that is a twin with no selector, and otherwise nil.
func (s *Scope) SelectorlessTwin(name kubename.Ref) *vcluster.Origin {
	service := s.Services.Get(name)
	if service == nil || len(service.Spec.Selector) > 0 {
		return nil
	}
	origin, isTwin := vcluster.AnyTwinOrigin(name, service.Labels, service.Annotations)
	if !isTwin {
		return nil
	}
	return &origin
}
