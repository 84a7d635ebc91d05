package endpointsync_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// history replays, by a watch, every state that some objects have had since it was made.
type history struct {
	source *cache.ListWatch
	since  string
	state  map[string]runtime.Object
}

func newHistory(t *testing.T, getter cache.Getter, resource, namespace string, selector metav1.ListOptions) *history {
	t.Helper()
	h := &history{source: cache.NewFilteredListWatchFromClient(getter, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = selector.LabelSelector, selector.FieldSelector
	})}
	h.state, h.since = h.list(t)
	return h
}

func (h *history) list(t *testing.T) (map[string]runtime.Object, string) {
	t.Helper()
	list, err := h.source.ListWithContext(t.Context(), metav1.ListOptions{})
	lab.Check(t, err)
	state := map[string]runtime.Object{}
	lab.Check(t, meta.EachListItem(list, func(object runtime.Object) error {
		state[object.(metav1.Object).GetName()] = object
		return nil
	}))
	return state, list.(metav1.ListInterface).GetResourceVersion()
}

// always reports whether each state up to now had an object that is good.
func (h *history) always(t *testing.T, good func(runtime.Object) bool) bool {
	t.Helper()
	return h.replay(t, func(state []runtime.Object) bool { return slices.ContainsFunc(state, good) })
}

// ever reports whether any state up to now had an object that is bad.
func (h *history) ever(t *testing.T, bad func(runtime.Object) bool) bool {
	t.Helper()
	return !h.replay(t, func(state []runtime.Object) bool { return !slices.ContainsFunc(state, bad) })
}

// replay reports whether something holds of each state up to now.
func (h *history) replay(t *testing.T, holds func([]runtime.Object) bool) bool {
	t.Helper()
	last, _ := h.list(t)
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	events, err := h.source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: h.since})
	lab.Check(t, err)
	defer events.Stop()
	sameVersion := func(a, b runtime.Object) bool {
		return a.(metav1.Object).GetResourceVersion() == b.(metav1.Object).GetResourceVersion()
	}
	for holds(slices.Collect(maps.Values(h.state))) {
		if maps.EqualFunc(h.state, last, sameVersion) {
			return true
		}
		event := <-events.ResultChan()
		object, ok := event.Object.(metav1.Object)
		if !ok {
			t.Fatalf("the watch ended early: %v", event)
		}
		h.state[object.GetName()] = event.Object
		if event.Type == watch.Deleted {
			delete(h.state, object.GetName())
		}
	}
	return false
}

// watchForGaps returns a function that says where a name has since been empty: in its Service,
// which then was absent or an alias, in its slices, or in its Endpoints.
func (f *fixture) watchForGaps(t *testing.T, name string) func() []string {
	t.Helper()
	return watchForGaps(t, f.inside.Cluster, f.namespace, name)
}

func watchForGaps(t *testing.T, c *lab.Cluster, namespace, name string) func() []string {
	t.Helper()
	core, byName := c.Client.CoreV1().RESTClient(), metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	histories := map[string]*history{
		"Service":   newHistory(t, core, "services", namespace, byName),
		"Endpoints": newHistory(t, core, "endpoints", namespace, byName),
		"slices": newHistory(t, c.Client.DiscoveryV1().RESTClient(), "endpointslices", namespace,
			metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name}),
	}
	return func() (gaps []string) {
		for _, kind := range slices.Sorted(maps.Keys(histories)) {
			if !histories[kind].always(t, leadsSomewhere) {
				gaps = append(gaps, kind)
			}
		}
		return gaps
	}
}

func leadsSomewhere(object runtime.Object) bool {
	switch object := object.(type) {
	case *corev1.Service:
		return object.Spec.Type != corev1.ServiceTypeExternalName
	case *corev1.Endpoints:
		return slices.ContainsFunc(object.Subsets, func(subset corev1.EndpointSubset) bool { return len(subset.Addresses) > 0 })
	case *discoveryv1.EndpointSlice:
		return slices.ContainsFunc(object.Endpoints, func(e discoveryv1.Endpoint) bool {
			return e.Conditions.Ready == nil ||
				*e.Conditions.Ready
		})
	}
	panic(fmt.Sprintf("no history is kept of a %T", object))
}

// expectGaps runs a change, and fails unless the name was empty in just the given places meanwhile.
func (f *fixture) expectGaps(t *testing.T, name string, want []string, change func()) {
	t.Helper()
	gaps := f.watchForGaps(t, name)
	change()
	if got := gaps(); !slices.Equal(got, want) {
		t.Errorf("%s was empty for a moment in %v, want %v", name, got, want)
	}
}

func (f *fixture) neverEmpty(t *testing.T, name string, change func()) {
	t.Helper()
	f.expectGaps(t, name, nil, change)
}
