// Package reconcile is what endpoint-sync's controllers share beside the caches: the loop that calls
// a controller's sync for each name and reports what came of it, and the writer that carries out a plan.
package reconcile

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Workers is how many names of one Loop are synced at once.
const Workers = 16

// Shared is what each controller is given.
type Shared struct {
	VCluster vcluster.ID
	// Host is nil in a release that has no connection to the host.
	Host    *cache.Host
	Virtual *cache.Scope
	// Mappings returns the present ones.
	Mappings func() *config.Index
	// HostDomain is in lower case, without a final dot.
	HostDomain string
	// GrantHint, if set, ends the message about something that may not be read.
	GrantHint string
}

// Sync makes the writer's name right, and returns the plan that it carried out. It is safe to repeat,
// and to break off anywhere. After an error it is called again.
type Sync func(context.Context, *Writer) (plan.Plan, error)

// Job is what a Loop does.
type Job struct {
	// What names its objects in messages, as in "replicas".
	What string
	// Scope is the cache of the cluster that it writes to.
	Scope *cache.Scope
	// Release takes the place of Sync when everything is handed back to vCluster.
	Sync, Release Sync
	// Mapped, if set, returns the names that mappings ask for. The Loop keeps the State of those.
	Mapped func() Names
	// Count, if set, adds to the gauges.
	Count func(*Counts)
	// Optional is set if an account may lack the permission to read the Scope, and has then made nothing there.
	Optional bool
}

// Names is a set of Service names.
type Names interface {
	Has(kubename.Ref) bool
	All() iter.Seq[kubename.Ref]
}

// Loop syncs the names of one Job. Each has its own workers, so a frozen vCluster does not hold up
// the host's Services.
type Loop struct {
	Job
	queue *controller.Queue[kubename.Ref]
	// running is false on a standby, which looks at every name when it begins to lead.
	running atomic.Bool
	// repairs slows down a name that someone keeps editing.
	repairs *flowcontrol.Backoff

	mu sync.Mutex
	// news has the names whose source or mapping has changed since their last sync.
	news     sets.Set[kubename.Ref]
	statuses map[kubename.Ref]status
}

// NewLoop returns a Loop that ignores every name until it runs.
func NewLoop(job Job) *Loop {
	return &Loop{
		Job: job,
		queue: controller.NewQueue(controller.QueueOptions[kubename.Ref]{
			Workers: Workers, FirstRetry: 20 * time.Millisecond, MaxRetry: 15 * time.Second,
		}),
		repairs: flowcontrol.NewBackOff(250*time.Millisecond, 5*time.Second),
		news:    sets.New[kubename.Ref](), statuses: map[kubename.Ref]status{},
	}
}

// Add has a name synced at once, because what it should be may have changed.
func (l *Loop) Add(name kubename.Ref) {
	if !l.running.Load() {
		return
	}
	l.mu.Lock()
	l.news.Insert(name)
	l.mu.Unlock()
	l.queue.Add(name)
}

// Repair has a name synced because someone may have edited it. Each repair that writes doubles the
// pause before the next.
func (l *Loop) Repair(name kubename.Ref) { l.RepairAfter(name, 0) }

// RepairAfter is Repair after a wait.
func (l *Loop) RepairAfter(name kubename.Ref, wait time.Duration) {
	if l.running.Load() {
		l.queue.AddAfter(name, wait)
	}
}

// Run syncs every name, and then each that is added. It returns once ctx has ended and nothing is being written.
func (l *Loop) Run(ctx context.Context) {
	l.running.Store(true)
	defer l.running.Store(false)
	l.Resync()
	l.queue.Run(ctx, l.process)
}

// Resync adds every name. One that is right costs no request.
func (l *Loop) Resync() {
	names := l.Scope.Names()
	if l.Mapped != nil {
		names.Insert(slices.Collect(l.Mapped().All())...)
	}
	for name := range names {
		l.Add(name)
	}
}

func (l *Loop) process(ctx context.Context, name kubename.Ref) error {
	isRepair := !l.takeNews(name)
	if isRepair && l.repairs.IsInBackOffSinceUpdate(name.String(), time.Now()) {
		l.queue.AddAfter(name, l.repairs.Get(name.String()))
		return nil
	}
	w := newWriter(l.Scope, name)
	status := l.statusOf(name)
	if wait := status.awaitReturn(w.Have.Service); wait > 0 {
		l.setStatus(name, status)
		l.queue.AddAfter(name, wait)
		return nil
	}

	p, err := l.Sync(ctx, w)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil && !errors.Is(err, cache.ErrStale) {
		failures.Inc()
	}
	status.report(ctx, w, p, err)
	if err == nil && (l.Mapped == nil || !l.Mapped().Has(name)) {
		status = unsynced
	}
	l.setStatus(name, status)
	if isRepair && len(w.done) > 0 {
		l.repairs.GC()
		l.repairs.Next(name.String(), time.Now())
	}
	w.awaitCache(ctx)
	return err
}

func (l *Loop) takeNews(name kubename.Ref) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.news.Delete(name)
	return l.news.Has(name)
}

func (l *Loop) statusOf(name kubename.Ref) status {
	l.mu.Lock()
	defer l.mu.Unlock()
	if found, ok := l.statuses[name]; ok {
		return found
	}
	return unsynced
}

func (l *Loop) setStatus(name kubename.Ref, value status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if value == unsynced {
		delete(l.statuses, name)
	} else {
		l.statuses[name] = value
	}
}

// State returns what came of a name's last sync.
func (l *Loop) State(name kubename.Ref) State { return l.statusOf(name).state }
