package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// step is the next write that an object needs. It is nil if there is none.
type step func(context.Context) error

// copier keeps the host's copies of one kind of virtual object.
type copier[T object] struct {
	*syncer
	virtual, host           resource[T]
	virtualCache, hostCache watched[T]
	queue                   workqueue.TypedInterface[kubename.Ref]

	// toHost returns the copy that a virtual object should have, given the present one or nil.
	toHost func(virtual, host T) T
	// special, if set, may name a step that comes before any other for a copy that exists.
	special func(virtual, host T) step
	// ownWay, if set, takes the place of next.
	ownWay func(ref kubename.Ref, virtual, host T, service *corev1.Service) step
	// refused, if set, may deal with the host's refusal of a copy.
	refused func(ctx context.Context, virtual T, err error) error
	// serviceName is set for kinds that are copied only for a Service without a selector.
	serviceName func(virtual T) string

	// copied holds the virtual objects that have had a copy. The syncer's lock guards it.
	copied map[kubename.Ref]types.UID
}

func newCopier[T object](s *syncer, of func(kubernetes.Interface) resource[T]) *copier[T] {
	c := &copier[T]{syncer: s, virtual: of(s.vcluster.Client), host: of(s.vcluster.Syncer.Client), copied: map[kubename.Ref]types.UID{}}
	c.virtualCache, c.hostCache = c.virtual.watched(""), c.host.watched(s.id.Namespace)
	return c
}

func (c *copier[T]) run(virtualChanged func(T)) error {
	l := c.vcluster.lab
	c.queue = l.startWorker(func(ctx context.Context, ref kubename.Ref) error {
		virtual := c.virtualCache.get(ref)
		if c.next(ref, virtual, c.hostCache.get(c.hostRef(ref)), c.services.virtualCache.get(c.serviceOf(virtual))) == nil {
			return nil
		}
		return c.reconcile(ctx, ref)
	})
	return errors.Join(
		c.virtualCache.run(l, func(virtual T, _ bool) {
			c.queue.Add(kubename.Of(virtual))
			virtualChanged(virtual)
		}),
		c.hostCache.run(l, func(host T, deleted bool) {
			if origin, ok := c.origin(host); ok {
				c.queue.Add(origin)
			}
			// Only names with the separator in them can translate alike, and wait for a name.
			if deleted && mayBeContested(host.GetName()) {
				c.enqueue(func(virtual T) bool { return c.hostRef(kubename.Of(virtual)) == kubename.Of(host) })
			}
		}),
	)
}

func (c *copier[T]) enqueue(match func(virtual T) bool) {
	for _, virtual := range c.virtualCache.all() {
		if match(virtual) {
			c.queue.Add(kubename.Of(virtual))
		}
	}
}

func (c *copier[T]) serviceOf(virtual T) kubename.Ref {
	if c.serviceName == nil || !present(virtual) {
		return kubename.Ref{}
	}
	return kubename.Ref{Namespace: virtual.GetNamespace(), Name: c.serviceName(virtual)}
}

// reconcile reads afresh before it writes, so that a stale cache can do no harm.
func (c *copier[T]) reconcile(ctx context.Context, ref kubename.Ref) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused.Load() {
		return errPaused
	}
	virtual, err := c.virtual.get(ctx, ref)
	if err != nil {
		return err
	}
	host, err := c.host.get(ctx, c.hostRef(ref))
	if err != nil {
		return err
	}
	var service *corev1.Service
	if owner := c.serviceOf(virtual); owner.Name != "" {
		if service, err = c.services.virtual.get(ctx, owner); err != nil {
			return err
		}
	}
	if step := c.next(ref, virtual, host, service); step != nil {
		return step(ctx)
	}
	return nil
}

func (c *copier[T]) wanted(virtual T, service *corev1.Service) bool {
	if !present(virtual) || virtual.GetDeletionTimestamp() != nil || virtual.GetLabels()[labelControlledBy] != "" {
		return false
	}
	if owner := virtual.GetAnnotations()[labelControlledBy]; owner != "" && owner != "service" {
		return false
	}
	if c.serviceName != nil {
		return service != nil && service.Spec.Selector == nil && kubename.Of(service) != apiService
	}
	return c.virtual.name != "services" || kubename.Of(virtual) != apiService
}

