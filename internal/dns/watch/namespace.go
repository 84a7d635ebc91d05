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

// listedNamespace gives a namespace a health of its own, so that a permission that is missing there
// is no outage of the API server. A deleted namespace looks the same, since its Roles go with it.
func (w *Watcher) listedNamespace(name string) *group {
	// The namespace is taken to exist, because reading Namespaces would need a ClusterRole.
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
	if g.synced() {
		return false
	}
	givenUp := func(r resourceWatch) bool { return r.Forbidden() || r.Denied() && serverAllows }
	return g.namespace == "" || !slices.ContainsFunc(g.watches, givenUp)
}

func (w *Watcher) checkSynced() {
	serverAllows := slices.ContainsFunc(w.groups, (*group).synced)
	if !slices.ContainsFunc(w.groups, func(g *group) bool { return g.awaited(serverAllows) }) {
		w.markSynced()
	}
}

// Namespaces says of each namespace that the scope lists whether it has been read, and can still be watched.
func (w *Watcher) Namespaces() map[string]bool {
	readable := map[string]bool{}
	for _, g := range w.groups {
		if g.namespace != "" {
			readable[g.namespace] = g.readable()
		}
	}
	return readable
}
