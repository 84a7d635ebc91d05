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

func stateOf(problem plan.Note) state {
	switch problem.Reason {
	case "":
		return ready
	case plan.NameTaken, plan.SourceUnreadable, plan.WriteFailed:
		return blocked
	}
	return degraded
}

// record is what is remembered of a name between two attempts. Losing it loses nothing.
type record struct {
	state   state
	problem plan.Note
	// unseen are writes that the view may not show yet, the last of them made at written.
	unseen  []write
	written time.Time
	// starvedSince is when the Service began to lack endpoints that its twin has.
	starvedSince time.Time
	rescued      bool
}

// ledger holds the records, and keeps the metrics and the log in step with them.
type ledger struct {
	mu      sync.Mutex
	records map[kubename.Ref]record
}

func newLedger() *ledger {
	resetCounts()
	return &ledger{records: map[kubename.Ref]record{}}
}

func resetCounts() {
	for _, s := range []state{ready, degraded, blocked, pending} {
		mappingStates.WithLabelValues(string(s)).Set(0)
	}
	rescuedServices.Set(0)
}

func (l *ledger) get(name kubename.Ref) record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[name]
}

// expect counts a new mapping as pending.
func (l *ledger) expect(name kubename.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.records[name]; r.state == "" {
		r.state = pending
		l.replace(name, r)
	}
}

func (l *ledger) put(name kubename.Ref, r record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(name, r)
}

func (l *ledger) replace(name kubename.Ref, r record) {
	old := l.records[name]
	if old.state != r.state {
		old.state.count(-1)
		r.state.count(1)
	}
	if r.rescued && !old.rescued {
		rescuedServices.Inc()
	} else if old.rescued && !r.rescued {
		rescuedServices.Dec()
	}
	if r.problem != old.problem && r.problem != (plan.Note{}) {
		slog.Warn(r.problem.Message, "service", name, "reason", r.problem.Reason)
	}
	l.records[name] = r
	if r.state == "" && r.problem == (plan.Note{}) && len(r.unseen) == 0 && r.starvedSince.IsZero() && !r.rescued {
		delete(l.records, name)
	}
}

func (s state) count(by float64) {
	if s != "" {
		mappingStates.WithLabelValues(string(s)).Add(by)
	}
}
