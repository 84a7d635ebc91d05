package watch

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

func manyServices(count int) (objects []runtime.Object) {
	for i := range count {
		objects = append(objects, headless(fmt.Sprint("s-", i)))
	}
	return objects
}

// firstPage is the size of a list's first page.
const firstPage = 100

func services(w *Watcher) *kube.Watch[*corev1.Service] {
	return w.groups[0].watches[0].(*kube.Watch[*corev1.Service])
}

func TestAListIsStreamedOrElsePaged(t *testing.T) {
	// partly sends a Service that is gone by the time of the pages, then an event, and stays open.
	partly := func(kind apiwatch.EventType, objects ...runtime.Object) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			send(w, apiwatch.Added, headless("gone"))
			send(w, kind, objects...)
			<-r.Context().Done()
		}
	}
	for name, test := range map[string]struct {
		stream http.HandlerFunc
		pages  int
	}{
		"streaming works":           {nil, 0},
		"streaming is off":          {refuse(http.StatusUnprocessableEntity), 2},
		"it breaks off":             {func(w http.ResponseWriter, _ *http.Request) { send(w, apiwatch.Added, headless("gone")) }, 2},
		"it ends in an error":       {partly(apiwatch.Error, status(http.StatusInternalServerError)), 2},
		"it goes on to changes":     {partly(apiwatch.Modified, headless("gone")), 2},
		"its bookmark marks no end": {partly(apiwatch.Bookmark, headless("")), 2},
		"it falls silent":           {partly(apiwatch.Added), 2},
	} {
		runInBubble(t, name, func(t *testing.T) {
			const count = firstPage + 1
			api := startAPI(t)
			api.hold("services", manyServices(count)...)
			api.handle("services", test.stream, streamed)
			watcher, _ := api.newWatcher(t, inside)
			inside.Put(watcher.index, headless("gone"))

			go services(watcher).Run(t.Context())
			waitUntil(t, "it has listed", services(watcher).Synced)
			synctest.Wait()
			if watches := api.requests(watched, "services"); test.pages > 0 && watches[0].FormValue("resourceVersion") != listVersion {
				t.Errorf("it watches with %s, want version %s", watches[0].URL, listVersion)
			}
			if got, gone := watcher.index.Size().Services, watcher.index.Service(ref("gone")); got != count || gone != nil {
				t.Errorf("got %d Services, want %d; the deleted one is %v", got, count, gone)
			}
			if got := len(api.requests(paged, "services")); got != test.pages {
				t.Errorf("it asked for %d pages, want %d", got, test.pages)
			}
		})
	}
}

func TestPagesAreFittedToTheSizeOfTheirObjects(t *testing.T) {
	large := manyServices(40)
	for _, service := range large {
		service.(*corev1.Service).Annotations = map[string]string{"note": strings.Repeat("x", 250_000)}
		service.(*corev1.Service).Name += "-large"
	}
	objects := slices.Concat(manyServices(6000), large)
	api := startAPI(t)
	api.hold("services", objects...)
	api.handle("services", refuse(http.StatusUnprocessableEntity), streamed)
	watcher, _ := api.newWatcher(t, inside)
	go services(watcher).Run(t.Context())
	waitUntil(t, "it has listed", services(watcher).Synced)
	var limits []int
	for _, r := range api.requests(paged, "services") {
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		limits = append(limits, limit)
	}
	if got := watcher.index.Size().Services; got != len(objects) || slices.Max(limits) < 1000 || limits[len(limits)-1] > 8 || len(limits) > 60 {
		t.Errorf("it read %d Services of %d, in pages of %v", got, len(objects), limits)
	}
}

func TestAListThatFailsTakesNothingAway(t *testing.T) {
	api := startAPI(t)
	objects := append([]runtime.Object{alias("link", "new")}, manyServices(firstPage)...)
	api.handle("services", func(w http.ResponseWriter, _ *http.Request) { send(w, apiwatch.Added, objects...) }, streamed)
	api.handle("services", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("continue") != "" {
			refuse(http.StatusGone)(w, r)
			return
		}
		writePage(w, r, "services", objects)
	}, paged)
	watcher, log := api.newWatcher(t, inside)
	c := watcher.index
	inside.Put(c, alias("link", "old"))
	inside.Put(c, headless("old"))

	go services(watcher).Run(t.Context())
	waitUntil(t, "the list has failed", func() bool { return len(log.all()) > 0 })
	if services(watcher).Synced() {
		t.Error("half a list passed for a whole one")
	}
	if link, old := c.Service(ref("link")), c.Service(ref("old")); link.Target != "old." || old == nil {
		t.Errorf("the alias leads to %s, and its old target is %v", link.Target, old)
	}
}

func TestAnAliasNeverDanglesDuringAList(t *testing.T) {
	watcher, _ := startAPI(t).newWatcher(t, inside)
	c := watcher.index
	inside.Put(c, alias("link", "old"))
	inside.Put(c, headless("old"))
	inside.Put(c, headless("turned"))

	add, finish := services(watcher).Store.BeginList()
	add(alias("link", "z"))
	add(alias("turned", "z"))
	if c.Service(ref("link")).Target != "old." || c.Service(ref("turned")).IsAlias() {
		t.Error("an alias leads to z before z is known")
	}
	add(headless("z"))
	if c.Service(ref("z")) == nil {
		t.Error("a new Service is held back")
	}
	finish(listVersion)
	if c.Service(ref("link")).Target != "z." || c.Service(ref("turned")).Target != "z." || c.Service(ref("old")) != nil {
		t.Error("the index does not agree with the list")
	}
}

func TestAnEndpointThatMovedIsNeverMissingDuringAList(t *testing.T) {
	watcher, _ := startAPI(t).newWatcher(t, inside)
	c := watcher.index
	inside.Put(c, slice("emptied", "10.0.0.1"))
	inside.Put(c, slice("shrunk", "10.0.0.2", "10.0.0.3"))

	add, finish := (&sliceStore{Watcher: watcher}).BeginList()
	for _, next := range []*discoveryv1.EndpointSlice{slice("emptied"), slice("shrunk", "10.0.0.3"), slice("z", "10.0.0.1", "10.0.0.2")} {
		add(next)
		for _, addr := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"} {
			if !slices.Contains(endpoints(c), index.Endpoint{Addr: ip(addr)}) {
				t.Errorf("%s is missing", addr)
			}
		}
	}
	finish(listVersion)
	if got := c.Size(); got.Slices != 2 || got.Endpoints != 3 {
		t.Errorf("got %+v, want 2 slices with 3 endpoints", got)
	}
}
