// Package endpointsync is endpoint-sync's controller. It watches both clusters, asks package plan
// what to write for each Service name in the vCluster and on the host, and writes that.
//
// Run starts a reconciler, whose watches put keys in one queue (enqueue.go). Workers pass each key
// to sync (sync.go), which plans from the caches (planner.go) and carries the plan out (writer.go).
package endpointsync

import (
	"context"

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
	LeaderElect     bool
	RescueEndpoints bool
	ToHost          bool
	// HostDomain and VirtualDomain are in lower case, without a final dot. The latter may be empty.
	HostDomain, VirtualDomain string
	// GrantHint, if set, ends the message about a source that may not be read.
	GrantHint string
	// SlicesOnDemand is for an account that may not read slices in most namespaces. See cache.Host.
	SlicesOnDemand bool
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
		r := newReconciler(settings, monitor)
		monitor.current.Store(r)
		settings = r.run(ctx, settings, updates)
	}
}
