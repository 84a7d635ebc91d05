package index

import (
	"maps"
	"slices"
)

// groups holds a set of names for each key. Only the writer uses it.
type groups[K comparable] map[K]map[string]bool

func (g *groups[K]) add(key K, name string) {
	if *g == nil {
		*g = groups[K]{}
	}
	if (*g)[key] == nil {
		(*g)[key] = map[string]bool{}
	}
	(*g)[key][name] = true
}

func (g *groups[K]) remove(key K, name string) {
	delete((*g)[key], name)
	if len((*g)[key]) == 0 {
		delete(*g, key)
	}
}

// members returns a copy, so the caller may change the group while it goes through the names.
func (g *groups[K]) members(key K) []string { return slices.Collect(maps.Keys((*g)[key])) }
