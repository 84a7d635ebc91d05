// Package endpointsync is endpoint-sync: it watches both clusters, asks package plan what to write
// for each Service name in the vCluster, and writes that.
package endpointsync

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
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
}

// Replicator keeps one vCluster's replicas right.
type Replicator struct {
	options Options
	host    *kube.Client
	config  *file[config.Config]
	virtual *file[*kube.Client]
}

// New reads the files. It sends no request, so a cluster that is down does not stop the start.
func New(options Options) (*Replicator, error) {
	r := &Replicator{options: options}
	var err error
	if r.config, err = loadFile("config", options.ConfigFile, r.parseConfig); err != nil {
		return nil, err
	}
	if r.virtual, err = options.loadVirtual(); err != nil {
		return nil, err
	}
	if r.host, err = options.loadHost(); err != nil {
		return nil, err
	}
	return r, nil
}

func (o Options) loadVirtual() (*file[*kube.Client], error) {
	return loadFile("kubeconfig", o.VirtualKubeconfig, func([]byte) (*kube.Client, error) {
		return connect("virtual", o.VirtualKubeconfig, o.VirtualServer)
	})
}

func (o Options) loadHost() (*kube.Client, error) {
	host, err := connect("host", o.HostKubeconfig, "")
	if err != nil && o.HostKubeconfig != "" {
		return nil, fmt.Errorf("kubeconfig %s: %w", o.HostKubeconfig, err)
	}
	return host, err
}

func (r *Replicator) parseConfig(data []byte) (config.Config, error) {
	parsed, err := config.Parse(data, r.options.VCluster)
	if parsed.SkippedToHost > 0 {
		slog.Info("toHost stays vCluster's job: keep that list in vcluster.yaml", "entries", parsed.SkippedToHost)
	}
	return parsed, err
}

// Run replicates until ctx ends. A leader that loses its Lease stands for election again.
func (r *Replicator) Run(ctx context.Context) error {
	go r.config.watch(ctx)
	go r.virtual.watch(ctx)
	if !r.options.LeaderElect {
		return r.write(ctx)
	}
	lock, err := leaderLock(r.host, r.options.VCluster)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := leadOnce(ctx, lock, r.write); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// write runs one controller for each version of the virtual kubeconfig. A new one may lead to
// another cluster's data, so nothing that was cached is carried over.
func (r *Replicator) write(ctx context.Context) error {
	leading.Set(1)
	defer leading.Set(0)
	for ctx.Err() == nil {
		virtual, replaced := r.virtual.current()
		connected, disconnect := context.WithCancel(ctx)
		go func() {
			defer disconnect()
			select {
			case <-replaced:
			case <-connected.Done():
			}
		}()
		newController(r.options, r.host, virtual).run(connected, r.config)
		disconnect()
	}
	return nil
}
