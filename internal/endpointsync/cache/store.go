package cache

import (
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// store is the side of an informer that its watch writes to. The indexer fails only for an object
// without metadata.
type store[T kube.Object] struct{ *Informer[T] }

func (s store[T]) Put(object T)    { s.change(object, s.objects.Update) }
func (s store[T]) Delete(object T) { s.change(object, s.objects.Delete) }

func (s store[T]) change(object T, write func(any) error) {
	s.handlers.slim(object)
	var none T
	old := s.Get(kubename.Of(object))
	s.advance(object.GetResourceVersion(), func() error { return write(object) })
	if old != none {
		s.handlers.Changed(old)
	}
	s.handlers.Changed(object)
}

func (s store[T]) advance(version string, write func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = write()
	s.version = version
}

func (s store[T]) BeginList() (add func(T), finish func(version string)) {
	var added []any
	add = func(object T) {
		s.handlers.slim(object)
		added = append(added, object)
	}
	return add, func(version string) {
		old := s.List()
		s.advance(version, func() error { return s.objects.Replace(added, version) })
		for _, object := range append(old, typed[T](added)...) {
			s.handlers.Changed(object)
		}
	}
}
