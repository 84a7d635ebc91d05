package cache

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func service(name, version string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, ResourceVersion: version}}
}

func TestARelistTellsOfWhatVanishedMeanwhile(t *testing.T) {
	var told []string
	m := NewInformer(Options[*corev1.Service]{Transform: func(*corev1.Service) {}, Changed: func(s *corev1.Service) { told = append(told, s.Name) }})
	if m.HasSynced() {
		t.Error("synced before a list")
	}
	s := store[*corev1.Service]{m}
	err := s.Replace([]any{service("gone", "1")}, "9")
	if !m.HasSynced() || !m.HasSeen("9") || m.HasSeen("10") {
		t.Error("it is not at version 9")
	}
	told = nil
	if err := errors.Join(err, s.Replace([]any{service("new", "10")}, "11")); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(told, []string{"gone", "new"}) || m.Get(kubename.Ref{Namespace: "a", Name: "gone"}) != nil || !m.HasSeen("10") {
		t.Errorf("told of %v, and holds %v", told, m.List())
	}
}

func TestOnlyALastingDenialCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewInformer(Options[*corev1.Service]{})
		denied, down := apierrors.NewForbidden(corev1.Resource("services"), "", errors.New("no")), errors.New("connection refused")
		for i, step := range []struct {
			err       error
			forbidden bool
		}{{denied, false}, {down, false}, {denied, false}, {denied, true}, {down, true}, {nil, false}} {
			if m.report(t.Context(), step.err); m.Forbidden() != step.forbidden {
				t.Errorf("step %d: forbidden is %t", i, m.Forbidden())
			}
			time.Sleep(denialGrace)
		}
	})
}
