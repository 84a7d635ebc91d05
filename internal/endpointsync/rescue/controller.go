// Package rescue gives a tenant's Service the endpoints of its twin, while the vCluster's own are missing.
package rescue

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// delay leaves the vCluster time to publish a new pod by itself.
const delay = 10 * time.Second

// Controller keeps the rescued endpoints.
type Controller struct {
	reconcile.Shared
	enabled bool
	loop    *reconcile.Loop

	mu sync.Mutex
	// due has when each Service that lacks endpoints gets its twin's.
	due map[kubename.Ref]time.Time
}

// New returns the loop of a Controller that listens to the caches. Unless it is enabled, it only
// withdraws what an earlier process published.
func New(shared reconcile.Shared, enabled bool) *reconcile.Loop {
	c := &Controller{Shared: shared, enabled: enabled, due: map[kubename.Ref]time.Time{}}
	c.loop = reconcile.NewLoop(reconcile.Job{What: "rescued endpoints", Scope: c.Virtual, Sync: c.sync, Release: withdraw, Count: c.count})
	c.Virtual.OnChange(func(name kubename.Ref, _ *corev1.Service) { c.loop.Add(name) })
	if enabled && c.Host != nil {
		c.Host.OnChange(c.hostChanged)
	}
	return c.loop
}

func (c *Controller) hostChanged(name kubename.Ref, service *corev1.Service) {
	if service == nil {
		service = c.Host.Home.Services.Get(name)
	}
	if origin, isTwin := c.originOf(service); isTwin {
		c.loop.Add(origin)
	}
}

// originOf names the Service of this vCluster that a host Service, which may be nil, is the twin of.
func (c *Controller) originOf(service *corev1.Service) (name kubename.Ref, isTwin bool) {
	if service == nil {
		return kubename.Ref{}, false
	}
	origin, ok := vcluster.TwinOrigin(kubename.Of(service), service.Labels, service.Annotations)
	return origin.Virtual, ok && origin.VCluster == c.VCluster
}

func (c *Controller) count(counts *reconcile.Counts) {
	rescued := sets.New[kubename.Ref]()
	for _, slice := range c.Virtual.Slices.List() {
		if (plan.Objects{}).RescueSlice(slice) {
			rescued.Insert(plan.ServiceOf(slice))
		}
	}
	counts.Rescued = rescued.Len()
}

func (c *Controller) sync(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	name := w.Have.Name
	if !w.State.Synced {
		return plan.Plan{Waiting: true}, nil
	}
	var backends []*discoveryv1.EndpointSlice
	if c.enabled && lacksEndpoints(w.Have) {
		twin, state, err := c.Host.Source(ctx, c.VCluster.HostService(name), func(service *corev1.Service) bool {
			origin, isTwin := c.originOf(service)
			return isTwin && origin == name
		})
		if err != nil || !state.Synced {
			return plan.Plan{Waiting: true}, err
		}
		backends = twin.Slices
	}
	if !slices.ContainsFunc(backends, plan.HasReady) {
		backends = nil
	}
	if wait := c.untilDue(name, backends != nil); wait > 0 && !isRescued(w.Have) {
		c.loop.RepairAfter(name, wait)
		return plan.Plan{Waiting: true}, nil
	}
	if backends != nil {
		if err := c.Virtual.LoadSlices(ctx, w.Have.Slices, w.Have.RescueSlice); err != nil {
			return plan.Plan{}, err
		}
	}
	return w.Do(ctx, rescue(w.Have, backends))
}

// untilDue returns how much longer a Service has to wait, given whether it could be rescued now.
func (c *Controller) untilDue(name kubename.Ref, couldBe bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !couldBe {
		delete(c.due, name)
		return 0
	}
	if c.due[name].IsZero() {
		c.due[name] = time.Now().Add(delay)
	}
	return time.Until(c.due[name])
}

func withdraw(ctx context.Context, w *reconcile.Writer) (plan.Plan, error) {
	return w.Do(ctx, rescue(w.Have, nil))
}
