package watch

import (
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// group is the watches of one listed namespace, or those of the whole cluster.
type group struct {
	namespace string
	health    *kube.Health
	watches   []resourceWatch
}

// listedNamespace keeps a namespace's missing permissions apart from the API server's health.
// Its Roles go when it does, so one that was deleted looks like one that is forbidden.
func (w *Watcher) listedNamespace(name string) *group {
	// It is taken to exist, so that Roles in it are all that is needed.
	w.index.PutNamespace(name)
	w.index.SetUnread(name, true)
	return &group{namespace: name, health: &kube.Health{
		Parent: w.health,
		Failed: func(problem string, err error) {
			w.options.Log.Errorf("%s, or that namespace does not exist; only its own names are affected: %q", problem, err.Error())
		},
		Recovered: func() { w.options.Log.Infof("namespace %s is being watched again", name) },
	}}
}

func (g *group) synced() bool {
	return !slices.ContainsFunc(g.watches, func(r resourceWatch) bool { return !r.Synced() })
}

func (g *group) readable() bool { return g.synced() && g.health.Up() }

// awaited reports whether a first list may be about to come. An API server that is starting denies
// everything, so a denial counts once it has lasted, or once the server has allowed something else.
func (g *group) awaited(serverAllows bool) bool {
	return !g.synced() && (g.namespace == "" || !slices.ContainsFunc(g.watches, func(r resourceWatch) bool {
		return r.Forbidden() || r.Denied() && serverAllows
	}))
}

func (w *Watcher) checkSynced() {
	serverAllows := slices.ContainsFunc(w.groups, (*group).synced)
	if !slices.ContainsFunc(w.groups, func(g *group) bool { return g.awaited(serverAllows) }) {
		w.markSynced()
	}
}

// Namespaces says of each namespace that the scope lists whether it has been read, and still may be.
func (w *Watcher) Namespaces() map[string]bool {
	readable := map[string]bool{}
	for _, g := range w.groups {
		if g.namespace != "" {
			readable[g.namespace] = g.readable()
		}
	}
	return readable
}
