package watch

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// relay makes a watch that sends what the test gives it.
func relay() (chan<- apiwatch.Event, http.HandlerFunc) {
	events := make(chan apiwatch.Event)
	return events, func(w http.ResponseWriter, r *http.Request) {
		send(w, apiwatch.Added)
		for {
			select {
			case event := <-events:
				send(w, event.Type, event.Object)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestAWatcherSyncsOnceEveryKindIsListed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		api := startAPI(t)
		api.hold("services", headless("db"))
		api.hold("namespaces", &corev1.Namespace{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: "team"},
		})
		events, handler := relay()
		api.handle("endpointslices", handler, streamed)
		watcher, log := api.runWatcher(t, inside)

		events <- apiwatch.Event{Type: apiwatch.Added, Object: slice("db-1", "10.0.0.1")}
		waitUntil(t, "each object is in the index, with the list still open", func() bool {
			watches := watcher.groups[0].watches
			return watcher.Index().Size() == index.Size{Services: 1, Slices: 1, Endpoints: 1, Namespaces: 1} &&
				watches[0].Synced() && watches[2].Synced()
		})
		if watcher.Index().Synced() || watcher.Current() {
			t.Error("it has synced without all the slices")
		}
		events <- apiwatch.Event{Type: apiwatch.Bookmark, Object: endMark()}
		<-watcher.Synced()
		if !watcher.Current() || watcher.LastContact() == 0 || len(log.all()) > 0 {
			t.Errorf("current %t, last contact %d, log %q", watcher.Current(), watcher.LastContact(), log.all())
		}
	})
}

func TestAWatchGoesOnFromTheListUntilItsVersionExpires(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		api := startAPI(t)
		changes, handler := relay()
		api.handle("services", handler, watched)
		watcher, log := api.runWatcher(t, inside)
		target := func(want string) func() bool {
			return func() bool {
				link := watcher.Index().Service(ref("link"))
				return link == nil && want == "" || link != nil && link.Target == want
			}
		}
		for _, step := range []struct {
			kind apiwatch.EventType
			want string
		}{{apiwatch.Added, "one."}, {apiwatch.Modified, "two."}, {apiwatch.Deleted, ""}, {apiwatch.Added, "three."}} {
			changes <- apiwatch.Event{Type: step.kind, Object: alias("link", step.want)}
			waitUntil(t, "the alias is "+string(step.kind), target(step.want))
		}

		list, handler := relay()
		api.handle("services", handler, streamed)
		changes <- apiwatch.Event{Type: apiwatch.Error, Object: status(http.StatusGone)}
		list <- apiwatch.Event{Type: apiwatch.Added, Object: headless("web")}
		if watcher.Current() || !target("three.")() {
			t.Error("during the new list, want the last known state, and Current to say so")
		}
		list <- apiwatch.Event{Type: apiwatch.Bookmark, Object: endMark()}
		waitUntil(t, "the alias is swept", target(""))
		waitUntil(t, "the watcher is current", watcher.Current)
		if lines := log.all(); len(lines) > 0 {
			t.Errorf("an expired version is routine, but the log has %q", lines)
		}
	})
}

func TestOnlyAWatchThatHasRunOutIsResumed(t *testing.T) {
	for name, test := range map[string]struct {
		early          time.Duration
		lists, watches int
	}{"on time": {0, 1, 1}, "early": {time.Minute, 2, 0}} {
		runInBubble(t, name, func(t *testing.T) {
			api := startAPI(t)
			api.handle("services", func(_ http.ResponseWriter, r *http.Request) {
				api.handle("services", nil, watched)
				timeout, _ := time.ParseDuration(r.FormValue("timeoutSeconds") + "s")
				time.Sleep(timeout - test.early)
			}, watched)
			api.runWatcher(t, inside)
			time.Sleep(11 * time.Minute)
			lists, watches := api.requests(streamed, "services"), api.requests(watched, "services")
			if len(lists) != test.lists || len(watches) != test.watches || lists[len(lists)-1].FormValue("resourceVersion") != "" {
				t.Errorf("got %d lists and %d watches; the last list is %s", len(lists), len(watches), lists[len(lists)-1].URL)
			}
		})
	}
}

