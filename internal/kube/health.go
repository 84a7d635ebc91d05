package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	// startupGrace is how long after an outage a refusal is put down to the API server's start: it
	// serves before it has read the accounts and their roles, and refuses everyone until then.
	startupGrace = 10 * time.Second
	// probeInterval is how long the API server may be quiet before it is asked for a sign of life,
	// and how long it then has to give one.
	probeInterval = 5 * time.Second
)

// Health tracks what is wrong with the requests to one API server, so that a problem is told once,
// however often it is retried and however many watches have it. Its hooks must not call it.
type Health struct {
	// Server begins a problem's text, as in "the host API server".
	Server string
	// Failed is told of a problem that begins, such as "the host API server is unreachable".
	Failed func(problem string, err error)
	// Recovered is told when the last problem ends.
	Recovered func()
	// Parent, if set, takes every problem but a missing permission, which is then this Health's alone.
	Parent *Health

	contact atomic.Int64

	mu      sync.Mutex
	listed  chan struct{}    // closed at the next list
	failing map[string]error // by the subject whose last request failed
	told    []string         // the problems told since all was last well
	down    bool             // the server has been unreachable since it last refused a request
	quietTo time.Time        // refusals are not told before this
}

// nextList returns a channel that is closed when any watch of the API server has read a whole list.
func (h *Health) nextList() <-chan struct{} {
	h = cmp.Or(h.Parent, h)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listed == nil {
		h.listed = make(chan struct{})
	}
	return h.listed
}

func (h *Health) noteList() {
	h.touch()
	h = cmp.Or(h.Parent, h)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listed != nil {
		close(h.listed)
		h.listed = nil
	}
}

// LastContact is when the API server last answered, in Unix seconds. Zero is never.
func (h *Health) LastContact() int64 { return h.contact.Load() }

func (h *Health) touch() {
	h.contact.Store(time.Now().Unix())
	if h.Parent != nil {
		h.Parent.touch()
	}
}

// Up reports whether the API server has answered, and nothing is failing.
func (h *Health) Up() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.failing) == 0 && h.LastContact() != 0
}

// Transport is a wrapper for rest.Config.Wrap. It counts any request that gets no reply, or whose
// credentials are refused, as a problem.
func (h *Health) Transport(next http.RoundTripper) http.RoundTripper {
	return Observer{Next: next, Observe: func(request *http.Request, response *http.Response, err error) {
		if err == nil && response.StatusCode == http.StatusUnauthorized {
			err = apierrors.NewUnauthorized(response.Status)
		}
		h.report(request.Context(), "send", "requests", err)
	}}
}

// Probe asks a quiet API server for a sign of life, until ctx ends. A frozen one leaves its
// watches open and silent.
func (h *Health) Probe(ctx context.Context, client rest.Interface) {
	tick := time.Tick(probeInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			h.record(ctx, "get", "the version", h.probe(ctx, client))
		}
	}
}

func (h *Health) probe(ctx context.Context, client rest.Interface) error {
	h.mu.Lock()
	isOverloaded := slices.ContainsFunc(slices.Collect(maps.Values(h.failing)), overloaded)
	h.mu.Unlock()
	if isOverloaded || time.Since(time.Unix(h.LastContact(), 0)) < probeInterval {
		return nil
	}
	err := client.Get().AbsPath("/version").Timeout(probeInterval).MaxRetries(0).Do(ctx).Error()
	if !answered(err) {
		return err
	}
	h.touch()
	return nil
}

// report takes the outcome of a request.
func (h *Health) report(ctx context.Context, verb, subject string, err error) {
	if err == nil || overloaded(err) {
		h.touch()
	}
	switch {
	case h.Parent == nil:
		h.record(ctx, verb, subject, err)
	case err == nil || apierrors.IsForbidden(err) && !h.Parent.starting(err):
		h.Parent.record(ctx, verb, subject, nil)
		h.record(ctx, verb, subject, err)
	case apierrors.IsForbidden(err):
		// A server that is starting refuses everyone, so this says nothing yet.
	default:
		h.Parent.record(ctx, verb, subject, err)
	}
}

func (h *Health) starting(err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.mayBeStarting(err)
}

func (h *Health) record(ctx context.Context, verb, subject string, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failing, subject)
		if len(h.failing) == 0 && len(h.told) > 0 {
			h.told, h.down, h.quietTo = nil, false, time.Time{}
			h.Recovered()
		}
		return
	}
	if h.failing == nil {
		h.failing = map[string]error{}
	}
	h.failing[subject] = err
	problem := h.describe(verb, subject, err)
	if !h.mayBeStarting(err) && !slices.Contains(h.told, problem) {
		h.told = append(h.told, problem)
		h.Failed(problem, err)
	}
}

// mayBeStarting reports whether err is a refusal that came soon after an outage.
func (h *Health) mayBeStarting(err error) bool {
	if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		h.down = h.down || !answered(err)
		return false
	}
	if h.down {
		h.down, h.quietTo = false, time.Now().Add(startupGrace)
	}
	return time.Now().Before(h.quietTo)
}

func (h *Health) describe(verb, subject string, err error) string {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("missing permission to %s %s", verb, subject)
	case apierrors.IsUnauthorized(err):
		return h.Server + " refuses the credentials"
	case answered(err):
		return h.Server + " fails requests"
	}
	return h.Server + " is unreachable"
}

// answered reports whether the API server replied, if only with a refusal.
func answered(err error) bool {
	var status apierrors.APIStatus
	return err == nil || errors.As(err, &status)
}

// overloaded reports whether the API server answered with 429 or a 5xx.
func overloaded(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (status.ErrStatus.Code == http.StatusTooManyRequests || status.ErrStatus.Code >= http.StatusInternalServerError)
}
