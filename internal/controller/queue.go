package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// QueueOptions say how a Queue shares out its work.
type QueueOptions[K comparable] struct {
	// Workers is how many keys of one tenant are synced at once.
	Workers int
	// Tenant says whose a key is. A key never waits for another tenant's. If Tenant is nil, all
	// keys are one tenant's.
	Tenant func(K) string
	// A key that fails is tried again after FirstRetry. The pause doubles each time, up to MaxRetry.
	FirstRetry, MaxRetry time.Duration
}

// Queue is client-go's work queue, with the workers that empty it. A key that is added while it waits
// for one of its tenant's workers is synced once more than it need be, which is harmless.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	options QueueOptions[K]

	mu sync.Mutex
	// lanes has an entry for each tenant that has work.
	lanes map[string]*lane[K]
}

// lane holds the keys of one tenant that are due.
type lane[K comparable] struct {
	waiting []K
	workers int
}

// NewQueue returns a Queue that takes keys at once, and syncs them when it runs.
func NewQueue[K comparable](options QueueOptions[K]) *Queue[K] {
	if options.Tenant == nil {
		options.Tenant = func(K) string { return "" }
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](options.FirstRetry, options.MaxRetry)
	return &Queue[K]{
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(backoff),
		options:                    options,
		lanes:                      map[string]*lane[K]{},
	}
}

// Run calls syncKey for each key that is added, never twice at once for the same key. If that returns
// an error, the key is tried again after a pause; reporting the error is left to syncKey.
// Run returns once ctx has ended and no call is left. A Queue runs only once.
func (q *Queue[K]) Run(ctx context.Context, syncKey func(context.Context, K) error) {
	context.AfterFunc(ctx, q.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	for {
		key, shutDown := q.Get()
		if shutDown {
			return
		}
		tenant := q.options.Tenant(key)
		if q.push(tenant, key) {
			running.Go(func() { q.work(ctx, tenant, syncKey) })
		}
	}
}

// work syncs a tenant's keys until none is waiting.
func (q *Queue[K]) work(ctx context.Context, tenant string, syncKey func(context.Context, K) error) {
	for ctx.Err() == nil {
		key, ok := q.pop(tenant)
		if !ok {
			return
		}
		if err := syncKey(ctx, key); err != nil {
			q.AddRateLimited(key)
		} else {
			q.Forget(key)
		}
		q.Done(key)
	}
}

// push puts a key in its tenant's lane, and reports whether the caller must start a worker there.
func (q *Queue[K]) push(tenant string, key K) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[tenant]
	if l == nil {
		l = &lane[K]{}
		q.lanes[tenant] = l
	}
	l.waiting = append(l.waiting, key)
	if l.workers == q.options.Workers {
		return false
	}
	l.workers++
	return true
}

// pop gives a worker its next key. If there is none, the worker must end.
func (q *Queue[K]) pop(tenant string) (key K, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[tenant]
	if len(l.waiting) > 0 {
		key, l.waiting = l.waiting[0], l.waiting[1:]
		return key, true
	}
	l.workers--
	if l.workers == 0 {
		delete(q.lanes, tenant)
	}
	return key, false
}
