package endpointsync

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
)

// state is a value of the label of endpoint_sync_mappings. Of two, the greater is the worse.
type state int

const (
	ready state = iota
	degraded
	pending
	blocked
)

func (s state) String() string { return [...]string{"ready", "degraded", "pending", "blocked"}[s] }

func stateOf(problem plan.Event) state {
	switch problem.Reason {
	case "":
		return ready
	case plan.NameTaken, plan.SourceUnreadable, plan.WriteFailed:
		return blocked
	}
	return degraded
}

// status is what is remembered of a key between two syncs. Nothing is lost with it at a restart.
type status struct {
	expected *expectations
	state    state
	problem  plan.Event
	// askAgainAt is when a refused address is next asked for, after a pause that has grown to askAgainAfter.
	askAgainAt    time.Time
	askAgainAfter time.Duration
	// taken is set if the Service that was last seen under the name is one that someone else may make again.
	// freedAt is when it went.
	taken   bool
	freedAt time.Time
	// rescueAt is when a Service that lacks endpoints gets its twin's. rescued is set while it has them.
	rescueAt time.Time
	rescued  bool
}

// unsynced is the status of a key that has had no sync.
var unsynced = status{state: pending}

// statuses holds the status of each key that has anything to remember.
type statuses struct {
	mu    sync.Mutex
	byKey map[key]status
}

func (s *statuses) get(k key) status {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found, ok := s.byKey[k]; ok {
		return found
	}
	return unsynced
}

func (s *statuses) set(k key, value status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value == unsynced {
		delete(s.byKey, k)
		return
	}
	if s.byKey == nil {
		s.byKey = map[key]status{}
	}
	s.byKey[k] = value
}

func (s *statuses) countRescued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for _, value := range s.byKey {
		count += oneIf(value.rescued)
	}
	return count
}

// expectationsTimeout bounds the wait for a cache to show our own writes.
const expectationsTimeout = 10 * time.Second

// expectations are a key's last writes, which the cache may not show yet.
type expectations struct {
	writes []cache.Expectation
	until  time.Time
}

// expect returns nil if there are no writes.
func expect(writes []cache.Expectation) *expectations {
	if len(writes) == 0 {
		return nil
	}
	return &expectations{writes: writes, until: time.Now().Add(expectationsTimeout)}
}

// wait says how much longer to wait for a cache to show the writes.
func (e *expectations) wait(scope *cache.Scope) time.Duration {
	if e == nil || !slices.ContainsFunc(e.writes, func(write cache.Expectation) bool { return !scope.Satisfied(write) }) {
		return 0
	}
	return time.Until(e.until)
}

// returnGrace keeps us from taking a name that its owner has only let go for a moment: vCluster
// deletes a Service and creates it again to give it its twin's address. It also lets vCluster remove
// the twin of one that stays deleted, which it would not do once a replica has the name.
const returnGrace = 3 * time.Second

// awaitReturn says how long to leave a name alone, given the Service that has it now, or nil.
func (s *status) awaitReturn(service *corev1.Service) time.Duration {
	if !s.taken || service != nil {
		s.freedAt = time.Time{}
		return 0
	}
	if s.freedAt.IsZero() {
		s.freedAt = time.Now()
	}
	return time.Until(s.freedAt.Add(returnGrace))
}

func (s *status) mayAskAgain() bool {
	return !s.askAgainAt.IsZero() && !time.Now().Before(s.askAgainAt)
}

// planRetry sets when to repeat a request for an address. refused is the API server's reply if it
// has just refused one, and recorded is the Service's record of a refusal that stands.
func (s *status) planRetry(refused error, recorded string) {
	var next pauses
	switch {
	case recorded == "":
		next = never
	case refused != nil:
		next = pausesAfter(refused)
	case s.askAgainAt.IsZero():
		next = pausesAfterRecorded(recorded)
	default:
		return // The time is set already.
	}
	if next == never {
		s.askAgainAt, s.askAgainAfter = time.Time{}, 0
		return
	}
	s.askAgainAfter = min(max(next.first, 2*s.askAgainAfter), next.longest)
	s.askAgainAt = time.Now().Add(s.askAgainAfter)
}
