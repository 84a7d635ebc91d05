package endpointsync

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// server is an API server in memory, which works inside a synctest bubble. It checks versions and
// serves watches, but an apply replaces the whole object, and it runs no controllers.
// test/endpointsync holds the same code to real API servers.
type server struct {
	began time.Time

	mu      sync.Mutex
	objects map[location]*unstructured.Unstructured
	history []change
	changed chan struct{} // closed and replaced at each change
	// writes lists the requests to write, but for Leases.
	writes []request
	// fault, if set, may answer a request in the server's place. It may block.
	fault func(request) error
	// lag delays each event of a watch.
	lag time.Duration
}

type location struct{ resource, namespace, name string }

type change struct {
	location
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`
}

type request struct {
	location
	// verb is get, list, watch, create, update, apply, patch or delete.
	verb string
	body []byte
	at   time.Duration
	// done is closed when the client gives up.
	done <-chan struct{}
}

var kinds = map[string]string{
	"services": "v1 Service", "endpoints": "v1 Endpoints", "events": "v1 Event", "namespaces": "v1 Namespace",
	"endpointslices": "discovery.k8s.io/v1 EndpointSlice", "leases": "coordination.k8s.io/v1 Lease",
}

func newServer() *server {
	return &server{
		began: time.Now(), objects: map[location]*unstructured.Unstructured{}, changed: make(chan struct{}),
		history: make([]change, 1), // The version 0 is not a valid one.
	}
}

// edit changes the server's settings.
func (s *server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) setFault(fault func(request) error) { s.edit(func() { s.fault = fault }) }

// takeWrites returns the writes since the last call.
func (s *server) takeWrites() (taken []request) {
	s.edit(func() { taken, s.writes = s.writes, nil })
	return taken
}

// put stores objects as a user would. Each is its resource, a space, and YAML.
func (s *server) put(manifests ...string) {
	for _, manifest := range manifests {
		resource, text, _ := strings.Cut(manifest, " ")
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
			panic(err)
		}
		s.edit(func() { s.store(location{resource, object.GetNamespace(), object.GetName()}, object) })
	}
}

func (s *server) remove(resource, namespace, name string) {
	s.edit(func() { s.delete(location{resource, namespace, name}) })
}

func (s *server) label(resource, namespace, name, key, value string) {
	s.edit(func() {
		at := location{resource, namespace, name}
		object := s.objects[at].DeepCopy()
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{key: value}))
		s.store(at, object)
	})
}

func blank(resource string) *unstructured.Unstructured {
	apiVersion, kind, _ := strings.Cut(kinds[resource], " ")
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

func (s *server) store(at location, object *unstructured.Unstructured) {
	maps.Copy(object.Object, blank(at.resource).Object)
	event := watch.Added
	object.SetUID(types.UID(fmt.Sprint("uid-", len(s.history))))
	if old := s.objects[at]; old != nil {
		event = watch.Modified
		object.SetUID(old.GetUID())
	}
	spec, _ := object.Object["spec"].(map[string]any)
	if at.resource == "services" && spec["type"] != "ExternalName" && spec["clusterIP"] == nil {
		spec["clusterIP"], spec["clusterIPs"] = "10.96.9.9", []any{"10.96.9.9"}
	}
	if at.resource == "services" && spec["sessionAffinity"] == nil {
		spec["sessionAffinity"] = "None"
	}
	s.objects[at] = object
	s.record(change{at, event, object})
}

func (s *server) delete(at location) {
	s.record(change{at, watch.Deleted, s.objects[at].DeepCopy()})
	delete(s.objects, at)
}

// record gives the nth change the resource version n.
func (s *server) record(c change) {
	s.history = append(s.history, c)
	c.Object.SetResourceVersion(strconv.Itoa(len(s.history)))
	close(s.changed)
	s.changed = make(chan struct{})
}

var resourcePath = regexp.MustCompile(`/v1(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?$`)

// RoundTrip makes the server a client's transport.
func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	req := request{verb: verbOf(r), at: time.Since(s.began), done: r.Context().Done()}
	if parts := resourcePath.FindStringSubmatch(r.URL.Path); parts != nil {
		req.location = location{resource: parts[2], namespace: parts[1], name: parts[3]}
	}
	if req.verb == "get" && req.name == "" && req.resource != "" {
		req.verb = "list"
	}
	if r.Body != nil {
		req.body, _ = io.ReadAll(r.Body)
	}
	var fault func(request) error
	s.edit(func() {
		fault = s.fault
		if r.Method != http.MethodGet && req.resource != "leases" {
			s.writes = append(s.writes, req)
		}
	})

	var reply any
	var err error
	if fault != nil {
		err = fault(req)
	}
	if err == nil && req.verb != "watch" {
		s.edit(func() { reply, err = s.serve(req, r.URL.Query().Get("fieldSelector")) })
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
	if status, ok := err.(apierrors.APIStatus); ok {
		failure := status.Status()
		failure.APIVersion, failure.Kind = "v1", "Status"
		reply, response.StatusCode = failure, int(failure.Code)
	} else if err != nil {
		return nil, err
	}
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.GotFirstResponseByte != nil {
		trace.GotFirstResponseByte()
	}
	if reply == nil {
		response.Body = s.watch(req, r.URL.Query().Get("resourceVersion"))
		return response, nil
	}
	body, err := json.Marshal(reply)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

func verbOf(r *http.Request) string {
	switch {
	case r.URL.Query().Get("watch") == "true":
		return "watch"
	case r.Header.Get("Content-Type") == string(types.MergePatchType):
		return "patch"
	}
	return map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "apply", "DELETE": "delete"}[r.Method]
}

func (r request) covers(at location) bool {
	return at.resource == r.resource && (r.namespace == "" || at.namespace == r.namespace)
}

func (s *server) serve(r request, fieldSelector string) (any, error) {
	resource, old := schema.GroupResource{Resource: r.resource}, s.objects[r.location]
	switch {
	case r.resource == "":
		return map[string]string{"gitVersion": "v1"}, nil
	case r.verb == "list":
		selector, err := fields.ParseSelector(fieldSelector)
		var items []*unstructured.Unstructured
		for at, object := range s.objects {
			if err == nil && r.covers(at) && selector.Matches(fields.Set{"metadata.name": at.name}) {
				items = append(items, object)
			}
		}
		list := blank(r.resource)
		list.SetKind(list.GetKind() + "List")
		list.Object["items"] = items
		return list, err
	case old == nil && r.verb != "create" && r.verb != "apply":
		return nil, apierrors.NewNotFound(resource, r.name)
	case r.verb == "get":
		return old, nil
	case r.verb == "delete":
		s.delete(r.location)
		return metav1.Status{Status: metav1.StatusSuccess}, nil
	}

	object, err := decodeWrite(r, old)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	r.name = object.GetName()
	old = s.objects[r.location]
	if old != nil && r.verb == "create" {
		return nil, apierrors.NewAlreadyExists(resource, r.name)
	}
	if version := object.GetResourceVersion(); version != "" && (old == nil || version != old.GetResourceVersion()) {
		return nil, apierrors.NewConflict(resource, r.name, io.EOF)
	}
	s.store(r.location, object)
	return object, nil
}

// decodeWrite returns the object that a request would store in the place of old.
func decodeWrite(r request, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	switch r.verb {
	case "apply":
		err := object.UnmarshalJSON(r.body)
		object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "vclusterdns", Operation: metav1.ManagedFieldsOperationApply}})
		return object, err
	case "patch":
		before, _ := old.MarshalJSON()
		patched, err := jsonpatch.MergePatch(before, r.body)
		if err == nil {
			err = object.UnmarshalJSON(patched)
		}
		return object, err
	}
	typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, nil)
	if err == nil {
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	return object, err
}

// watch streams the changes after a version. Without one, it first streams what exists.
func (s *server) watch(r request, version string) io.ReadCloser {
	var initial []change
	next, err := strconv.Atoi(version)
	if err != nil {
		s.edit(func() {
			next = len(s.history)
			for at, object := range s.objects {
				initial = append(initial, change{at, watch.Added, object})
			}
		})
		end := blank(r.resource)
		end.SetResourceVersion(strconv.Itoa(next))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		initial = append(initial, change{r.location, watch.Bookmark, end})
	}

	reader, writer := io.Pipe()
	send := func(changes []change) {
		for _, c := range changes {
			if r.covers(c.location) {
				_ = json.NewEncoder(writer).Encode(c) // It fails only once the client has gone.
			}
		}
	}
	go func() {
		defer writer.Close()
		send(initial)
		for {
			var due []change
			var changed chan struct{}
			var lag time.Duration
			s.edit(func() { due, next, changed, lag = slices.Clone(s.history[next:]), len(s.history), s.changed, s.lag })
			if len(due) > 0 {
				time.Sleep(lag)
				send(due)
			}
			select {
			case <-changed:
			case <-r.done:
				return
			}
		}
	}()
	return reader
}
