package watch

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// minPageSize is the size of a list's first page.
const minPageSize = 200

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
		"streaming is off":          {refuse(http.StatusUnprocessableEntity), 3},
		"it breaks off":             {func(w http.ResponseWriter, _ *http.Request) { send(w, apiwatch.Added, headless("gone")) }, 3},
		"it ends in an error":       {partly(apiwatch.Error, status(http.StatusInternalServerError)), 3},
		"it goes on to changes":     {partly(apiwatch.Modified, headless("gone")), 3},
		"its bookmark marks no end": {partly(apiwatch.Bookmark, headless("")), 3},
		"it falls silent":           {partly(apiwatch.Added), 3},
	} {
		runInBubble(t, name, func(t *testing.T) {
			const count = 2*minPageSize + 1
			api := startAPI(t)
			api.hold("services", manyServices(count)...)
			api.handle("services", test.stream, streamed)
			watcher, _ := api.newWatcher(t, inside)
			inside.Put(watcher.index, headless("gone"))

			go services(watcher).Run(t.Context())
			waitUntil(t, "it watches", func() bool { return len(api.requests(watched, "services")) > 0 })
			if version := api.requests(watched, "services")[0].FormValue("resourceVersion"); version != listVersion {
				t.Errorf("got version %q, want %s", version, listVersion)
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

func TestALongListGetsLargerPages(t *testing.T) {
	for remaining, want := range map[int64]string{9_000: "200", 50_000: "1000", 1_000_000: "2000"} {
		api := startAPI(t)
		api.handle("services", refuse(http.StatusUnprocessableEntity), streamed)
		api.handle("services", func(w http.ResponseWriter, r *http.Request) {
			list := metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: listVersion}}
			if r.FormValue("continue") == "" {
				list.Continue, list.RemainingItemCount = "more", &remaining
			}
			write(w, list)
		}, paged)
		watcher, _ := api.newWatcher(t, inside)
		go services(watcher).Run(t.Context())
		waitUntil(t, "it has listed", services(watcher).Synced)
		var limits []string
		for _, r := range api.requests(paged, "services") {
			limits = append(limits, r.FormValue("limit"))
		}
		if !slices.Equal(limits, []string{"200", want}) {
			t.Errorf("with %d to go it asked for pages of %v, want 200 and %s", remaining, limits, want)
		}
	}
}

func TestAListThatFailsTakesNothingAway(t *testing.T) {
	api := startAPI(t)
	objects := append([]runtime.Object{alias("link", "new")}, manyServices(minPageSize)...)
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

	listing := services(watcher).Store.BeginList()
	listing.Add(alias("link", "z"))
	listing.Add(alias("turned", "z"))
	if c.Service(ref("link")).Target != "old." || c.Service(ref("turned")).IsAlias() {
		t.Error("an alias leads to z before z is known")
	}
	listing.Add(headless("z"))
	if c.Service(ref("z")) == nil {
		t.Error("a new Service is held back")
	}
	listing.Finish(listVersion)
	if c.Service(ref("link")).Target != "z." || c.Service(ref("turned")).Target != "z." || c.Service(ref("old")) != nil {
		t.Error("the index does not agree with the list")
	}
}

func TestAnEndpointThatMovedIsNeverMissingDuringAList(t *testing.T) {
	watcher, _ := startAPI(t).newWatcher(t, inside)
	c := watcher.index
	inside.Put(c, slice("emptied", "10.0.0.1"))
	inside.Put(c, slice("shrunk", "10.0.0.2", "10.0.0.3"))

	listing := (&sliceStore{Watcher: watcher}).BeginList()
	for _, next := range []*discoveryv1.EndpointSlice{slice("emptied"), slice("shrunk", "10.0.0.3"), slice("z", "10.0.0.1", "10.0.0.2")} {
		listing.Add(next)
		for _, addr := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"} {
			if !slices.Contains(endpoints(c), index.Endpoint{Addr: ip(addr)}) {
				t.Errorf("%s is missing", addr)
			}
		}
	}
	listing.Finish(listVersion)
	if got := c.Size(); got.Slices != 2 || got.Endpoints != 3 {
		t.Errorf("got %+v, want 2 slices with 3 endpoints", got)
	}
}
