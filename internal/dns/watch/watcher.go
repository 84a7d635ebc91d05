// Package watch keeps an index up to date from an API server. It needs to list and watch Services
// and EndpointSlices and, unless its scope names namespaces, Namespaces.
package watch

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// Logger takes a line when a problem begins, and one when the last problem ends.
type Logger interface {
	Infof(format string, args ...any)
	Errorf(format string, args ...any)
}

// Options says whom a Watcher tells of what.
type Options struct {
	Log Logger
}

// Watcher keeps an index up to date.
type Watcher struct {
	scope      Scope
	index      *index.Index
	client     *kube.Client
	health     *kube.Health
	watches    []resourceWatch
	synced     chan struct{}
	markSynced func()
}

// resourceWatch is a kube.Watch of any kind.
type resourceWatch interface {
	Run(context.Context)
	Synced() bool
	Listing() bool
}

// New prepares a Watcher. It does not contact the API server.
func New(config *rest.Config, scope Scope, options Options) (*Watcher, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // requests are made one at a time, and retries back off
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	server := "API server " + config.Host
	w := &Watcher{scope: scope, index: &index.Index{}, client: client, synced: make(chan struct{}), health: &kube.Health{
		Server: server,
		Failed: func(problem string, err error) {
			options.Log.Errorf("%s; answering from what is known: %q", problem, err.Error())
		},
		Recovered: func() { options.Log.Infof("%s is being watched again", server) },
	}}
	w.markSynced = sync.OnceFunc(func() {
		w.index.MarkSynced()
		close(w.synced)
	})
	// Listed namespaces are taken to exist, so that Roles in them are all that is needed.
	for _, namespace := range scope.Namespaces {
		w.index.PutNamespace(namespace)
		w.watchServicesIn(namespace)
	}
	if len(scope.Namespaces) == 0 {
		w.watchServicesIn(metav1.NamespaceAll)
		addWatch(w, client.Core.RESTClient(), "namespaces", metav1.NamespaceAll, namespaceStore{w})
	}
	return w, nil
}

func (w *Watcher) watchServicesIn(namespace string) {
	addWatch(w, w.client.Core.RESTClient(), "services", namespace, serviceStore{w, namespace})
	addWatch(w, w.client.Discovery.RESTClient(), "endpointslices", namespace, sliceStore{w, namespace})
}

func addWatch[T kube.Object](w *Watcher, client rest.Interface, resource, namespace string, store kube.Store[T]) {
	where := " cluster-wide"
	if namespace != metav1.NamespaceAll {
		where = " in namespace " + namespace
	}
	w.watches = append(w.watches, &kube.Watch[T]{
		Name:   client.APIVersion().WithResource(resource).GroupResource().String() + where,
		Client: client, Resource: resource, Namespace: namespace, Store: store, Health: w.health, StateChanged: w.checkSynced,
	})
}

func (w *Watcher) checkSynced() {
	if !slices.ContainsFunc(w.watches, func(r resourceWatch) bool { return !r.Synced() }) {
		w.markSynced()
	}
}

// Index returns the index that is kept up to date.
func (w *Watcher) Index() *index.Index { return w.index }

// Synced is closed once the index has held the whole cluster.
func (w *Watcher) Synced() <-chan struct{} { return w.synced }

// Current reports whether the index is synced and every watch is working.
func (w *Watcher) Current() bool {
	return w.index.Synced() && !slices.ContainsFunc(w.watches, resourceWatch.Listing) && w.health.Up()
}

// LastContact is when the API server last answered, in Unix seconds. Zero is never.
func (w *Watcher) LastContact() int64 { return w.health.LastContact() }

// Run watches until ctx ends. The index keeps what it has, then and during outages.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, resource := range w.watches {
		running.Go(func() { resource.Run(ctx) })
	}
	w.health.Probe(ctx, w.client.Core.RESTClient())
	running.Wait()
	utilnet.CloseIdleConnectionsFor(w.client.HTTP.Transport)
}
