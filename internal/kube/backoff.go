package kube

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff paces retries that cost the API server little or nothing, because it is unreachable or
// refuses the account. client-go's default waits up to a minute, which is a long time to point at
// an old address.
func Backoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 3 * time.Second, Steps: math.MaxInt32}
}

// slowBackoff paces one watch's retries that add to the API server's load. They come no more often
// than an informer's.
func slowBackoff() wait.Backoff {
	return wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Cap: 20 * time.Second, Steps: math.MaxInt32}
}

// turnBackoff is the gap between the retries of different watches on one overloaded API server.
func turnBackoff() wait.Backoff {
	return wait.Backoff{Duration: 650 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Cap: 8 * time.Second, Steps: math.MaxInt32}
}

const (
	// longestPause bounds the wait for a turn, however many watches there are.
	longestPause = time.Minute
	// healthyWatch is how long a watch must have worked for its earlier failures to be forgotten.
	healthyWatch = time.Minute
)

// attempt is what became of one try to list, if that was needed, and then to watch.
type attempt struct {
	err error
	// retryAfter is what the API server asked for with err, or zero.
	retryAfter time.Duration
	// served is when the API server first served one of the attempt's requests, or zero.
	served time.Time
	// wastedList says that a whole list was read, and that the next attempt needs another.
	wastedList bool
}

// retries paces the attempts of one watch.
type retries struct {
	quick, slow wait.Backoff
	server      *turns
}

func newRetries(server *turns) *retries {
	return &retries{quick: Backoff(), slow: slowBackoff(), server: server}
}

// pause returns when the next attempt is due, or ctx has ended.
func (r *retries) pause(ctx context.Context, last attempt) {
	// A watch that was served does not wait for news of the others, or two could wake each other without end.
	var recovered <-chan struct{}
	healthy := false
	if last.served.IsZero() {
		recovered = r.server.recovered()
	} else {
		r.quick = Backoff()
		healthy = time.Since(last.served) >= healthyWatch
	}
	if healthy {
		r.slow = slowBackoff()
	}

	var pause time.Duration
	switch {
	case last.wastedList && !healthy:
		pause = r.slow.Step()
	case last.retryAfter > 0:
		// The API server has set the pace. This little more keeps its clients from coming back together.
		pause = r.quick.Step() / 3
	case overloaded(last.err):
		pause = r.server.take(r.slow.Step())
	case answered(last.err):
		pause, recovered = r.quick.Step(), nil // what others may read says nothing of this refusal
	default:
		pause = r.quick.Step()
	}
	sleep(ctx, last.retryAfter, nil)
	sleep(ctx, pause, recovered)
}

func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
}

// overloaded reports whether the API server answered with 429 or a 5xx.
func overloaded(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// turns lets the watches of a failing API server ask it one after another, and the first that is
// served calls the others. So together they ask less often than informers, and catch up sooner.
type turns struct {
	mu   sync.Mutex
	gaps wait.Backoff
	last time.Time     // the latest turn that was given out; zero while the server serves
	wake chan struct{} // closed when it serves again
}

// take returns the time until the caller's turn, which is at least as long as its own back-off.
func (t *turns) take(own time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	pause := own
	if t.last.IsZero() {
		t.gaps = turnBackoff()
	}
	if gap := t.gaps.Step(); !t.last.IsZero() {
		pause = max(own, min(time.Until(t.last)+gap, longestPause))
	}
	t.last = time.Now().Add(pause)
	return pause
}

// pending reports whether some watch is waiting for its turn.
func (t *turns) pending() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.last)
}

// recovered returns a channel that the next call of served closes.
func (t *turns) recovered() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wake == nil {
		t.wake = make(chan struct{})
	}
	return t.wake
}

// served says that the API server has served a list or a watch.
func (t *turns) served() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wake != nil {
		close(t.wake)
	}
	t.wake, t.last = nil, time.Time{}
}
