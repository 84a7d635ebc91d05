package plan

import "slices"

// Write is a request to create or update a route.
type Write struct {
	Route *Route
	// Stored is the route before the write. It is nil for a new one.
	Stored *Route
	User   string
}

// record is the Route's Record, unless the write shows that the backends are vCluster's own. A
// tenant's edit, of the annotation too, reaches the host only together with those. Others, such as
// a controller that adds its finalizer, write back the backends and the record that they read.
func (w Write) record() string {
	if w.Stored == nil || w.Stored.Record != w.Route.Record || w.User == w.Route.Origin.VCluster.SyncerUser() {
		return ""
	}
	return w.Route.Record
}

// Admit plans a route that is being written.
func (p *Planner) Admit(w Write) Plan { return p.plan(w.Route, w.record()) }

// Hold gives the backends and the record for a write while the index is behind. It keeps what is
// stored if vCluster's backends are still the same, and so does not undo another replica's work.
func (p *Planner) Hold(w Write) (backends []Target, record string) {
	written := p.written(w.Route, w.record())
	if w.Stored == nil || len(w.Stored.Record) > w.Route.room {
		return written, ""
	}
	samePlaces := slices.EqualFunc(w.Route.Backends, w.Stored.Backends, func(a, b Backend) bool { return a.Pointer == b.Pointer })
	if samePlaces && slices.Equal(p.written(w.Stored, w.Stored.Record), written) {
		return w.Stored.targets(), w.Stored.Record
	}
	return written, ""
}
