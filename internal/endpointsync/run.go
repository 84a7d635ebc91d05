// Package endpointsync runs endpoint-sync's controllers. It connects to both clusters, fills the caches
// that the controllers share, and holds the Lease. Each job is a package of its own, which newSession lists.
package endpointsync

import (
	"context"
	"errors"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Options say which clusters are served, and how. They can be compared with ==.
type Options struct {
	VCluster vcluster.ID
	// Host comes from ConnectHost, and Virtual from ConnectVirtual.
	Host, Virtual cache.Cluster
	// LeaderElect allows writes only while this process holds the vCluster's Lease.
	LeaderElect bool
	// OwnAPIServer says that Virtual is one of several API servers, each beside a process like this.
	// The Lease is then held only while it answers.
	OwnAPIServer    bool
	RescueEndpoints bool
	ToHost          bool
	// HostDomain and VirtualDomain are in lower case, without a final dot. The latter may be empty.
	HostDomain, VirtualDomain string
	// GrantHint, if set, ends the message about a source that may not be read.
	GrantHint string
}

// Settings are all that Run needs to know.
type Settings struct {
	Options
	Mappings config.Config
}

// Run keeps the Services of the mappings right. It outlasts any outage, and returns only when ctx
// has ended and nothing is being written. It may then be called again.
//
// Each value on updates, which must stay open, replaces the settings. New mappings apply in place.
// New Options may lead to another cluster's data, so the caches are then filled anew, as they are
// after a lost Lease.
func Run(ctx context.Context, settings Settings, updates <-chan Settings, monitor *Monitor) {
	defer monitor.current.Store(nil)
	for ctx.Err() == nil {
		s := newSession(settings, monitor)
		monitor.current.Store(s)
		settings = s.serve(ctx, settings, updates)
	}
}

// Release hands everything back to vCluster, and removes what vCluster would not keep. Published
// Services are among it only with ToHost. It may be repeated after a failure.
//
// Without ToHost and LeaderElect, options.Host may be zero. What is ours on the host then stays.
func Release(ctx context.Context, options Options) error {
	s := newSession(Settings{Options: options}, new(Monitor))
	stopWatching := s.watch(ctx)
	defer stopWatching()
	err := errors.New("nothing was released, because it was stopped while it waited for the Lease")
	options.withLease(ctx, func(ctx context.Context) {
		err = nil
		for _, loop := range s.loops {
			err = errors.Join(err, loop.ReleaseAll(ctx))
		}
	})
	return err
}
