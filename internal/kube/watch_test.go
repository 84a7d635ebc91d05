package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func TestMain(m *testing.M) {
	// One of the default handlers compares the real clock with synctest's, and sleeps for the difference.
	utilruntime.ErrorHandlers = nil //nolint:reassign // client-go offers no other way
	os.Exit(m.Run())
}

// fault is how an API server fails. A code of zero refuses the connection.
type fault struct {
	code       int
	retryAfter string
	// watchesOnly spares lists that come in pages.
	watchesOnly bool
}

// failingServer is an API server with no Services, which has a fault until a given time.
type failingServer struct {
	fault
	until time.Time

	mu       sync.Mutex
	requests []time.Time // lists and watches
	probes   int
	watched  map[string]time.Time // when each path was first watched
	awake    int                  // requests that would wake a sleeping vCluster
}

func (s *failingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path == "/version" {
		s.probes++
	} else {
		s.requests = append(s.requests, time.Now())
	}
	if r.Header.Get("X-Sleep-Mode-Ignore") != "true" {
		s.awake++
	}
	query := r.URL.Query()
	failing := time.Now().Before(s.until) && (query.Has("watch") || !s.watchesOnly)
	if failing && s.code == 0 {
		return nil, syscall.ECONNREFUSED
	}

	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	body := io.Reader(strings.NewReader(`{"apiVersion":"v1","kind":"ServiceList","metadata":{"resourceVersion":"1"}}`))
	switch {
	case failing:
		response.StatusCode = s.code
		if s.retryAfter != "" {
			response.Header.Set("Retry-After", s.retryAfter)
		}
		body = strings.NewReader(fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"details":{"retryAfterSeconds":%s}}`,
			s.code, cmp.Or(s.retryAfter, "0")))
	case query.Has("watch"):
		if s.watched[r.URL.Path].IsZero() {
			s.watched[r.URL.Path] = time.Now()
		}
		body = io.MultiReader(strings.NewReader(endOfList), openUntil(r.Context().Done()))
	}
	response.Body = io.NopCloser(body)
	return response, nil
}

const endOfList = `{"type":"BOOKMARK","object":{"apiVersion":"v1","kind":"Service",
"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`

// openUntil is the body of a watch in which nothing happens.
type openUntil <-chan struct{}

func (done openUntil) Read([]byte) (int, error) {
	<-done
	return 0, io.EOF
}

type discard struct{}

func (discard) Put(*corev1.Service)    {}
func (discard) Delete(*corev1.Service) {}

func (d discard) BeginList() (func(*corev1.Service), func(string)) { return d.Put, func(string) {} }

// program watches the Services of some namespaces until ctx ends.
type program func(ctx context.Context, client rest.Interface, namespaces []string)

func ours(ctx context.Context, client rest.Interface, namespaces []string) {
	var running sync.WaitGroup
	health := &Health{Failed: func(string, error) {}, Recovered: func() {}}
	for _, namespace := range namespaces {
		w := &Watch[*corev1.Service]{Client: client, Resource: "services", Namespace: namespace, Store: discard{}, Health: health}
		running.Go(func() { w.Run(ctx) })
	}
	health.Probe(ctx, client)
	running.Wait()
}

// informers is what the kubernetes plugin runs: Reflectors with client-go's defaults.
func informers(ctx context.Context, client rest.Interface, namespaces []string) {
	var running sync.WaitGroup
	for _, namespace := range namespaces {
		source := cache.NewListWatchFromClient(client, "services", namespace, fields.Everything())
		reflector := cache.NewReflector(source, &corev1.Service{}, cache.NewStore(cache.MetaNamespaceKeyFunc), 0)
		running.Go(func() { reflector.RunWithContext(logr.NewContext(ctx, logr.Discard())) })
	}
	running.Wait()
}

// outage runs a program with some watches for a time, against a server that fails for the first part of it.
func outage(t *testing.T, run program, watches int, f fault, failing, total time.Duration) *failingServer {
	t.Helper()
	server := &failingServer{fault: f, until: time.Now().Add(failing), watched: map[string]time.Time{}}
	client, err := NewClient(&rest.Config{Host: "http://api.invalid", Transport: server, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	var namespaces []string
	for i := range watches {
		namespaces = append(namespaces, fmt.Sprint("n", i))
	}
	ctx, cancel := context.WithTimeout(t.Context(), total)
	defer cancel()
	run(ctx, client.Core.RESTClient(), namespaces)
	synctest.Wait() // A Reflector returns without waiting for its list.
	return server
}

// fleet is how many programs a figure is averaged over, since every pause has jitter.
const fleet = 60

func TestAFailingServerGetsFewerRequestsThanFromInformers(t *testing.T) {
	for _, test := range []struct {
		fault
		watches int
		time    time.Duration
	}{
		{fault{code: 500}, 3, time.Minute},
		{fault{code: 500}, 3, 5 * time.Minute},
		{fault{code: 500}, 1, 5 * time.Minute},
		{fault{code: 500, watchesOnly: true}, 3, 5 * time.Minute},
		{fault{code: 429}, 3, time.Minute},
		{fault{code: 429}, 3, 5 * time.Minute},
		{fault{code: 429}, 1, 5 * time.Minute},
		{fault{code: 429}, 20, time.Minute},
		{fault{code: 429, retryAfter: "1"}, 3, time.Minute},
		{fault{code: 503, retryAfter: "5"}, 3, time.Minute},
	} {
		bubble.Test(t, func(t *testing.T) {
			perMinute := func(run program) float64 {
				requests := 0
				for range fleet {
					requests += len(outage(t, run, test.watches, test.fault, time.Hour, test.time).requests)
				}
				return float64(requests) / fleet / test.time.Minutes()
			}
			got, limit := perMinute(ours), perMinute(informers)
			t.Logf("%+v, %d watches, %s: %.1f requests a minute, and %.1f from informers", test.fault, test.watches, test.time, got, limit)
			if got > limit {
				t.Error("that is too many")
			}
		})
	}
}

func TestWatchesCatchUpNoLaterThanInformers(t *testing.T) {
	const watches = 3
	for _, test := range []struct {
		fault
		longestOutage, atMost time.Duration
	}{
		{fault{code: 0}, 2 * time.Minute, 6 * time.Second},
		{fault{code: 500}, 20 * time.Second, 40 * time.Second},
		{fault{code: 500}, 2 * time.Minute, 40 * time.Second},
		{fault{code: 429}, 20 * time.Second, 40 * time.Second},
		{fault{code: 429}, 2 * time.Minute, 40 * time.Second},
		{fault{code: 429, retryAfter: "1"}, 2 * time.Minute, 7 * time.Second},
	} {
		bubble.Test(t, func(t *testing.T) {
			catchUp := func(run program) (mean, worst time.Duration) {
				const outages = 2 * fleet
				for i := range outages {
					failing := test.longestOutage * time.Duration(i+1) / outages
					server := outage(t, run, watches, test.fault, failing, failing+90*time.Second)
					if len(server.watched) != watches {
						t.Fatalf("after an outage of %s only %v are watched", failing, server.watched)
					}
					var late time.Duration
					for _, at := range server.watched {
						late = max(late, at.Sub(server.until))
					}
					mean, worst = mean+late/outages, max(worst, late)
				}
				return mean, worst
			}
			mean, worst := catchUp(ours)
			limit, theirWorst := catchUp(informers)
			t.Logf("%+v for up to %s: %.1f s on average and %.1f s at worst; informers take %.1f s and %.1f s",
				test.fault, test.longestOutage, mean.Seconds(), worst.Seconds(), limit.Seconds(), theirWorst.Seconds())
			if mean > limit || worst > test.atMost {
				t.Errorf("that is later than informers, or than %s", test.atMost)
			}
		})
	}
}

func TestRetryAfterIsHonouredWithJitter(t *testing.T) {
	for _, f := range []fault{{code: 429, retryAfter: "40"}, {code: 503, retryAfter: "40"}} {
		bubble.Test(t, func(t *testing.T) {
			began := time.Now()
			requests := outage(t, ours, 1, f, time.Hour, 41*time.Second).requests
			if len(requests) < 2 || requests[1].Sub(began) <= 40*time.Second {
				t.Errorf("%+v: it asked at %v, want a second time just after 40 s", f, requests)
			}
		})
	}
}

func TestAFleetDoesNotRetryInStep(t *testing.T) {
	for _, f := range []fault{{code: 0}, {code: 429}, {code: 429, retryAfter: "1"}} {
		bubble.Test(t, func(t *testing.T) {
			var pauses []time.Duration
			for range fleet {
				requests := outage(t, ours, 1, f, time.Hour, 4*time.Second).requests
				pauses = append(pauses, requests[len(requests)-1].Sub(requests[0]))
			}
			if spread := slices.Max(pauses) - slices.Min(pauses); spread < 100*time.Millisecond {
				t.Errorf("%+v: the last retries lie within %s", f, spread)
			}
		})
	}
}

func TestNoRequestKeepsAVClusterAwake(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := outage(t, ours, 1, fault{}, 0, time.Minute)
		if len(server.requests) == 0 || server.probes == 0 || server.awake > 0 {
			t.Errorf("of %d requests and %d probes, %d lack the header", len(server.requests), server.probes, server.awake)
		}
	})
}

func TestAnOverloadedServerIsNotProbed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		if server := outage(t, ours, 3, fault{code: 429}, time.Hour, 5*time.Minute); server.probes > 0 {
			t.Errorf("it got %d probes", server.probes)
		}
	})
}
