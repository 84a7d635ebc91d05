package cache

import toolscache "k8s.io/client-go/tools/cache"

// store is the side of an informer that its Reflector writes to.
type store[T Object] struct{ *Informer[T] }

// Transformer slims a streamed list as it arrives, so that it is never held whole.
func (s store[T]) Transformer() toolscache.TransformFunc {
	return func(object any) (any, error) {
		s.options.Transform(object.(T))
		return object, nil
	}
}

func (s store[T]) Add(object any) error    { return s.change(object.(T), s.objects.Add) }
func (s store[T]) Update(object any) error { return s.change(object.(T), s.objects.Update) }
func (s store[T]) Delete(object any) error { return s.change(object.(T), s.objects.Delete) }
func (store[T]) Resync() error             { return nil }

func (s store[T]) change(object T, write func(any) error) error {
	s.options.Transform(object)
	old, existed, err := s.objects.Get(object)
	if err != nil {
		return err
	}
	if err := write(object); err != nil {
		return err
	}
	s.advance(object.GetResourceVersion())
	if existed {
		s.options.Changed(old.(T))
	}
	s.options.Changed(object)
	return nil
}

func (s store[T]) Replace(list []any, version string) error {
	old, current := s.List(), typed[T](list)
	for _, object := range current {
		s.options.Transform(object)
	}
	if err := s.objects.Replace(list, version); err != nil {
		return err
	}
	s.advance(version)
	for _, object := range append(old, current...) {
		s.options.Changed(object)
	}
	s.options.StateChanged()
	return nil
}

func (s store[T]) advance(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}
