package vclusterdns

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
)

// watchers belongs to the process, so that an index and its watches outlive a reload.
var watchers = &registry{}

// state is where a block is in the life of its CoreDNS instance.
type state int

const (
	// idle has not started yet, or has ended. It keeps no watcher running.
	idle state = iota
	// active belongs to the newest instance, which is starting or serving.
	active
	// outgoing serves while a reload starts the next instance.
	outgoing
)

// registry owns the watchers. It runs one for each connection that some block uses.
type registry struct {
	mu     sync.Mutex
	blocks []*block // those that are not idle, oldest first
}

type sharedWatcher struct {
	*watch.Watcher
	stop context.CancelFunc
}

// acquire makes a block active, and gives it a watcher and a resolver.
func (r *registry) acquire(b *block) error {
	// A reload that fails calls only the hooks of the running instance. If that lacks this plugin,
	// the failed instance's blocks are still active here.
	r.release(func(other *block) bool { return other.state == active && other.instance != b.instance })

	r.mu.Lock()
	defer r.mu.Unlock()
	b.watcher = r.find(b.connection.id)
	if b.watcher == nil {
		id := b.connection.id
		watcher, err := watch.New(b.connection.config, b.connection.scope, watch.Options{
			Log:              log,
			ScopeChanged:     func() { r.scopeChanged(id) },
			EndpointsChanged: func(service *index.Service, delay time.Duration) { observeProgramming(id, service, delay) },
		})
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(context.Background())
		b.watcher = &sharedWatcher{Watcher: watcher, stop: stop}
		go watcher.Run(ctx)
	}
	b.state = active
	b.resolver.Store(b.newResolver())
	r.blocks = append(r.blocks, b)
	return nil
}

func (r *registry) scopeChanged(id connectionID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.blocks {
		if b.connection.id == id {
			b.resolver.Store(b.newResolver())
		}
	}
}

func (r *registry) reloadBegan(b *block) { r.set(b, outgoing) }

// reloadFailed clears up for the instance that failed to start, which is never shut down.
func (r *registry) reloadFailed(b *block) {
	r.set(b, active)
	r.release(func(other *block) bool { return other.instance != b.instance })
}

// shutDown follows a reload that worked. It also runs when the process ends, before the
// health plugin's lameduck, which wants fresh answers; so an active block keeps its watcher.
func (r *registry) shutDown(b *block) {
	r.release(func(other *block) bool { return other == b && b.state == outgoing })
}

func (r *registry) releaseInstance(b *block) {
	r.release(func(other *block) bool { return other.instance == b.instance })
}

func (r *registry) set(b *block, next state) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.state = next
}

// release makes the picked blocks idle, and stops each watcher that is left with no user.
func (r *registry) release(picked func(*block) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.blocks
	r.blocks = slices.DeleteFunc(slices.Clone(before), picked)
	for _, b := range before {
		if picked(b) {
			b.state = idle
		}
		if r.find(b.connection.id) == nil {
			b.watcher.stop()
		}
	}
}

func (r *registry) find(id connectionID) *sharedWatcher {
	for _, b := range r.blocks {
		if b.connection.id == id {
			return b.watcher
		}
	}
	return nil
}

// replacesAnswers reports whether a block takes over from an instance that has answers to lose.
// The only one that has none is an authority for the same zones that has not read its cluster.
func (r *registry) replacesAnswers(b *block) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, old := range r.blocks {
		sameAuthority := !old.options().Overlay && slices.Equal(old.options().Zones, b.options().Zones)
		if old.state == outgoing && sameAuthority && !old.hasRead() {
			return false
		}
	}
	return b.replaces
}

// users returns the blocks that are not idle. The list is never changed in place.
func (r *registry) users() []*block {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.blocks
}
