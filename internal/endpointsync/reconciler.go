package endpointsync

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// workers is how many keys of one job are synced at once.
const workers = 16

// reconciler holds the caches and the queue for one set of Options. A standby fills its caches too,
// so that it can take over at once.
type reconciler struct {
	Options
	monitor      *Monitor
	hostCache    *cache.Host
	virtualCache *cache.Scope
	mappings     atomic.Pointer[mappings]
	// twinsSought is set once the host has been asked for twins that an earlier config left.
	twinsSought     atomic.Bool
	endpointsAccess endpointsAccess

	leading  atomic.Bool
	queue    *controller.Queue[key]
	resync   chan struct{}
	statuses statuses
}

func newReconciler(settings Settings, monitor *Monitor) *reconciler {
	r := &reconciler{Options: settings.Options, monitor: monitor, resync: make(chan struct{}, 1)}
	r.endpointsAccess = endpointsAccess{host: r.Host, namespace: r.VCluster.Namespace}
	r.hostCache = r.newHostCache()
	r.hostCache.Changed = r.hostChanged
	r.hostCache.StateChanged = r.stateChanged
	r.virtualCache = cache.NewVirtual(r.Virtual, r.virtualChanged, r.stateChanged)
	r.mappings.Store(indexMappings(settings.Mappings, r.Options))
	r.queue = controller.NewQueue(controller.QueueOptions[key]{
		Workers: workers,
		// Each job has its own workers, so a frozen vCluster does not hold up the host's Services.
		Tenant:     func(k key) string { return string(k.job) },
		FirstRetry: 20 * time.Millisecond,
		MaxRetry:   15 * time.Second,
	})
	return r
}

func (o Options) newHostCache() *cache.Host {
	host := cache.NewHost(o.Host, o.VCluster)
	host.SlicesOnDemand = o.SlicesOnDemand
	if o.ToHost {
		host.Chains = cache.NewChains(o.VCluster, o.HostDomain, o.VirtualDomain)
	}
	return host
}

// run works until ctx ends, the Lease is lost or the Options change. It returns the latest settings.
func (r *reconciler) run(ctx context.Context, settings Settings, updates <-chan Settings) Settings {
	defer r.hostCache.Wait()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	running.Go(func() { r.virtualCache.Run(ctx) })
	running.Go(func() { r.Virtual.Health.Probe(ctx, r.Virtual.Core.RESTClient()) })
	running.Go(func() { r.Host.Health.Probe(ctx, r.Host.Core.RESTClient()) })
	leftTwins := make(chan bool, 2) // seekTwins sends at most twice
	running.Go(func() { r.seekTwins(ctx, leftTwins) })
	running.Go(func() {
		defer stop()
		r.withLease(ctx, r.lead)
	})

	// Once the vCluster's namespace is watched it stays so, to remove what a mapping leaves there.
	watchHome := r.ToHost || r.RescueEndpoints
	twinsSought := false
	for settings.Options == r.Options {
		next := indexMappings(settings.Mappings, r.Options)
		namespaces := next.SourceNamespaces()
		watchHome = watchHome || len(next.twins) > 0
		if watchHome {
			namespaces = append(namespaces, r.VCluster.Namespace)
		}
		r.hostCache.Watch(ctx, namespaces)
		r.mappings.Store(next)
		r.twinsSought.Store(twinsSought)
		r.stateChanged()

		select {
		case <-ctx.Done():
			return settings
		case settings = <-updates:
		case found := <-leftTwins:
			watchHome = watchHome || found
			twinsSought = true
		}
	}
	return settings
}

// lead syncs until ctx ends, and returns once nothing is being written.
func (r *reconciler) lead(ctx context.Context) {
	r.leading.Store(true)
	defer r.leading.Store(false)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.queue.Run(ctx, r.sync) })

	announced := false
	for {
		if !announced && r.virtualCache.State().Synced {
			announced = true
			slog.Info("the vCluster is listed; replicating")
		}
		r.enqueueAll()
		select {
		case <-ctx.Done():
			return
		case <-r.resync:
		}
	}
}

// stateChanged follows new mappings, a list, or a change of permissions.
func (r *reconciler) stateChanged() {
	if r.twinsSought.Load() && r.hostCache.Settled() && r.virtualCache.State().Synced {
		r.monitor.setReady()
	}
	select {
	case r.resync <- struct{}{}:
	default: // A pass is due already.
	}
}

// seekTwins sends whether a routable replica's twin exists. Without the permission to look, it sends
// false and goes on asking: most installs never get that, but an upgrade may grant it a moment late.
func (r *reconciler) seekTwins(ctx context.Context, result chan<- bool) {
	afterFailure := kube.Backoff()
	afterDenial := wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt32, Cap: 5 * time.Minute}
	reported := false
	for ctx.Err() == nil {
		found, err := r.hasTwins(ctx)
		if err == nil {
			result <- found
			return
		}
		backoff := &afterFailure
		if apierrors.IsForbidden(err) {
			backoff = &afterDenial
			if !reported {
				reported = true
				result <- false
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

// hasTwins reports whether a routable replica's twin exists.
func (o Options) hasTwins(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	selector := vcluster.LabelControlledBy + "=" + config.ControlledBy +
		"," + config.LabelVCluster + "=" + o.VCluster.Name +
		"," + vcluster.LabelManagedBy
	list, err := o.Host.Core.Services(o.VCluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1})
	return err == nil && len(list.Items) > 0, err
}