func (c *copier[T]) next(ref kubename.Ref, virtual, host T, service *corev1.Service) step {
	if c.ownWay != nil {
		return c.ownWay(ref, virtual, host, service)
	}
	wanted := c.wanted(virtual, service)
	origin, isCopy := kubename.Ref{}, false
	if present(host) {
		origin, isCopy = c.origin(host)
	}
	ours := isCopy && origin == ref
	switch {
	case ours && (host.GetDeletionTimestamp() != nil || host.GetLabels()[labelControlledBy] != ""):
		return nil
	case ours && (!wanted || host.GetAnnotations()[annotationUID] != string(virtual.GetUID())):
		return c.removeCopy(ref, host)
	case present(virtual) && terminating(virtual):
		return func(ctx context.Context) error { return c.virtual.remove(ctx, virtual) }
	case !wanted:
		return nil
	case !present(host):
		return func(ctx context.Context) error { return c.createCopy(ctx, virtual) }
	case !ours && (isCopy || c.serviceName == nil):
		return nil // the name is taken; but endpoints that the host's controller left are taken over
	}
	if c.special != nil {
		if step := c.special(virtual, host); step != nil {
			return step
		}
	}
	if want := c.toHost(virtual, host); !equality.Semantic.DeepEqual(want, host) {
		return func(ctx context.Context) error { return c.write(ctx, virtual, c.host.update(ctx, want)) }
	}
	return nil
}

func (c *copier[T]) removeCopy(ref kubename.Ref, host T) step {
	return func(ctx context.Context) error {
		delete(c.copied, ref)
		return c.host.remove(ctx, host)
	}
}

func (c *copier[T]) createCopy(ctx context.Context, virtual T) error {
	if c.serviceName == nil && c.copied[kubename.Of(virtual)] == virtual.GetUID() {
		return c.virtual.remove(ctx, virtual) // someone deleted the copy
	}
	var none T
	return c.write(ctx, virtual, c.host.create(ctx, c.toHost(virtual, none)))
}

// write deals with the outcome of writing a copy.
func (c *copier[T]) write(ctx context.Context, virtual T, err error) error {
	if err == nil {
		c.copied[kubename.Of(virtual)] = virtual.GetUID()
	} else if c.refused != nil {
		return c.refused(ctx, virtual, err)
	}
	return err
}

// settle makes one write for each object that needs one, and returns nil if none did.
func (c *copier[T]) settle(ctx context.Context, services map[kubename.Ref]*corev1.Service) error {
	virtuals, err := c.virtual.list(ctx, "")
	if err != nil {
		return err
	}
	hosts, err := c.host.list(ctx, c.id.Namespace)
	if err != nil {
		return err
	}
	var refs []kubename.Ref
	for _, host := range hosts {
		if origin, ok := c.origin(host); ok && !present(virtuals[origin]) {
			refs = append(refs, origin)
		}
	}
	for _, virtual := range slices.SortedFunc(maps.Values(virtuals), oldestFirst) {
		refs = append(refs, kubename.Of(virtual))
	}
	var pending, failed error
	for _, ref := range refs {
		if virtual := virtuals[ref]; c.next(ref, virtual, hosts[c.hostRef(ref)], services[c.serviceOf(virtual)]) != nil {
			pending = fmt.Errorf("%s %s of %s is not synced", c.virtual.name, ref, c.id)
			if err := c.reconcile(ctx, ref); err != nil {
				failed = fmt.Errorf("%w: %w", pending, err)
			}
		}
	}
	return cmp.Or(failed, pending)
}

// oldestFirst goes by resource version, a decimal number, within one second.
func oldestFirst[T object](a, b T) int {
	versionA, versionB := a.GetResourceVersion(), b.GetResourceVersion()
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), len(versionA)-len(versionB),
		cmp.Compare(versionA, versionB))
}
