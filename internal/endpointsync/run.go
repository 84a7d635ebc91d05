// Package endpointsync is endpoint-sync: it watches both clusters, asks package plan what to write
// for each Service name in the vCluster and on the host, and writes that.
package endpointsync

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Options are endpoint-sync's flags.
type Options struct {
	ConfigFile        string
	VCluster          vcluster.ID
	HostKubeconfig    string // empty in a pod
	VirtualKubeconfig string
	VirtualServer     string // empty for the kubeconfig's own
	LeaderElect       bool
	RescueEndpoints   bool
	ToHost            bool
	// HostDomain and VirtualDomain are in lower case, without a final dot. The latter may be empty.
	HostDomain, VirtualDomain string
}

// Replicator keeps the Services of one vCluster's mappings right.
type Replicator struct {
	options    Options
	hostAPI    cache.Cluster
	config     *file[config.Config]
	kubeconfig *file[cache.Cluster]
	ready      atomic.Bool
	term       atomic.Pointer[term] // nil on a standby
}

// New reads the files. It sends no request, so a cluster that is down does not stop the start.
func New(options Options) (*Replicator, error) {
	r := &Replicator{options: options}
	var err error
	if r.config, err = loadFile("config", options.ConfigFile, r.parseConfig); err != nil {
		return nil, err
	}
	if r.kubeconfig, err = options.loadVirtual(); err != nil {
		return nil, err
	}
	if r.hostAPI, err = options.loadHost(); err != nil {
		return nil, err
	}
	return r, nil
}

func (o Options) loadVirtual() (*file[cache.Cluster], error) {
	return loadFile("kubeconfig", o.VirtualKubeconfig, func([]byte) (cache.Cluster, error) {
		return connect(virtualCluster, o.VirtualKubeconfig, o.VirtualServer)
	})
}

func (o Options) loadHost() (cache.Cluster, error) {
	host, err := connect(hostCluster, o.HostKubeconfig, "")
	if err != nil && o.HostKubeconfig != "" {
		return host, fmt.Errorf("kubeconfig %s: %w", o.HostKubeconfig, err)
	}
	return host, err
}

func (r *Replicator) parseConfig(data []byte) (config.Config, error) {
	parse := config.Parse
	if r.options.ToHost {
		parse = config.ParseWithToHost
	}
	parsed, err := parse(data, r.options.VCluster)
	switch {
	case parsed.SkippedToHost > 0:
		slog.Info("without --to-host, toHost stays vCluster's job: keep that list in vcluster.yaml", "entries", parsed.SkippedToHost)
	case err != nil:
	case parsed.Mappings == nil:
		slog.Info("the config has no fromHost list, so any replicas are left as they are")
	case parsed.ToHost == nil && r.options.ToHost:
		slog.Warn("the config has no toHost list, so --to-host leaves any published Services as they are")
	}
	if err == nil {
		slog.Info("using the config", "mappings", len(parsed.Mappings)+len(parsed.ToHost))
	}
	return parsed, err
}

// Ready reports whether both clusters have been listed. A later outage does not change that.
func (r *Replicator) Ready() bool { return r.ready.Load() }

// Run replicates until ctx ends.
func (r *Replicator) Run(ctx context.Context) (err error) {
	go r.config.watch(ctx)
	go r.kubeconfig.watch(ctx)
	for ctx.Err() == nil && err == nil {
		err = r.runSession(ctx)
	}
	return err
}

// runSession returns when the virtual kubeconfig is replaced. A leader that loses its Lease stands for election again.
func (r *Replicator) runSession(ctx context.Context) error {
	virtual, replaced := r.kubeconfig.current()
	s := r.newSession(virtual)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	running.Go(func() { s.watch(ctx) })
	running.Go(func() {
		defer disconnect()
		select {
		case <-replaced:
		case <-ctx.Done():
		}
	})
	if !r.options.LeaderElect {
		return s.lead(ctx)
	}
	lock, err := leaderLock(r.hostAPI.Client, r.options.VCluster)
	for err == nil {
		err = leadOnce(ctx, lock, s.lead)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
