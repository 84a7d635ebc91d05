package watch

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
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
	api := startAPI(t)
	api.hold("services", headless("db"))
	api.hold("namespaces", &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: "team"}})
	events, handler := relay()
	api.handle("endpointslices", handler, streamed)
	watcher, log := api.runWatcher(t, inside)

	events <- apiwatch.Event{Type: apiwatch.Added, Object: slice("db-1", "10.0.0.1")}
	waitUntil(t, "each object is in the index, with the list still open", func() bool {
		return watcher.Index().Size() == index.Size{Services: 1, Slices: 1, Endpoints: 1, Namespaces: 1} && watcher.groups[0].watches[0].Synced() && watcher.groups[0].watches[2].Synced()
	})
	if watcher.Index().Synced() || watcher.Current() {
		t.Error("it has synced without all the slices")
	}
	events <- apiwatch.Event{Type: apiwatch.Bookmark, Object: endMark()}
	<-watcher.Synced()
	if !watcher.Current() || watcher.LastContact() == 0 || len(log.all()) > 0 {
		t.Errorf("current %t, last contact %d, log %q", watcher.Current(), watcher.LastContact(), log.all())
	}
}

func TestAWatchGoesOnFromTheListUntilItsVersionExpires(t *testing.T) {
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
	if got := api.requests(watched, "services")[0].URL.Query().Get("resourceVersion"); got != listVersion {
		t.Errorf("the watch began at version %q, want %s", got, listVersion)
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
		{team, []string{"endpointslices"}, lists, forbidden, "missing permission to list endpointslices.discovery.k8s.io in namespace team"},
		{inside, both, lists, refuse(http.StatusUnauthorized), "refuses the credentials"},
		{inside, both, lists, refuse(http.StatusInternalServerError), "fails requests"},
		{inside, both, []string{watched}, hangUp, "is unreachable"},
	} {
		t.Run(test.want, func(t *testing.T) {
			t.Parallel()
			api := startAPI(t)
			for _, resource := range test.resources {
				api.handle(resource, test.handler, test.ways...)
			}
			watcher, log := api.runWatcher(t, test.scope)
			for _, resource := range test.resources {
				waitUntil(t, "it has retried", func() bool { return len(api.requests(streamed, resource)) >= 3 })
			}
			lines := log.all()
			if len(lines) != 1 || !strings.HasPrefix(lines[0], "ERROR ") || !strings.Contains(lines[0], test.want) || strings.Contains(lines[0], "\n") {
				t.Errorf("got %q, want one error on one line, with %q", lines, test.want)
			}
			if watcher.Current() {
				t.Error("the watcher says that it is current")
			}

			for _, resource := range test.resources {
				api.handle(resource, nil, test.ways...)
			}
			waitUntil(t, "the watcher is current", watcher.Current)
			subject := "API server " + api.url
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
	watcher, _ := run(t, &rest.Config{Host: api.url}, onHost, Options{SkipNamespaces: true, Changed: func(service kubename.Ref) {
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
}
