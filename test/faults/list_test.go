package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// interceptor may answer a request in the API server's place, and reports whether it did.
type interceptor func(http.ResponseWriter, *http.Request) bool

// refuseStreaming answers as Kubernetes 1.33 does.
func refuseStreaming(w http.ResponseWriter, r *http.Request) bool {
	streamed := r.URL.Query().Has("sendInitialEvents")
	if streamed {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	return streamed
}

// throughProxy returns a kubeconfig that leads to the API server past these interceptors.
func throughProxy(t testing.TB, account *lab.Account, interceptors ...interceptor) string {
	t.Helper()
	target, err := url.Parse(api.URL)
	lab.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(account.Config)
	lab.Check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, intercept := range interceptors {
			if intercept(w, r) {
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	const kubeconfig = "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]"
	lab.Check(t, os.WriteFile(path, fmt.Appendf(nil, kubeconfig, server.URL), 0o600))
	return path
}

// annotated makes aliases to quiet's web, with this many bytes of annotations each.
func annotated(count, size int) (aliases []bulk.Object) {
	note := strings.Repeat("x", size)
	for range count {
		alias := quiet.alias(unique("annotated"), "web")
		alias.Annotations["example.org/note"] = note
		aliases = append(aliases, alias)
	}
	return aliases
}

func TestAListInPages(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	aliases := append(annotated(450, 10), annotated(5, 250_000)...)
	put(t, aliases...)
	defer remove(t, aliases...)

	s := start(t, account, corefile(host, patient, "kubeconfig "+throughProxy(t, account, refuseStreaming)))
	for _, alias := range aliases {
		q := a(alias.GetName() + ".quiet.svc.cluster.local.")
		if got, want := summary(t.Context(), s.Addr, q), "NOERROR "+quiet.name("web")+" 10.96.1.1"; got != want {
			t.Fatalf("%s: got %q, want %q", q, got, want)
		}
	}
	servers{s}.seeChange()
}

func TestTheOtherTestsListsAreStreamed(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	start(t, account, corefile(inside, "kubeconfig "+throughProxy(t, account, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("limit") {
			t.Errorf("it asked for a page: %s", r.URL)
		}
		return false
	})))
}

func TestNoRequestKeepsAVClusterAwake(t *testing.T) {
	t.Parallel()
	var probed atomic.Bool
	account := newAccount(t)
	start(t, account, corefile(inside, "kubeconfig "+throughProxy(t, account, refuseStreaming, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("X-Sleep-Mode-Ignore") != "true" {
			t.Errorf("%s lacks X-Sleep-Mode-Ignore", r.URL)
		}
		if r.URL.Path == "/version" {
			probed.Store(true)
		}
		// The API server is probed only while no watch brings news, which other tests' changes would.
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return true
		}
		return false
	})))
	lab.Eventually(t, func() error {
		if !probed.Load() {
			return errors.New("the API server has not been probed")
		}
		return nil
	})
}

// overload answers every list with an error, until it is ended.
type overload struct {
	code       int
	retryAfter string

	mu     sync.Mutex
	ended  bool
	failed map[string][]time.Time // by path
	served map[string]time.Time   // the first request for each path after the end
}

func overloads() map[string]*overload {
	all := map[string]*overload{"500": {code: 500}, "429": {code: 429}, "429 with Retry-After": {code: 429, retryAfter: "1"}}
	for _, o := range all {
		o.failed, o.served = map[string][]time.Time{}, map[string]time.Time{}
	}
	return all
}

func (o *overload) intercept(w http.ResponseWriter, r *http.Request) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case r.URL.Path == "/version":
		return false
	case o.ended:
		o.served[r.URL.Path] = cmp.Or(o.served[r.URL.Path], time.Now())
		return false
	}
	o.failed[r.URL.Path] = append(o.failed[r.URL.Path], time.Now())
	if o.retryAfter != "" {
		w.Header().Set("Retry-After", o.retryAfter)
	}
	w.WriteHeader(o.code)
	return true
}

func (o *overload) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
}

func (o *overload) failures(path string) []time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.failed[path])
}

// BenchmarkAFailingAPIServer gives stock CoreDNS and the drop-in a minute in which every list fails. It
// reports their lists in that minute, and how long after it they have asked for all three resources.
func BenchmarkAFailingAPIServer(b *testing.B) {
	const replicas = 4 // since every pause has jitter
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	for b.Loop() {
		var running sync.WaitGroup
		var mu sync.Mutex
		means := map[string]float64{}
		for program, args := range map[string][]string{"stock": nil, "ours": {"-drop-in"}} {
			for range replicas {
				for fault, o := range overloads() {
					options := lab.CoreDNSOptions{
						Corefile: ".:53 {\nready\nkubernetes cluster.local\n}", Args: args, Kubeconfig: throughProxy(b, account, o.intercept),
					}
					running.Go(func() {
						lists, catchUp, err := failForAMinute(b.Context(), o, options)
						if err != nil {
							b.Error(err)
						}
						mu.Lock()
						defer mu.Unlock()
						name := strings.ReplaceAll(fault, " ", "-") + "/" + program
						means[name+"-lists/min"] += float64(lists) / replicas
						means[name+"-catch-up-s"] += catchUp.Seconds() / replicas
					})
				}
			}
		}
		running.Wait()
		for unit, mean := range means {
			b.ReportMetric(mean, unit)
		}
	}
}

func failForAMinute(ctx context.Context, o *overload, options lab.CoreDNSOptions) (lists int, catchUp time.Duration, err error) {
	s, err := lab.StartCoreDNS(ctx, options)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	first := o.failures("/api/v1/services")
	if len(first) == 0 {
		return 0, 0, errors.New("it started without asking for Services")
	}
	time.Sleep(time.Until(first[0].Add(time.Minute)))
	o.end()
	ended := time.Now()
	if err := s.WaitReady(ctx); err != nil {
		return 0, 0, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for path, failures := range o.failed {
		lists += len(failures)
		catchUp = max(catchUp, o.served[path].Sub(ended))
	}
	return lists, catchUp, nil
}
