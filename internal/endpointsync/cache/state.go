package cache

import "context"

// State says how far a cache can be trusted.
type State struct {
	// Synced is false while an object's absence would prove nothing.
	Synced bool
	// Forbidden names what may not be read, if that is why.
	Forbidden string
}

// watch is what a Scope needs of an informer of any type.
type watch interface {
	Run(context.Context)
	Synced() bool
	Forbidden() bool
	String() string
}

func (s *Scope) watches() []watch {
	if s.Endpoints == nil {
		return []watch{s.Services, s.Slices}
	}
	return []watch{s.Services, s.Slices, s.Endpoints}
}

func stateOf(watches ...watch) State {
	state := State{Synced: true}
	for _, w := range watches {
		if w.Forbidden() {
			return State{Forbidden: w.String()}
		}
		state.Synced = state.Synced && w.Synced()
	}
	return state
}

// State covers every resource of the Scope.
func (s *Scope) State() State { return stateOf(s.watches()...) }

// ServicesState is State for work that writes no endpoints. It leaves out slices and Endpoints objects
// that may not be read: an account that may not look has made none.
func (s *Scope) ServicesState() State {
	watches := []watch{s.Services}
	for _, w := range s.watches() {
		if !w.Forbidden() {
			watches = append(watches, w)
		}
	}
	return stateOf(watches...)
}
