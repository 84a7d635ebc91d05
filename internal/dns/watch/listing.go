package watch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// listing is one attempt to list a source. A list does not come in the order of writes: an alias
// can come before its new target, and the slice that an endpoint left before the one it joined.
// So what adds goes into the index at once, and what could take an answer away waits for the end.
type listing struct {
	source  *source
	relist  index.Relist
	aliases []*index.Service
	shrunk  []*index.Slice
}

func (s *source) beginListing() *listing {
	return &listing{source: s, relist: s.index.BeginRelist(s.namespace)}
}

func (l *listing) add(object runtime.Object) {
	c, scope := l.source.index, l.source.scope
	switch o := object.(type) {
	case *corev1.Service:
		if service := scope.service(o); retargets(c, service) {
			l.aliases = append(l.aliases, service)
		} else {
			c.PutService(service)
		}
	case *discoveryv1.EndpointSlice:
		switch slice := scope.slice(o); {
		case slice == nil: // left to the sweep
		case losesEndpoints(c, slice):
			l.shrunk = append(l.shrunk, slice)
		default:
			c.PutSlice(slice)
		}
	default:
		scope.Put(c, object)
	}
}

// finish is only for a list that is whole.
func (l *listing) finish() {
	for _, alias := range l.aliases {
		l.source.index.PutService(alias)
	}
	for _, slice := range l.shrunk {
		l.source.index.PutSlice(slice)
	}
	l.source.sweep(l.relist)
}

func retargets(c *index.Index, next *index.Service) bool {
	old := c.Service(next.Ref)
	return old != nil && next.IsAlias() && (old.Target != next.Target || old.Absolute != next.Absolute)
}

func losesEndpoints(c *index.Index, next *index.Slice) bool {
	known := c.Slices(next.Service)
	at := slices.IndexFunc(known, func(s *index.Slice) bool { return s.Name == next.Name })
	if at < 0 {
		return false
	}
	kept := make(map[index.Endpoint]bool, next.Len())
	for i := range next.Len() {
		kept[next.At(i)] = true
	}
	for i := range known[at].Len() {
		if !kept[known[at].At(i)] {
			return true
		}
	}
	return false
}
