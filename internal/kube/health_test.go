package kube

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func loggedHealth() (*Health, *[]string) {
	var log []string
	return &Health{
		Server:    "the server",
		Failed:    func(problem string, _ error) { log = append(log, problem) },
		Recovered: func() { log = append(log, "recovered") },
	}, &log
}

func TestAProblemThatReturnsIsLoggedAgain(t *testing.T) {
	h, log := loggedHealth()
	down := errors.New("connection refused")
	for i, step := range []struct {
		source string
		err    error
		lines  int
	}{{"a", nil, 0}, {"a", down, 1}, {"b", down, 1}, {"a", nil, 1}, {"a", down, 1}, {"a", nil, 1}, {"b", nil, 2}, {"b", down, 3}} {
		if h.report(t.Context(), "list", step.source, step.err); len(*log) != step.lines {
			t.Fatalf("after step %d the log is %q, want %d lines", i, *log, step.lines)
		}
	}
}

func TestAStartingServersRefusalIsLoggedOnlyIfItLasts(t *testing.T) {
	for _, code := range []int32{http.StatusUnauthorized, http.StatusForbidden} {
		bubble.Test(t, func(t *testing.T) {
			h, log := loggedHealth()
			down, refusal := errors.New("connection refused"), apierrors.FromObject(&metav1.Status{Code: code})
			for i, step := range []struct {
				after time.Duration
				err   error
				lines int
			}{
				{0, down, 1}, {time.Hour, refusal, 1}, {startupGrace / 2, refusal, 1}, {startupGrace / 2, refusal, 2}, {0, nil, 3},
				{0, down, 4}, {0, refusal, 4}, {0, nil, 5}, {0, refusal, 6},
			} {
				time.Sleep(step.after)
				if h.report(t.Context(), "list", "a", step.err); len(*log) != step.lines || h.Up() != (step.err == nil) {
					t.Fatalf("%d, step %d: up is %t and the log is %q, want %d lines", code, i, h.Up(), *log, step.lines)
				}
			}
		})
	}
}

func TestOnlyALastingDenialCounts(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h, _ := loggedHealth()
		w := &Watch[*corev1.Service]{Health: h}
		denied, down := apierrors.NewForbidden(corev1.Resource("services"), "", errors.New("no")), errors.New("connection refused")
		for i, step := range []struct {
			err       error
			forbidden bool
		}{{denied, false}, {down, false}, {denied, false}, {denied, true}, {down, true}, {nil, false}} {
			if w.report(t.Context(), "list", step.err); w.Forbidden() != step.forbidden {
				t.Errorf("step %d: forbidden is %t", i, w.Forbidden())
			}
			time.Sleep(denialGrace)
		}
	})
}

func TestATransportReportsSilenceAndRefusedCredentials(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hang-up":
			panic(http.ErrAbortHandler)
		case "/unauthorized":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	h, log := loggedHealth()
	transport := h.Transport(server.Client().Transport)
	for _, path := range []string{"/unauthorized", "/unauthorized", "/forbidden", "/hang-up", "/forbidden"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if response, err := transport.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
		if h.Up() != (path == "/forbidden") {
			t.Errorf("after %s, up is %t", path, h.Up())
		}
	}
	want := []string{"the server refuses the credentials", "recovered", "the server is unreachable", "recovered"}
	if !slices.Equal(*log, want) {
		t.Errorf("got %q, want %q", *log, want)
	}
}
