package routes

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// A review of up to smallReview bytes never waits. Those of usual routes are that small.
	smallReview = 16 << 10
	// A review of over largeReview bytes takes so much memory that only one is served at a time.
	largeReview = 256 << 10
	// reviewTimeout outlasts the API server's wait for an answer.
	reviewTimeout = 5 * time.Second
)

// takeTurns keeps one tenant's reviews from taking all the CPU or memory. A tenant's reviews that are
// not small are served one at a time, so it also has at most one in the line for large reviews.
func takeTurns(next http.Handler) http.Handler {
	var tenants, large turns
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Setting a deadline fails only with a ResponseWriter that is not net/http's.
		extendDeadline := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(reviewTimeout)) }
		extendDeadline()
		// Reading comes before waiting, so that a slow sender does not hold a turn.
		head, err := io.ReadAll(io.LimitReader(r.Body, largeReview+1))
		if err != nil {
			http.Error(w, "cannot read the review: "+err.Error(), http.StatusBadRequest)
			return
		}
		if len(head) > 0 {
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(head), r.Body))
		}
		ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
		defer cancel()
		if len(head) > smallReview {
			done, err := tenants.take(ctx, namespaceOf(head))
			if err != nil {
				http.Error(w, "too many reviews of this namespace at once", http.StatusTooManyRequests)
				return
			}
			defer done()
		}
		if len(head) > largeReview {
			done, err := large.take(ctx, "")
			if err != nil {
				http.Error(w, "too many large reviews at once", http.StatusTooManyRequests)
				return
			}
			defer done()
			extendDeadline()
		}
		next.ServeHTTP(w, r)
	})
}

// namespaceOf finds request.namespace in the start of a review, or returns "". The API server
// writes that field before the objects.
func namespaceOf(head []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(head))
	var namespace string
	if enter(decoder, "request") && enter(decoder, "namespace") {
		_ = decoder.Decode(&namespace) // the handler refuses a review that is malformed
	}
	return namespace
}

// enter moves a decoder from the start of an object to the value of one of its keys.
func enter(decoder *json.Decoder, key string) bool {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return false
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		if token == key {
			return true
		}
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return false
		}
	}
	return false
}

// turns lets one caller at a time go ahead for each name, in the order in which they came.
type turns struct {
	mu sync.Mutex
	// lines has an entry for each name that has callers.
	lines map[string]*line
}

type line struct {
	turn    chan struct{}
	callers int
}

// take waits for the caller's turn, which lasts until it calls done.
func (t *turns) take(ctx context.Context, name string) (done func(), err error) {
	l := t.join(name)
	select {
	case l.turn <- struct{}{}:
		return func() {
			<-l.turn
			t.leave(name)
		}, nil
	case <-ctx.Done():
		t.leave(name)
		return nil, ctx.Err()
	}
}

func (t *turns) join(name string) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[string]*line{}
	}
	if t.lines[name] == nil {
		t.lines[name] = &line{turn: make(chan struct{}, 1)}
	}
	t.lines[name].callers++
	return t.lines[name]
}

func (t *turns) leave(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines[name].callers--
	if t.lines[name].callers == 0 {
		delete(t.lines, name)
	}
}
