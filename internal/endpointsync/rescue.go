package endpointsync

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// rescueDelay leaves the vCluster time to publish a new pod by itself.
const rescueDelay = 10 * time.Second

// originOf names the Service of this vCluster that a host Service is the twin of.
func (c *controller) originOf(twin *corev1.Service) (kubename.Ref, bool) {
	if twin == nil {
		return kubename.Ref{}, false
	}
	origin, ok := vcluster.TwinOrigin(kubename.Of(twin), twin.Labels, twin.Annotations)
	return origin.Virtual, ok && origin.VCluster == c.options.VCluster
}

// rescue publishes or withdraws a twin's endpoints. It takes and returns the time since which
// the Service has lacked them, or zero.
func (c *controller) rescue(ctx context.Context, name kubename.Ref, w *writer, since time.Time) (time.Time, error) {
	var twin lookup
	if c.options.RescueEndpoints && plan.LacksEndpoints(w.have) {
		twin = c.host.read(c.options.VCluster.HostService(name), func(service *corev1.Service) bool {
			origin, ok := c.originOf(service)
			return ok && origin == name
		})
		if !twin.known {
			return time.Time{}, nil
		}
	}
	switch {
	case !slices.ContainsFunc(twin.Slices, plan.HasReady):
		since = time.Time{}
	case since.IsZero():
		since = time.Now()
	}
	if wait := rescueDelay - time.Since(since); wait > 0 && !plan.Rescued(w.have) {
		c.queue.AddAfter(name, wait)
		return since, nil
	}
	return since, w.execute(ctx, plan.Rescue(w.have, twin.Slices))
}
