package controller

import (
	"slices"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func TestAServiceFindsTheKeysThatLastLookedItUp(t *testing.T) {
	web, db := kubename.Ref{Namespace: "a", Name: "web"}, kubename.Ref{Namespace: "a", Name: "db"}
	var d Dependencies[int]
	track := func(key int, services ...kubename.Ref) {
		d.Track(key, func() []kubename.Ref { return services })
	}
	for _, step := range []struct {
		name    string
		do      func()
		web, db []int
	}{
		{"an unknown key is forgotten", func() { d.Forget(1) }, nil, nil},
		{"one key", func() { track(1, web, db, web) }, []int{1}, []int{1}},
		{"another", func() { track(2, web) }, []int{1, 2}, []int{1}},
		{"the first again", func() { track(1, db) }, []int{2}, []int{1}},
		{"the first is forgotten", func() { d.Forget(1) }, []int{2}, nil},
		{"the second is forgotten", func() { d.Forget(2) }, nil, nil},
	} {
		step.do()
		for service, want := range map[kubename.Ref][]int{web: step.web, db: step.db} {
			if got := slices.Sorted(slices.Values(d.Dependents(service))); !slices.Equal(got, want) {
				t.Errorf("%s: %s has the dependents %v, want %v", step.name, service, got, want)
			}
		}
	}
	if len(d.keys)+len(d.services) > 0 {
		t.Errorf("with no keys, it still holds %v and %v", d.keys, d.services)
	}
}

func TestAChangeDuringALookUpIsNotMissed(t *testing.T) {
	alias, blue, green := kubename.Ref{Name: "alias"}, kubename.Ref{Name: "blue"}, kubename.Ref{Name: "green"}
	var d Dependencies[int]
	target, found := blue, blue
	d.Track(1, func() []kubename.Ref {
		found = target
		target = green // the alias changes as soon as it has been read
		return []kubename.Ref{alias, found}
	})
	if found != green || len(d.Dependents(green)) != 1 || len(d.Dependents(blue)) != 0 {
		t.Errorf("the last look found %s, and the key depends on %v", found, d.services[1])
	}
}
