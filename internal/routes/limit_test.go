package routes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALargeReviewHoldsUpOnlyOtherLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		handler := limitLarge(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-release
			}
		}))
		send := func(path string, size int) int {
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, path, strings.NewReader(strings.Repeat(" ", size))))
			return reply.Code
		}
		go send("/slow", smallReview+1)
		synctest.Wait()
		if small, large := send("/", smallReview), send("/", smallReview+1); small != http.StatusOK || large != http.StatusTooManyRequests {
			t.Errorf("beside a large review, a small one got %d and a large one %d", small, large)
		}
		close(release)
		if got := send("/", smallReview+1); got != http.StatusOK {
			t.Errorf("after it, a large one got %d", got)
		}
	})
}
