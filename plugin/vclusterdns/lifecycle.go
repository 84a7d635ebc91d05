package vclusterdns

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
)

// feeds belongs to the process, so that an index and its watches outlive a reload.
var feeds = &feedRegistry{} //nolint:gochecknoglobals // see above

// hook ties the block's use of a feed to the life of its CoreDNS instance.
func (b *block) hook(c *caddy.Controller, conn connection) {
	l := &lease{instance: c.Context()}
	c.OnFirstStartup(func() error {
		b.first = true
		return nil
	})
	c.OnStartup(func() error {
		if err := b.start(l, conn); err != nil {
			return plugin.Error(config.Name, err)
		}
		return nil
	})
	c.OnRestart(func() error {
		l.reloading.Store(true)
		return nil
	})
	// An instance that fails to start is never shut down, so the one that lives on clears up.
	c.OnRestartFailed(func() error {
		l.reloading.Store(false)
		feeds.release(func(other *lease) bool { return other.instance != l.instance })
		return nil
	})
	// When the process ends, this runs before the health plugin's lameduck, which wants fresh answers.
	c.OnShutdown(func() error {
		feeds.release(func(other *lease) bool { return other == l && l.reloading.Load() })
		return nil
	})
	c.OnFinalShutdown(func() error {
		feeds.release(func(other *lease) bool { return other == l })
		return nil
	})
}

func (b *block) start(l *lease, conn connection) error {
	options := b.options()
	for _, note := range options.Unused() {
		log.Warning(note)
	}
	if err := feeds.acquire(l, conn, options.Config); err != nil {
		return options.Lines[config.Name].Errorf("cannot connect to %s: %w", conn.config.Host, err)
	}
	b.resolver = l.resolver

	timeout := time.NewTimer(options.StartupTimeout)
	defer timeout.Stop()
	select {
	case <-l.feed.Synced():
	case <-timeout.C:
	}
	switch {
	case l.feed.Index().Synced():
	case !options.Overlay && !b.first && !feeds.alreadyFailing(options.Zones):
		// The running instance may lack this plugin, and then nothing of ours hears that the reload failed.
		feeds.release(func(other *lease) bool { return other.instance == l.instance })
		return options.Lines[config.Name].Errorf(
			"%s was not read within startup_timeout (%s), so the running configuration stays; reload when it can be, or allow longer",
			conn.config.Host, options.StartupTimeout)
	default:
		log.Warningf("Starting before %s has been read; there are no answers from it until then", conn.config.Host)
	}
	b.index.Store(l.feed.Index())
	return nil
}

// hasAnswers reports whether the block's zones are being answered. Until a reload's block has
// started, it speaks for the running instance: the ready plugin goes on asking it if the reload fails.
func (b *block) hasAnswers() bool {
	// Asked first, because the running instance may end once the index is set.
	replacesAnswers := !b.first && !feeds.alreadyFailing(b.options().Zones)
	if fed := b.index.Load(); fed != nil {
		return fed.Synced()
	}
	return replacesAnswers
}

// lease is one server block's hold on a feed.
type lease struct {
	instance caddy.Context
	// authority holds the block's zones, unless it is an overlay.
	authority []string
	// reloading is set while the lease's instance is the running one and another is starting.
	reloading atomic.Bool
	feed      *sharedFeed
	resolver  *resolve.Resolver
}

type sharedFeed struct {
	*watch.Feed
	connection connection
	stop       context.CancelFunc
}

// feedRegistry runs one feed for each connection that some lease holds.
type feedRegistry struct {
	mu     sync.Mutex
	leases []*lease
}

func (r *feedRegistry) acquire(l *lease, conn connection, cfg resolve.Config) error {
	// Left by an instance that failed while the running one did not have this plugin.
	r.release(func(other *lease) bool { return other.instance != l.instance && !other.reloading.Load() })

	r.mu.Lock()
	defer r.mu.Unlock()
	if l.feed = r.find(conn.id); l.feed == nil {
		feed, err := watch.New(conn.config, conn.scope, log)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(context.Background())
		l.feed = &sharedFeed{Feed: feed, connection: conn, stop: stop}
		go feed.Run(ctx)
	}
	if !cfg.Overlay {
		l.authority = cfg.Zones
	}
	l.resolver = resolve.New(cfg, l.feed.Index())
	r.leases = append(r.leases, l)
	return nil
}

func (r *feedRegistry) find(id connectionID) *sharedFeed {
	for _, l := range r.leases {
		if l.feed.connection.id == id {
			return l.feed
		}
	}
	return nil
}

// release ends the leases that are picked, and stops each feed that is left with none.
func (r *feedRegistry) release(picked func(*lease) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var kept, ended []*lease
	for _, l := range r.leases {
		if picked(l) {
			ended = append(ended, l)
		} else {
			kept = append(kept, l)
		}
	}
	r.leases = kept
	for _, l := range ended {
		if r.find(l.feed.connection.id) == nil {
			l.feed.stop()
		}
	}
}

// alreadyFailing reports whether the running instance says SERVFAIL for these zones, so that a
// reload has no answers to lose.
func (r *feedRegistry) alreadyFailing(zones []string) bool {
	return slices.ContainsFunc(r.snapshot(), func(l *lease) bool {
		return l.reloading.Load() && slices.Equal(l.authority, zones) && !l.feed.Index().Synced()
	})
}

// snapshot returns the leases, oldest first. The list is never changed in place.
func (r *feedRegistry) snapshot() []*lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leases
}
