package routes

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func TestWhoWaitsForASlowReview(t *testing.T) {
	const small, medium, large = smallReview, smallReview + 1, largeReview + 1
	for _, test := range []struct {
		slow      int // the size of the namespace a's slow review
		namespace string
		size      int
		waits     bool
	}{
		{small, "a", medium, false},
		{medium, "a", small, false},
		{medium, "a", medium, true},
		{medium, "b", large, false},
		{large, "a", small, false},
		{large, "a", medium, true},
		{large, "b", medium, false},
		{large, "b", large, true},
	} {
		bubble.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			handler := takeTurns(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/slow" {
					<-release
				}
				_, _ = io.Copy(w, r.Body)
			}))
			served := func(path, namespace string, size int) bool {
				body := fmt.Sprintf(`{"kind": "AdmissionReview", "request": {"kind": {"namespace": "c"}, "namespace": %q}}`, namespace)
				body += strings.Repeat(" ", size-len(body))
				reply := httptest.NewRecorder()
				handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
				return reply.Body.String() == body
			}
			go served("/slow", "a", test.slow)
			synctest.Wait()
			if served("/", test.namespace, test.size) == test.waits {
				t.Errorf("%+v: it is the other way round", test)
			}
			close(release)
			if !served("/", test.namespace, test.size) {
				t.Errorf("%+v: it is not served afterwards", test)
			}
		})
	}
}
