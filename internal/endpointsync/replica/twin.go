package replica

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// syncTwin makes a name on the host the twin of a routable replica, or removes our twin if it is none.
func (c *Controller) syncTwin(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	all := c.Mappings()
	m, mapped := all.Twins[w.Have.Name]
	switch {
	case !mapped && all.PrunesReplicas():
		return pruneTwin(ctx, w)
	case !mapped:
		return plan.Plan{}, nil
	case !w.State.Synced:
		return plan.Unread(w.State.Forbidden, c.GrantHint), nil
	}
	source, state, err := c.Host.Source(ctx, m.From, func(service *corev1.Service) bool { return copiesBackends(m, service) })
	if err != nil || !state.Synced {
		return plan.Unread(state.Forbidden, c.GrantHint), err
	}
	if err := w.Load(ctx); err != nil {
		return plan.Plan{}, err
	}
	in := twinInput{vc: c.VCluster, mapping: m, source: source, have: w.Have, names: names{c.HostDomain, all}, owner: c.Host.Owner()}
	if c.Virtual.State().Synced {
		in.inside = new(c.Virtual.Objects(m.To))
	}
	return w.Do(ctx, in.plan())
}

func pruneTwin(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	if !plan.IsTwin(w.Have.Service) {
		return plan.Plan{}, nil
	}
	return w.Do(ctx, w.Have.Prune())
}

// twinInput is all that decides what the twin of a routable replica should be.
type twinInput struct {
	vc      vcluster.ID
	mapping config.Mapping
	// source and have are on the host.
	source, have plan.Objects
	// inside is what the vCluster holds under the replica's name, or nil if that is not known.
	inside *plan.Objects
	names  names
	// owner is the vCluster's own Service, or nil.
	owner *corev1.Service
}

// plan follows the source, never the replica, which a tenant can edit.
func (in twinInput) plan() plan.Plan {
	have, want := in.have, in.shape()
	switch {
	case in.inside != nil && !mayWrite(*in.inside):
		return have.Prune() // vCluster gives a tenant's Service no twin while ours is in the way.
	case in.inside != nil && in.inside.Service == nil && want.keepOnly:
		return have.Prune()
	case !have.OurService() && (in.inside == nil || !in.inside.OurService() || want.keepOnly):
		// The replica comes first, and its own plan says what is wrong with the source.
		return plan.Plan{Steps: have.Leftovers(), Waiting: !want.keepOnly}
	case !have.MayWriteService() || have.Service != nil && !plan.IsTwin(have.Service):
		return have.Taken("Service", origin(in.mapping))
	}

	var removal []plan.Step
	if have.Service != nil && !want.keepOnly && needsOtherAddress(want.spec, have.Service) {
		removal, have.Service = []plan.Step{{Verb: plan.Delete, Object: have.Service}}, nil
	}
	if have.Service == nil && in.owner == nil {
		return plan.Orphan(in.vc)
	}
	diff := have.DiffSlices(want.slices, have.MappingSlice)
	problem := cmp.Or(diff.Problem, want.problem)
	service := have.WriteService(in.draft(have, want, problem))

	// The twin gets no Endpoints object: vCluster deletes one that has a translated name.
	stale := slices.Concat(have.DeleteEndpoints(), have.DeleteSlices(have.SelectedSlice))
	// The backends come first, so that they stay current even while the host refuses a change to the Service.
	steps := slices.Concat(diff.Fill, diff.Drain, service, stale)
	if have.Service == nil { // The slices need their owner's UID.
		steps = slices.Concat(removal, service, diff.Fill, diff.Drain)
	}
	return have.Serve(steps, problem, origin(in.mapping))
}

// shape gives the twin the replica's endpoints. Those are the source's ClusterIPs unless the mapping asks for
// more, and so they stay right while nothing of ours runs.
func (in twinInput) shape() shape {
	source, m := in.source.Service, in.mapping
	switch {
	case source == nil:
		return shape{problem: sourceMissing(m), keepOnly: true}
	case plan.IsAlias(source):
		target, problem := in.names.aliasTarget(m, source)
		return shape{spec: aliasOf(target, source), problem: problem, keepOnly: target == ""}
	case !copiesBackends(m, source):
		return shape{spec: headlessCopy(source), slices: in.have.AddressSlices(source)}
	}
	want := shape{spec: headlessCopy(source), slices: in.have.CopySlices(plan.ForMapping, in.source.Slices)}
	if !plan.IsHeadless(source) {
		want.spec.ClusterIP, want.spec.ClusterIPs = "", nil
		plan.AskForFamilies(&want.spec, source)
	}
	return want
}

// needsOtherAddress reports whether a twin has to be deleted and made again.
func needsOtherAddress(want corev1.ServiceSpec, have *corev1.Service) bool {
	switch {
	case want.Type == corev1.ServiceTypeExternalName:
		return !plan.IsAlias(have)
	case want.ClusterIP == corev1.ClusterIPNone:
		return !plan.IsHeadless(have)
	}
	return len(plan.Addresses(have)) == 0 || len(want.IPFamilies) > 0 && want.IPFamilies[0] != corev1.IPFamily(plan.FamilyOf(have.Spec.ClusterIP))
}

func (in twinInput) draft(have plan.Objects, want shape, problem plan.Event) *corev1.Service {
	twin := have.Draft(in.mapping.From, problem)
	labels, annotations := in.vc.TwinMetadata(in.mapping.To)
	maps.Copy(twin.Labels, labels)
	maps.Copy(twin.Annotations, annotations)
	plan.Annotate(twin, config.AnnotationRefused, "")
	plan.SetOwner(twin, in.owner)
	// The grant is the tenant's to give, as on any Service that vCluster copies.
	if in.inside != nil && in.inside.Service != nil {
		grant := in.inside.Service.Annotations[index.GrantAnnotation]
		if len(grant) > index.MaxGrant {
			grant = ""
		}
		plan.Annotate(twin, index.GrantAnnotation, grant)
	}

	spec := &twin.Spec
	switch {
	case have.Service == nil:
		*spec = want.spec
	case want.keepOnly && plan.IsAlias(twin):
		*spec = plan.Headless(twin) // Its target may come to mean another Service.
	case !want.keepOnly:
		spec.Type, spec.ExternalName, spec.Ports = want.spec.Type, want.spec.ExternalName, want.spec.Ports
		spec.IPFamilyPolicy = cmp.Or(want.spec.IPFamilyPolicy, spec.IPFamilyPolicy)
		spec.SessionAffinity = cmp.Or(want.spec.SessionAffinity, corev1.ServiceAffinityNone)
		spec.SessionAffinityConfig = want.spec.SessionAffinityConfig
	}
	spec.Selector = nil
	return twin
}
