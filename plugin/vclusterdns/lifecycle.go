package vclusterdns

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

var optionsAwaited atomic.Bool

// AwaitOptions says whether the next Corefile to be loaded lacks options that are still being fetched.
// If so, its blocks never become ready.
func AwaitOptions(await bool) { optionsAwaited.Store(await) }

// AwaitsOptions reports whether such a Corefile is running.
func AwaitsOptions() bool {
	return slices.ContainsFunc(watchers.users(), func(b *block) bool { return b.awaitsOptions })
}

// hook tells the registry what becomes of the block's CoreDNS instance.
func (b *block) hook(c *caddy.Controller) {
	tell := func(event func(*block)) func() error {
		return func() error {
			event(b)
			return nil
		}
	}
	c.OnStartup(func() error {
		b.perClient, b.uncachedZones = tellsClientsApart(*c), b.options().UncachedZones()
		if err := b.start(); err != nil {
			return plugin.Error(config.Name, err)
		}
		return nil
	})
	c.OnRestart(tell(watchers.reloadBegan))
	c.OnRestartFailed(tell(watchers.reloadFailed))
	c.OnShutdown(tell(watchers.shutDown))
	c.OnFinalShutdown(tell(watchers.releaseInstance))
}

func (b *block) start() error {
	options, host := b.options(), b.connection.config.Host
	for _, note := range options.Unused() {
		log.Warning(note)
	}
	if err := watchers.acquire(b); err != nil {
		return options.Lines[config.Name].Errorf("cannot connect to %s: %w", host, err)
	}
	select {
	case <-b.watcher.Synced():
	case <-time.After(options.StartupTimeout):
	}
	switch {
	case b.hasRead():
	case !options.Overlay && watchers.replacesAnswers(b):
		// The running instance may lack this plugin, and then nothing of ours hears that the reload failed.
		watchers.releaseInstance(b)
		return options.Lines[config.Name].Errorf(
			"%s was not read within startup_timeout (%s), so the running configuration stays; reload when it can be, or allow longer",
			host, options.StartupTimeout)
	default:
		log.Warningf("Starting before %s has been read; there are no answers from it until then", host)
	}
	b.started.Store(true)
	return nil
}

// hasRead reports whether the index has synced, and not just by giving up on every listed namespace.
func (b *block) hasRead() bool {
	index, listed := b.watcher.Index(), b.connection.scope.Namespaces
	isRead := func(namespace string) bool { return !index.Unread(namespace) }
	return index.Synced() && (len(listed) == 0 || slices.ContainsFunc(listed, isRead))
}

func (b *block) newResolver() *resolve.Resolver {
	options := b.options()
	settings := options.Config
	settings.Inside = b.watcher.Scope().Inside
	// The parser could not check the rules against a vCluster that was not known yet.
	if bad := resolve.CheckMaps(&settings); bad != nil {
		log.Errorf("%s: inside %s, map %s", options.Lines[config.Name], settings.Inside, bad.Problem)
	}
	return resolve.New(settings, b.watcher.Index())
}

// hasAnswers reports whether the block's zones are being answered. Until a reload's block has
// started, it speaks for the running instance: the ready plugin goes on asking it if the reload fails.
func (b *block) hasAnswers() bool {
	// This comes first, because the running instance may end as soon as the block has started.
	replacesAnswers := watchers.replacesAnswers(b)
	if b.started.Load() {
		return b.watcher.Index().Synced()
	}
	return replacesAnswers
}
