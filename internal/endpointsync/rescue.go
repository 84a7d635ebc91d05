package endpointsync

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// rescueDelay leaves the vCluster time to publish a new pod by itself.
const rescueDelay = 10 * time.Second

// syncRescue publishes a twin's endpoints inside the vCluster while the Service's own are missing.
// Without RescueEndpoints, it only withdraws what an earlier process published.
func (r *reconciler) syncRescue(ctx context.Context, k key, w *writer, status *status) error {
	if !w.state.Synced {
		return nil
	}
	defer func() { status.rescued = plan.Rescued(w.have) }()

	var backends []*discoveryv1.EndpointSlice
	if r.RescueEndpoints && plan.LacksEndpoints(w.have) {
		twin, state := r.hostCache.Source(r.VCluster.HostService(k.name), func(service *corev1.Service) bool {
			origin, isTwin := r.originOf(service)
			return isTwin && origin == k.name
		})
		if !state.Synced {
			return nil
		}
		backends = twin.Slices
	}

	if !slices.ContainsFunc(backends, plan.HasReady) {
		status.rescueAt = time.Time{}
	} else if status.rescueAt.IsZero() {
		status.rescueAt = time.Now().Add(rescueDelay)
	}
	if wait := time.Until(status.rescueAt); wait > 0 && !plan.Rescued(w.have) {
		r.queue.AddAfter(k, wait)
		return nil
	}

	err := w.execute(ctx, plan.Rescue(w.have, backends))
	// The first failure may be a passing conflict, so only the second is logged.
	if err != nil && r.queue.NumRequeues(k) == 1 && ctx.Err() == nil {
		slog.Warn("cannot write rescued endpoints", "service", k.name, "error", err)
	}
	return err
}

// originOf names the Service of this vCluster that a host Service, which may be nil, is the twin of.
func (r *reconciler) originOf(service *corev1.Service) (name kubename.Ref, isTwin bool) {
	if service == nil {
		return kubename.Ref{}, false
	}
	origin, ok := vcluster.TwinOrigin(kubename.Of(service), service.Labels, service.Annotations)
	return origin.Virtual, ok && origin.VCluster == r.VCluster
}