func TestListedNamespacesNeedNoClusterWideRequest(t *testing.T) {
	api := startAPI(t)
	watcher, _ := api.runWatcher(t, Scope{Namespaces: []string{"one", "two"}})
	<-watcher.Synced()
	var got []string
	for _, resource := range []string{"services", "endpointslices", "namespaces"} {
		for _, r := range api.requests(streamed, resource) {
			got = append(got, r.URL.Path)
		}
	}
	slices.Sort(got)
	if want := []string{
		"/api/v1/namespaces/one/services", "/api/v1/namespaces/two/services",
		"/apis/discovery.k8s.io/v1/namespaces/one/endpointslices", "/apis/discovery.k8s.io/v1/namespaces/two/endpointslices",
	}; !slices.Equal(got, want) {
		t.Errorf("it listed %q, want %q", got, want)
	}
	if !watcher.Index().HasNamespace("two") {
		t.Error("a listed namespace is not known")
	}
}

func TestAProblemIsLoggedOnceAndSoIsItsEnd(t *testing.T) {
	forbidden, team := refuse(http.StatusForbidden), Scope{Namespaces: []string{"team"}}
	// The last of each is the request that ends an attempt.
	lists, watches := []string{streamed, paged}, []string{streamed, watched}
	both := []string{"services", "endpointslices"}
	for _, test := range []struct {
		scope     Scope
		resources []string
		ways      []string
		handler   http.HandlerFunc
		want      string
	}{
		{inside, []string{"services"}, lists, forbidden, "missing permission to list services cluster-wide"},
		{inside, []string{"namespaces"}, watches, forbidden, "missing permission to watch namespaces cluster-wide"},
		{team, []string{"endpointslices"}, lists, forbidden,
			"missing permission to list endpointslices.discovery.k8s.io in namespace team"},
		{inside, both, lists, refuse(http.StatusUnauthorized), "refuses the credentials"},
		{inside, both, lists, refuse(http.StatusInternalServerError), "fails requests"},
		{inside, both, []string{streamed, paged}, hangUp, "is unreachable"},
	} {
		runInBubble(t, test.want, func(t *testing.T) {
			api := startAPI(t)
			for _, resource := range test.resources {
				api.handle(resource, test.handler, test.ways...)
			}
			watcher, log := api.runWatcher(t, test.scope)
			for _, resource := range test.resources {
				waitUntil(t, "it has retried", func() bool { return len(api.requests(streamed, resource)) >= 3 })
			}
			lines := log.all()
			if len(lines) != 1 || !strings.HasPrefix(lines[0], "ERROR ") ||
				!strings.Contains(lines[0], test.want) || strings.Contains(lines[0], "\n") {
				t.Errorf("got %q, want one error on one line, with %q", lines, test.want)
			}
			if watcher.Current() {
				t.Error("the watcher says that it is current")
			}

			for _, resource := range test.resources {
				api.handle(resource, nil, test.ways...)
			}
			waitUntil(t, "the watcher is current", watcher.Current)
			subject := "API server " + api.config.Host
			if len(test.scope.Namespaces) > 0 {
				subject = "namespace team"
			}
			if got, want := log.all()[len(lines):], "INFO "+subject+" is being watched again"; !slices.Equal(got, []string{want}) {
				t.Errorf("then got %q, want %q", got, want)
			}
		})
	}
}

func TestChangedIsToldOnceTheIndexHasTheChange(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		api := startAPI(t)
		api.hold("services", headless("db"))
		serviceEvents, handler := relay()
		api.handle("services", handler, watched)
		sliceEvents, handler := relay()
		api.handle("endpointslices", handler, watched)

		type state struct {
			exists bool
			slices int
		}
		var (
			mu   sync.Mutex
			c    *index.Index
			seen = map[string]state{}
		)
		mu.Lock()
		watcher, _ := run(t, api.config, onHost, Options{SkipNamespaces: true, Changed: func(service kubename.Ref) {
			mu.Lock()
			defer mu.Unlock()
			seen[service.Name] = state{c.Service(service) != nil, len(c.Slices(service))}
		}})
		c = watcher.Index()
		mu.Unlock()
		want := func(what, name string, want state) {
			t.Helper()
			waitUntil(t, "it is told of "+what, func() bool {
				mu.Lock()
				defer mu.Unlock()
				return seen[name] == want
			})
		}
		expired := apiwatch.Event{Type: apiwatch.Error, Object: status(http.StatusGone)}
		moved := slice("db-1", "10.0.0.1")
		moved.Labels[discoveryv1.LabelServiceName] = "web"

		want("a listed Service", "db", state{true, 0})
		serviceEvents <- apiwatch.Event{Type: apiwatch.Added, Object: headless("web")}
		want("a new Service", "web", state{true, 0})
		sliceEvents <- apiwatch.Event{Type: apiwatch.Added, Object: slice("db-1", "10.0.0.1")}
		want("a new slice", "db", state{true, 1})
		sliceEvents <- apiwatch.Event{Type: apiwatch.Modified, Object: moved}
		want("the Service that a slice left", "db", state{true, 0})
		want("the Service that it joined", "web", state{true, 1})
		sliceEvents <- expired
		want("a swept slice", "web", state{true, 0})
		serviceEvents <- apiwatch.Event{Type: apiwatch.Deleted, Object: headless("db")}
		want("a deleted Service", "db", state{})
		serviceEvents <- expired
		want("a swept Service", "web", state{})

		<-watcher.Synced()
		if len(api.requests(streamed, "namespaces")) > 0 {
			t.Error("it asked for Namespaces")
		}
	})
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { bubble.Test(t, test) })
}

