package cache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func TestARelistTellsOfWhatVanishedMeanwhile(t *testing.T) {
	var told []string
	i := NewInformer(nil, &kube.Watch[*corev1.Service]{}, Handlers[*corev1.Service]{
		Transform: func(*corev1.Service) {}, Changed: func(s *corev1.Service) { told = append(told, s.Name) },
	})
	relist := func(name, version string) {
		add, finish := i.Store.BeginList()
		add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}})
		finish(version)
	}
	if i.Synced() {
		t.Error("synced before a list")
	}
	relist("gone", "9")
	if !i.HasSeen("9") || i.HasSeen("10") {
		t.Error("it is not at version 9")
	}
	told = nil
	relist("new", "11")
	if !slices.Equal(told, []string{"gone", "new"}) || i.Get(kubename.Ref{Namespace: "a", Name: "gone"}) != nil || !i.HasSeen("10") {
		t.Errorf("told of %v, and holds %v", told, i.List())
	}
}
