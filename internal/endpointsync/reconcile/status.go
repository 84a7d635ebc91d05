package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

var (
	writes = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_writes_total", Help: "Write requests sent to either cluster, but for the Lease.",
	})
	failures = promauto.NewCounter(prometheus.CounterOpts{
		Name: "endpoint_sync_errors_total", Help: "Attempts that failed and will be repeated.",
	})
)

// State is a value of the label of endpoint_sync_mappings. Of two, the greater is the worse.
type State int

// The states.
const (
	Ready State = iota
	Degraded
	Pending
	Blocked
)

func (s State) String() string { return [...]string{"ready", "degraded", "pending", "blocked"}[s] }

// Counts are the gauges that the controllers add to.
type Counts struct {
	Mappings [Blocked + 1]int
	Rescued  int
}

func stateOf(problem plan.Event) State {
	switch problem.Reason {
	case "":
		return Ready
	case plan.NameTaken, plan.SourceUnreadable, plan.WriteFailed:
		return Blocked
	}
	return Degraded
}

// status is what is remembered of a name between two syncs. Nothing is lost with it at a restart.
type status struct {
	state   State
	problem plan.Event
	// contested is set if the Service that was last seen under the name is one that someone else may
	// make again. freedAt is when it went.
	contested bool
	freedAt   time.Time
}

// unsynced is the status of a name that has had no sync.
var unsynced = status{state: Pending}

// report takes what came of a sync, and tells of a problem that is new.
func (s *status) report(ctx context.Context, w *Writer, p plan.Plan, err error) {
	reported := s.problem
	switch {
	case err == nil && p.Waiting, w.outage(err):
		s.state = Pending
	case err == nil:
		s.state, s.problem = stateOf(p.Problem), p.Problem
	case !errors.Is(err, cache.ErrStale):
		s.state, s.problem = Blocked, plan.Event{Reason: plan.WriteFailed, Message: err.Error()}
	}
	s.contested = p.Contested && w.Have.Service != nil

	if s.problem == reported || s.problem == (plan.Event{}) {
		return
	}
	slog.Warn(s.problem.Message, "cluster", w.cluster.Name, "service", w.Have.Name, "reason", s.problem.Reason)
	// In the other cases, the plan has annotated the Service and recorded the Event.
	if s.state == Blocked || w.Have.Service == nil {
		w.recordEvent(ctx, s.problem, false)
	}
}

// returnGrace keeps us from taking a name that its owner has only let go for a moment: vCluster
// deletes a Service and creates it again to give it its twin's address. It also lets vCluster remove
// the twin of one that stays deleted, which it would not do once a replica has the name.
const returnGrace = 3 * time.Second

// awaitReturn says how long to leave a name alone, given the Service that has it now, or nil.
func (s *status) awaitReturn(service *corev1.Service) time.Duration {
	if !s.contested || service != nil {
		s.freedAt = time.Time{}
		return 0
	}
	if s.freedAt.IsZero() {
		s.freedAt = time.Now()
	}
	return time.Until(s.freedAt.Add(returnGrace))
}