func TestASilentStreamLeavesTimeToStart(t *testing.T) {
	const startupTimeout = 5 * time.Second
	for name, silent := range map[string]http.HandlerFunc{
		"no reply": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"no events": func(w http.ResponseWriter, r *http.Request) {
			send(w, apiwatch.Added)
			<-r.Context().Done()
		},
	} {
		runInBubble(t, name, func(t *testing.T) {
			api := startAPI(t)
			for _, resource := range []string{"services", "endpointslices", "namespaces"} {
				api.handle(resource, silent, streamed)
			}
			began := time.Now()
			watcher, _ := api.runWatcher(t, inside)
			<-watcher.Synced()
			if took := time.Since(began); took > startupTimeout/2 {
				t.Errorf("it synced after %s, which leaves a large cluster too little of %s", took, startupTimeout)
			}
		})
	}
}

// heldStore counts the lists that are being written, and holds each at its first object.
type heldStore struct {
	kube.Store[*corev1.Service]
	writing *atomic.Int32
	release <-chan struct{}
}

func (s heldStore) BeginList() (func(*corev1.Service), func(string)) {
	add, finish := s.Store.BeginList()
	return func(service *corev1.Service) {
		s.writing.Add(1)
		defer s.writing.Add(-1)
		<-s.release
		add(service)
	}, finish
}

func TestARestartWaitsForTheListThatIsRunning(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		api := startAPI(t)
		api.hold("services", headless("web"))
		watcher, _ := api.newWatcher(t, inside)
		var writing atomic.Int32
		release := make(chan struct{})
		services(watcher).Store = heldStore{services(watcher).Store, &writing, release}
		go watcher.Run(t.Context())

		synctest.Wait()
		watcher.restart() // as when the certificate names another vCluster
		time.Sleep(time.Minute)
		if got := writing.Load(); got != 1 {
			t.Errorf("%d lists write to the index", got)
		}
		close(release)
		waitUntil(t, "it has listed again", func() bool { return len(api.requests(streamed, "services")) == 2 && watcher.Current() })
	})
}

func TestTheDelayOfAChangeToEndpointsIsReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		changedAt := func(name string, at time.Time) *discoveryv1.EndpointSlice {
			s := slice(name, "10.0.0.1")
			s.Annotations = map[string]string{corev1.EndpointsLastChangeTriggerTime: at.Format(time.RFC3339Nano)}
			return s
		}
		var delays []time.Duration
		record := func(_ *index.Service, delay time.Duration) { delays = append(delays, delay) }
		watcher, err := New(startAPI(t).config, inside, Options{Log: &logLines{}, EndpointsChanged: record})
		if err != nil {
			t.Fatal(err)
		}
		inside.Put(watcher.index, headless("db"))
		store := &sliceStore{Watcher: watcher}
		relist := func(all ...*discoveryv1.EndpointSlice) {
			add, finish := store.BeginList()
			for _, s := range all {
				add(s)
			}
			finish(listVersion)
		}

		old := changedAt("old", time.Now().Add(-time.Hour))
		relist(old)
		store.Put(changedAt("watched", time.Now().Add(-time.Second)))
		store.Put(changedAt("ahead-of-our-clock", time.Now().Add(time.Second)))
		store.Put(slice("written-by-hand", "10.0.0.2"))
		time.Sleep(time.Minute)
		relist(old, changedAt("missed", time.Now().Add(-40*time.Second)))
		if want := []time.Duration{time.Second, 0, 40 * time.Second}; !slices.Equal(delays, want) {
			t.Errorf("got %v, want %v", delays, want)
		}
	})
}
