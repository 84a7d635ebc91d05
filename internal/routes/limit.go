package routes

import (
	"net/http"
	"time"
)

const (
	smallReview = 256 << 10
	// readTimeout outlasts the API server's wait for an answer.
	readTimeout = 5 * time.Second
)

// limitLarge serves large reviews one at a time. Any pod can send one, and a few at once would
// take all our memory. Small ones never wait for them.
func limitLarge(next http.Handler) http.Handler {
	turn := make(chan struct{}, 1)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 || r.ContentLength > smallReview {
			select {
			case turn <- struct{}{}:
				defer func() { <-turn }()
			case <-time.After(readTimeout):
				http.Error(w, "too many large reviews at once", http.StatusTooManyRequests)
				return
			}
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // net/http's own writers all can
		next.ServeHTTP(w, r)
	})
}
