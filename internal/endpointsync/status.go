package endpointsync

import (
	"log/slog"
	"sync"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// state is a value of the label of endpoint_sync_mappings. A name without a mapping has none.
type state string

const (
	ready    state = "ready"
	degraded state = "degraded"
	blocked  state = "blocked"
	pending  state = "pending"
)

func stateOf(problem plan.Event) state {
	switch problem.Reason {
	case "":
		return ready
	case plan.NameTaken, plan.SourceUnreadable, plan.WriteFailed:
		return blocked
	}
	return degraded
}

// status is what is remembered of a name between two attempts. Losing it loses nothing.
type status struct {
	state   state
	problem plan.Event
	// expectations are writes that the cache may not show yet, the last of them made at written.
	expectations []write
	written      time.Time
	// lackingSince is when the Service began to lack endpoints that its twin has.
	lackingSince time.Time
	rescued      bool
}

// statuses holds the status of each name, and keeps the metrics and the log in step with them.
type statuses struct {
	mu     sync.Mutex
	byName map[kubename.Ref]status
}

func newStatuses() *statuses {
	resetCounts()
	return &statuses{byName: map[kubename.Ref]status{}}
}

func resetCounts() {
	for _, s := range []state{ready, degraded, blocked, pending} {
		mappingStates.WithLabelValues(string(s)).Set(0)
	}
	rescuedServices.Set(0)
}

func (l *statuses) get(name kubename.Ref) status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byName[name]
}

// expect counts a new mapping as pending.
func (l *statuses) expect(name kubename.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.byName[name]; r.state == "" {
		r.state = pending
		l.replace(name, r)
	}
}

func (l *statuses) put(name kubename.Ref, r status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(name, r)
}

func (l *statuses) replace(name kubename.Ref, r status) {
	old := l.byName[name]
	if old.state != r.state {
		old.state.count(-1)
		r.state.count(1)
	}
	if r.rescued && !old.rescued {
		rescuedServices.Inc()
	} else if old.rescued && !r.rescued {
		rescuedServices.Dec()
	}
	if r.problem != old.problem && r.problem != (plan.Event{}) {
		slog.Warn(r.problem.Message, "service", name, "reason", r.problem.Reason)
	}
	l.byName[name] = r
	if r.state == "" && r.problem == (plan.Event{}) && len(r.expectations) == 0 && r.lackingSince.IsZero() && !r.rescued {
		delete(l.byName, name)
	}
}

func (s state) count(by float64) {
	if s != "" {
		mappingStates.WithLabelValues(string(s)).Add(by)
	}
}
