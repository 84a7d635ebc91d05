package watch

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// startupGrace is how long after an outage a refusal is put down to the API server's start: it
// serves before it has read the accounts and their roles, and refuses everyone until then.
const startupGrace = 10 * time.Second

// Logger takes a line when a problem begins, and one when the last problem ends.
type Logger interface {
	Infof(format string, args ...any)
	Errorf(format string, args ...any)
}

// health tracks what is wrong with each source, so that a problem is logged once, however often
// it is retried and however many sources have it.
type health struct {
	log     Logger
	server  string
	contact atomic.Int64

	mu      sync.Mutex
	failing map[string]bool // by source
	logged  []string        // since the last time that all was well
	down    bool            // since the last refusal
	quietTo time.Time       // refusals are not logged before this
}

func (h *health) touch() { h.contact.Store(time.Now().Unix()) }

func (h *health) fine() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.failing) == 0
}

// report records how a source's last request went.
func (h *health) report(source, verb string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failing, source)
		if len(h.failing) == 0 && len(h.logged) > 0 {
			h.logged, h.down, h.quietTo = nil, false, time.Time{}
			h.log.Infof("API server %s is being watched again", h.server)
		}
		return
	}
	problem := h.describe(source, verb, err)
	h.failing[source] = true
	if !h.mayBeStarting(err) && !slices.Contains(h.logged, problem) {
		h.logged = append(h.logged, problem)
		h.log.Errorf("%s; answering from what is known: %q", problem, err.Error())
	}
}

func (h *health) mayBeStarting(err error) bool {
	if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		h.down = h.down || !answered(err)
		return false
	}
	if h.down {
		h.down, h.quietTo = false, time.Now().Add(startupGrace)
	}
	return time.Now().Before(h.quietTo)
}

func (h *health) describe(source, verb string, err error) string {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("missing permission to %s %s", verb, source)
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("API server %s refuses the credentials", h.server)
	case answered(err):
		return fmt.Sprintf("API server %s fails requests", h.server)
	}
	return fmt.Sprintf("API server %s is unreachable", h.server)
}

// answered reports whether the API server replied, if only with a refusal.
func answered(err error) bool {
	var status apierrors.APIStatus
	return err == nil || errors.As(err, &status)
}
