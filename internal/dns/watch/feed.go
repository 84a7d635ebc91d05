// Package watch feeds an index from an API server. It needs to list and watch Services and
// EndpointSlices and, unless its scope names namespaces, Namespaces.
package watch

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// probeInterval is how long the API server may be quiet before it is asked for a sign of life,
// and how long it then has to give one. A frozen server leaves its watches open and silent.
const probeInterval = 5 * time.Second

// Feed keeps an index up to date.
type Feed struct {
	index      *index.Index
	sources    []*source
	httpClient *http.Client
	health     health
	unlisted   atomic.Int32 // sources that have never been listed
	listing    atomic.Int32 // lists in progress
	synced     chan struct{}
}

// New prepares a Feed. It does not contact the API server.
func New(config *rest.Config, scope Scope, log Logger) (*Feed, error) {
	config = rest.CopyConfig(config)
	if file := config.BearerTokenFile; file != "" {
		// This reads a rotated token as soon as the old one is refused, not a minute later.
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	f := &Feed{index: &index.Index{}, httpClient: httpClient, synced: make(chan struct{})}
	f.health = health{log: log, server: config.Host, failing: map[string]bool{}}
	if f.sources, err = newSources(config, httpClient, scope, f.index); err != nil {
		return nil, err
	}
	f.unlisted.Store(int32(len(f.sources)))
	return f, nil
}

// Index returns the index being fed.
func (f *Feed) Index() *index.Index { return f.index }

// Synced is closed once the index has held the whole cluster.
func (f *Feed) Synced() <-chan struct{} { return f.synced }

// Current reports whether the index is synced and every watch is working.
func (f *Feed) Current() bool { return f.index.Synced() && f.listing.Load() == 0 && f.health.fine() }

// LastContact is when the API server last answered, in Unix seconds. Zero is never.
func (f *Feed) LastContact() int64 { return f.health.contact.Load() }

// Run feeds the index until ctx ends. The index keeps what it has, then and during outages.
func (f *Feed) Run(ctx context.Context) {
	// client-go would log every retry. health logs each problem once.
	ctx = logr.NewContext(ctx, logr.Discard())
	var running sync.WaitGroup
	for _, s := range f.sources {
		running.Go(func() { f.follow(ctx, s) })
	}
	f.probe(ctx)
	running.Wait()
	utilnet.CloseIdleConnectionsFor(f.httpClient.Transport)
}

func (f *Feed) listedOnce() {
	if f.unlisted.Add(-1) == 0 {
		f.index.MarkSynced()
		close(f.synced)
	}
}

func (f *Feed) probe(ctx context.Context) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var err error
		if time.Since(time.Unix(f.LastContact(), 0)) >= probeInterval {
			err = f.sources[0].client.Get().AbsPath("/version").Timeout(probeInterval).MaxRetries(0).Do(ctx).Error()
			if answered(err) {
				f.health.touch()
				err = nil
			}
		}
		if ctx.Err() == nil {
			f.health.report("probe", "", err)
		}
	}
}
