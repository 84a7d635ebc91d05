// Package watch keeps an index up to date from an API server. It needs to list and watch Services
// and EndpointSlices and, unless its scope names namespaces, Namespaces.
package watch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Logger takes a line when a problem begins, and one when the last problem ends.
type Logger interface {
	Infof(format string, args ...any)
	Errorf(format string, args ...any)
}

// Options says what a Watcher leaves out, and whom it tells of what. Only Log is required. The
// functions may be called from several goroutines, and must not block.
type Options struct {
	Log Logger
	// SkipNamespaces leaves Namespaces unwatched, so that the index knows of none.
	SkipNamespaces bool
	// Changed is told of a Service that may have changed, or whose slices may have, once the index
	// has the change. After a list it is told of every Service that is or was in it.
	Changed func(service kubename.Ref)
	// ScopeChanged is told when a scope with LearnInside gets another vCluster.
	ScopeChanged func()
	// EndpointsChanged is told, once the index has a change to a slice of this Service, how long
	// ago the change happened that Kubernetes wrote the slice for.
	EndpointsChanged func(service *index.Service, delay time.Duration)
}

// Watcher keeps an index up to date.
type Watcher struct {
	options    Options
	scope      atomic.Pointer[Scope]
	index      *index.Index
	client     *kube.Client
	health     *kube.Health
	groups     []*group
	synced     chan struct{}
	markSynced func()
	restarts   chan struct{}

	learning sync.Mutex
	// finding is what was last logged about the API server's certificate.
	finding string
}

// resourceWatch is a kube.Watch of any kind.
type resourceWatch interface {
	Run(context.Context)
	Synced() bool
	Behind() bool
	Denied() bool
	Forbidden() bool
}

// New prepares a Watcher. It does not contact the API server.
func New(config *rest.Config, scope Scope, options Options) (*Watcher, error) {
	w := &Watcher{
		options:  options,
		index:    &index.Index{},
		health:   newServerHealth("API server "+config.Host, options.Log),
		synced:   make(chan struct{}),
		restarts: make(chan struct{}, 1),
	}
	w.scope.Store(&scope)
	w.markSynced = sync.OnceFunc(func() {
		w.index.MarkSynced()
		close(w.synced)
	})

	config = rest.CopyConfig(config)
	config.QPS = -1 // requests are made one at a time, and retries back off
	if scope.LearnInside {
		config.Wrap(w.learnIdentity)
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	w.client = client

	for _, namespace := range scope.Namespaces {
		w.groups = append(w.groups, w.listedNamespace(namespace))
	}
	if len(w.groups) == 0 {
		w.groups = []*group{{health: w.health}}
	}
	for _, g := range w.groups {
		addWatch(w, g, w.client.Core.RESTClient(), "services", serviceStore{w, g.namespace})
		addWatch(w, g, w.client.Discovery.RESTClient(), "endpointslices", &sliceStore{Watcher: w, namespace: g.namespace})
		if g.namespace == metav1.NamespaceAll && !options.SkipNamespaces {
			addWatch(w, g, w.client.Core.RESTClient(), "namespaces", namespaceStore{w})
		}
	}
	return w, nil
}

func newServerHealth(server string, log Logger) *kube.Health {
	return &kube.Health{
		Server: server,
		Failed: func(problem string, err error) {
			log.Errorf("%s; answering from what is known: %q", problem, err.Error())
		},
		Recovered: func() { log.Infof("%s is being watched again", server) },
	}
}

func addWatch[T kube.Object](w *Watcher, g *group, client rest.Interface, resource string, store kube.Store[T]) {
	where := " cluster-wide"
	if g.namespace != metav1.NamespaceAll {
		where = " in namespace " + g.namespace
	}
	g.watches = append(g.watches, &kube.Watch[T]{
		Name:   client.APIVersion().WithResource(resource).GroupResource().String() + where,
		Client: client, Resource: resource, Namespace: g.namespace, Store: store, Health: g.health,
		StateChanged: func() {
			if g.namespace != metav1.NamespaceAll && g.synced() {
				w.index.SetUnread(g.namespace, false)
			}
			w.checkSynced()
		},
	})
}

// Scope returns what is being read, with the vCluster that has been learnt, if any.
func (w *Watcher) Scope() Scope { return *w.scope.Load() }

// Index returns the index that is kept up to date.
func (w *Watcher) Index() *index.Index { return w.index }

// Synced is closed once the index has held the whole scope, but for listed namespaces that are denied.
func (w *Watcher) Synced() <-chan struct{} { return w.synced }

// Current reports whether the index is synced and the watches work. If the scope lists namespaces,
// it is enough that one of them can be read.
func (w *Watcher) Current() bool {
	behind := slices.ContainsFunc(w.groups, func(g *group) bool {
		return g.readable() && slices.ContainsFunc(g.watches, resourceWatch.Behind)
	})
	return w.index.Synced() && !behind && w.health.Up() && slices.ContainsFunc(w.groups, (*group).readable)
}

// LastContact is when the API server last answered, in Unix seconds. Zero is never.
func (w *Watcher) LastContact() int64 { return w.health.LastContact() }

// Run watches until ctx ends. The index keeps what it has, then and during outages.
func (w *Watcher) Run(ctx context.Context) {
	// With no logger here client-go reads klog's, which the kubernetes plugin replaces at each reload.
	ctx = logr.NewContext(ctx, logr.Discard())
	for ctx.Err() == nil {
		w.runUntilRestart(ctx)
	}
	utilnet.CloseIdleConnectionsFor(w.client.HTTP.Transport)
}

// runUntilRestart returns only when every watch has, so that no list of the next run meets one of this.
func (w *Watcher) runUntilRestart(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, g := range w.groups {
		for _, resource := range g.watches {
			running.Go(func() { resource.Run(ctx) })
		}
	}
	running.Go(func() { w.health.Probe(ctx, w.client.Core.RESTClient()) })
	select {
	case <-ctx.Done():
	case <-w.restarts:
	}
}

// restart has everything listed again.
func (w *Watcher) restart() {
	select {
	case w.restarts <- struct{}{}:
	default:
	}
}
