package endpointsync

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	workers = 16
	// expectationsTimeout bounds the wait for the cache to show our own writes.
	expectationsTimeout = 10 * time.Second
	// hostDomain is where a host alias's target is taken for a host Service.
	hostDomain = "cluster.local"
)

// controller works off a queue of Service names in the vCluster.
type controller struct {
	options  Options
	client   *kube.Client // of the vCluster
	host     *hostCache
	virtual  *virtualCache
	queue    workqueue.TypedRateLimitingInterface[kubename.Ref]
	statuses *statuses
	wanted   atomic.Pointer[wanted]
}

// wanted is one version of the config.
type wanted struct {
	byTarget map[kubename.Ref]config.Mapping
	names    plan.Names
}

func newController(options Options, host, virtual *kube.Client) *controller {
	c := &controller{
		options: options, client: virtual, statuses: newStatuses(),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[kubename.Ref](20*time.Millisecond, 15*time.Second)),
	}
	c.host = &hostCache{client: host, changed: c.hostChanged, stateChanged: c.namespaceChanged}
	c.virtual = newVirtualCache(virtual, c.virtualChanged)
	c.wanted.Store(&wanted{})
	return c
}

// run returns once ctx has ended and nothing is being written.
func (c *controller) run(ctx context.Context, configs *file[config.Config]) {
	defer resetCounts()
	defer c.host.running.Wait()
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()

	first, replaced := configs.current()
	c.configure(ctx, first)
	running.Go(func() { c.virtual.run(ctx) })
	running.Go(func() {
		if await(ctx, c.virtual.synced) != nil {
			return
		}
		slog.Info("the vCluster is listed; replicating")
		for range workers {
			running.Go(func() { c.work(ctx) })
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-replaced:
			var next config.Config
			next, replaced = configs.current()
			c.configure(ctx, next)
		}
	}
}

func (c *controller) configure(ctx context.Context, next config.Config) {
	now := &wanted{byTarget: make(map[kubename.Ref]config.Mapping, len(next.Mappings)), names: plan.NewNames(hostDomain, next.Mappings)}
	for _, m := range next.Mappings {
		now.byTarget[m.To] = m
	}
	before := c.wanted.Swap(now)
	namespaces := next.SourceNamespaces()
	if c.options.RescueEndpoints {
		namespaces = append(namespaces, c.options.VCluster.Namespace)
	}
	c.host.watch(ctx, namespaces)
	for _, m := range next.Mappings {
		c.statuses.expect(m.To)
		c.queue.Add(m.To)
	}
	for name := range before.byTarget {
		c.queue.Add(name)
	}
	slog.Info("using the config", "mappings", len(next.Mappings))
}

func (c *controller) sourceChanged(source kubename.Ref) {
	for _, name := range c.wanted.Load().names.Replicas(source) {
		c.queue.Add(name)
	}
}

func (c *controller) hostChanged(service kubename.Ref, object *corev1.Service) {
	c.sourceChanged(service)
	if !c.options.RescueEndpoints {
		return
	}
	if object == nil {
		object = c.host.read(service, func(*corev1.Service) bool { return false }).Service
	}
	if name, ok := c.originOf(object); ok {
		c.queue.Add(name)
	}
}

func (c *controller) namespaceChanged(namespace string) {
	for name, m := range c.wanted.Load().byTarget {
		if m.From.Namespace == namespace {
			c.queue.Add(name)
		}
	}
	if c.options.RescueEndpoints && namespace == c.options.VCluster.Namespace {
		for _, service := range c.virtual.services.List() {
			c.queue.Add(kubename.Of(service))
		}
	}
}

func (c *controller) virtualChanged(name kubename.Ref, addresses []string) {
	c.queue.Add(name)
	for _, address := range addresses { // a replica may be waiting for it
		for _, source := range c.host.servicesAt(address) {
			c.sourceChanged(kubename.Of(source))
		}
	}
}

func (c *controller) work(ctx context.Context) {
	for {
		name, closed := c.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		c.sync(ctx, name)
		c.queue.Done(name)
	}
}

// sync makes one name right. It is safe to repeat, and to break off anywhere.
func (c *controller) sync(ctx context.Context, name kubename.Ref) {
	before := c.statuses.get(name)
	if wait := expectationsTimeout - time.Since(before.written); wait > 0 && !c.virtual.hasSeen(before.expectations) {
		c.queue.AddAfter(name, wait) // the watch brings it back sooner
		return
	}
	w := &writer{client: c.client, cached: c.virtual, have: c.virtual.objects(name)}
	after := before
	var err error
	after.state, after.problem, err = c.replicate(ctx, name, w)
	if err == nil {
		after.lackingSince, err = c.rescue(ctx, name, w, before.lackingSince)
	}
	after.expectations, after.written, after.rescued = w.done, time.Now(), plan.Rescued(w.have)

	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		c.queue.Forget(name)
	case errors.Is(err, errStale):
		after.state, after.problem = before.state, before.problem
		c.queue.AddRateLimited(name)
	default:
		failures.Inc()
		after.problem = plan.Event{Reason: plan.WriteFailed, Message: err.Error()}
		if after.state != "" {
			after.state = blocked
		}
		c.queue.AddRateLimited(name)
	}
	if after.state == blocked && after.problem != before.problem { // the Service may not say so itself
		recordEvent(ctx, c.client, w.have.Service, after.problem, false)
	}
	c.statuses.put(name, after)
}

func (c *controller) replicate(ctx context.Context, name kubename.Ref, w *writer) (state, plan.Event, error) {
	now := c.wanted.Load()
	mapping, mapped := now.byTarget[name]
	if !mapped {
		return "", plan.Event{}, prune(ctx, name, w)
	}
	source := c.host.read(mapping.From, func(service *corev1.Service) bool { return plan.CopiesBackends(mapping, service) })
	if source.forbidden != "" {
		p := plan.Unreadable(w.have, "endpoint-sync needs permission to list and watch "+source.forbidden)
		return blocked, p.Problem, w.execute(ctx, p)
	}
	if !source.known {
		return pending, plan.Event{}, nil
	}
	input := plan.Input{
		Mapping: mapping, Source: source.Objects, Have: w.have, Names: now.names,
		Holder: c.virtual.holder(name, plan.Addresses(source.Service)),
	}
	p := plan.Replica(input)
	err := w.execute(ctx, p)
	if no, ok := errors.AsType[refusal](err); ok {
		input.Have, input.Refusal = w.have, no.Error()
		p = plan.Replica(input)
		err = w.execute(ctx, p)
	}
	return stateOf(p.Problem), p.Problem, err
}

func prune(ctx context.Context, name kubename.Ref, w *writer) error {
	existed := w.have.Service != nil
	err := w.execute(ctx, plan.Prune(w.have))
	if err == nil && existed && w.have.Service == nil {
		slog.Info("removed a replica that no mapping asks for", "service", name)
	}
	return err
}
