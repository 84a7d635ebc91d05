package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// The ways to read a resource.
const (
	streamed = "stream"
	paged    = "page"
	watched  = "watch"
)

const listVersion = "42"

type request struct{ way, resource string }

// fakeAPI misbehaves in ways that a real API server cannot be made to. test/faults has the real one.
type fakeAPI struct {
	config *rest.Config

	mu       sync.Mutex
	objects  map[string][]runtime.Object // by resource
	handlers map[request]http.HandlerFunc
	asked    map[request][]*http.Request
}

// startAPI serves over pipes, so that a test can run under synctest.
func startAPI(t *testing.T) *fakeAPI {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	transport := &http.Transport{DialContext: listener.dial, DisableKeepAlives: true}
	api := &fakeAPI{
		config:   &rest.Config{Host: "http://api.invalid", Transport: transport},
		objects:  map[string][]runtime.Object{},
		handlers: map[request]http.HandlerFunc{},
		asked:    map[request][]*http.Request{},
	}
	server := &http.Server{Handler: api}
	go func() { _ = server.Serve(listener) }() // it ends with ErrServerClosed
	t.Cleanup(func() { _ = server.Close() })
	return api
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

func (api *fakeAPI) hold(resource string, objects ...runtime.Object) {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.objects[resource] = objects
}

// handle takes over these ways to read a resource. A nil handler gives them back.
func (api *fakeAPI) handle(resource string, handler http.HandlerFunc, ways ...string) {
	api.mu.Lock()
	defer api.mu.Unlock()
	for _, way := range ways {
		api.handlers[request{way, resource}] = handler
	}
}

func (api *fakeAPI) requests(way, resource string) []*http.Request {
	api.mu.Lock()
	defer api.mu.Unlock()
	return slices.Clone(api.asked[request{way, resource}])
}

func (api *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := request{paged, path.Base(r.URL.Path)}
	if r.FormValue("sendInitialEvents") == "true" {
		key.way = streamed
	} else if r.FormValue("watch") == "true" {
		key.way = watched
	}
	api.mu.Lock()
	api.asked[key] = append(api.asked[key], r)
	handler, objects := api.handlers[key], api.objects[key.resource]
	watch := api.handlers[request{watched, key.resource}] // A streamed list goes on as a watch.
	api.mu.Unlock()

	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch {
	case handler != nil:
		handler(w, r)
	case key.way == streamed:
		send(w, apiwatch.Added, objects...)
		send(w, apiwatch.Bookmark, endMark())
		if watch != nil {
			watch(w, r)
		} else {
			<-r.Context().Done()
		}
	case key.way == watched:
		send(w, apiwatch.Added)
		<-r.Context().Done()
	default:
		writePage(w, r, key.resource, objects)
	}
}

func endMark() runtime.Object {
	return &corev1.Service{TypeMeta: serviceType, ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: listVersion, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}
}

// write drops its error, which says only that the client has hung up.
func write[T any](w http.ResponseWriter, body T) { _ = json.NewEncoder(w).Encode(body) }

func send(w http.ResponseWriter, kind apiwatch.EventType, objects ...runtime.Object) {
	for _, object := range objects {
		write(w, metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: object}})
	}
	w.(http.Flusher).Flush()
}

func writePage(w http.ResponseWriter, r *http.Request, resource string, objects []runtime.Object) {
	list := metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: listVersion}, TypeMeta: map[string]metav1.TypeMeta{
		"services":       {APIVersion: "v1", Kind: "ServiceList"},
		"endpointslices": {APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSliceList"},
		"namespaces":     {APIVersion: "v1", Kind: "NamespaceList"},
	}[resource]}
	from, _ := strconv.Atoi(r.FormValue("continue"))
	objects = objects[from:]
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 && len(objects) > limit {
		list.RemainingItemCount = new(int64(len(objects) - limit))
		objects, list.Continue = objects[:limit], strconv.Itoa(from+limit)
	}
	for _, object := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	write(w, list)
}

func status(code int32) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Message: "no\n[INFO] a forged line",
	}
}

func refuse(code int32) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(code))
		write(w, status(code))
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Infof(format string, args ...any)  { l.add("INFO " + fmt.Sprintf(format, args...)) }
func (l *logLines) Errorf(format string, args ...any) { l.add("ERROR " + fmt.Sprintf(format, args...)) }

func (l *logLines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
}

func (l *logLines) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

func (api *fakeAPI) newWatcher(t *testing.T, scope Scope) (*Watcher, *logLines) {
	t.Helper()
	log := &logLines{}
	watcher, err := New(api.config, scope, Options{Log: log})
	if err != nil {
		t.Fatal(err)
	}
	return watcher, log
}

func (api *fakeAPI) runWatcher(t *testing.T, scope Scope) (*Watcher, *logLines) {
	t.Helper()
	return run(t, api.config, scope, Options{})
}

func run(t *testing.T, config *rest.Config, scope Scope, options Options) (*Watcher, *logLines) {
	t.Helper()
	log := &logLines{}
	options.Log = log
	watcher, err := New(config, scope, options)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { watcher.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return watcher, log
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return condition(), nil
	}) != nil {
		t.Fatalf("timed out waiting until %s", what)
	}
}
