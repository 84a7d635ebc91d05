// Package rescue publishes a twin's endpoints inside a vCluster while the Service's own are missing.
package rescue

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// delay leaves the vCluster time to publish a new pod by itself.
const delay = 10 * time.Second

// Writer reads and writes the vCluster.
type Writer interface {
	// Read returns a name's objects, or how long to wait for the cache to show our own writes.
	Read(name kubename.Ref) (plan.Objects, cache.State, time.Duration)
	// Execute carries out a plan, and keeps have up to date.
	Execute(ctx context.Context, name kubename.Ref, have *plan.Objects, p plan.Plan) error
}

// Controller rescues virtual Services. If it is not enabled, it only withdraws earlier rescues.
type Controller struct {
	// Queue holds the names of virtual Services.
	Queue workqueue.TypedRateLimitingInterface[kubename.Ref]

	enabled bool
	host    *cache.Host
	writer  Writer

	mu           sync.Mutex
	lackingSince map[kubename.Ref]time.Time
	rescued      sets.Set[kubename.Ref]
}

// New returns a Controller, whose queue the caller works off with Sync.
func New(enabled bool, queue workqueue.TypedRateLimitingInterface[kubename.Ref], host *cache.Host, writer Writer) *Controller {
	return &Controller{
		Queue: queue, enabled: enabled, host: host, writer: writer,
		lackingSince: map[kubename.Ref]time.Time{}, rescued: sets.New[kubename.Ref](),
	}
}

// HostChanged takes a host Service that changed, or whose slices did. It may be nil.
func (c *Controller) HostChanged(service *corev1.Service) {
	if name, ok := c.originOf(service); ok && c.enabled {
		c.Queue.Add(name)
	}
}

// originOf names the Service of this vCluster that a host Service is the twin of.
func (c *Controller) originOf(twin *corev1.Service) (kubename.Ref, bool) {
	if twin == nil {
		return kubename.Ref{}, false
	}
	origin, ok := vcluster.TwinOrigin(kubename.Of(twin), twin.Labels, twin.Annotations)
	return origin.Virtual, ok && origin.VCluster == c.host.VCluster
}

// Sync publishes or withdraws the endpoints of one Service's twin.
func (c *Controller) Sync(ctx context.Context, name kubename.Ref) {
	have, state, wait := c.writer.Read(name)
	if wait > 0 {
		c.Queue.AddAfter(name, wait)
	}
	if wait > 0 || !state.Synced {
		return
	}
	defer func() { c.setRescued(name, plan.Rescued(have)) }()
	var twin plan.Objects
	if c.enabled && plan.LacksEndpoints(have) {
		twin, state = c.host.Source(c.host.VCluster.HostService(name), func(service *corev1.Service) bool {
			origin, ok := c.originOf(service)
			return ok && origin == name
		})
		if !state.Synced {
			return
		}
	}
	lacking := slices.ContainsFunc(twin.Slices, plan.HasReady)
	if wait := delay - c.lackingFor(name, lacking); wait > 0 && !plan.Rescued(have) {
		if lacking {
			c.Queue.AddAfter(name, wait)
		}
		return
	}
	if err := c.writer.Execute(ctx, name, &have, plan.Rescue(have, twin.Slices)); err != nil {
		if c.Queue.NumRequeues(name) == 1 && ctx.Err() == nil { // once, and not for a passing conflict
			slog.Warn("cannot write rescued endpoints", "service", name, "error", err)
		}
		c.Queue.AddRateLimited(name)
		return
	}
	c.Queue.Forget(name)
}

// lackingFor returns for how long a Service has lacked endpoints that its twin has.
func (c *Controller) lackingFor(name kubename.Ref, lacking bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	since, known := c.lackingSince[name]
	switch {
	case !lacking:
		delete(c.lackingSince, name)
	case known:
		return time.Since(since)
	default:
		c.lackingSince[name] = time.Now()
	}
	return 0
}

func (c *Controller) setRescued(name kubename.Ref, rescued bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rescued {
		c.rescued.Insert(name)
	} else {
		c.rescued.Delete(name)
	}
}

// Count is the number of Services that have rescued endpoints now.
func (c *Controller) Count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rescued.Len()
}
