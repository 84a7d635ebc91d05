package endpointsync

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// recordEvent puts a note where `kubectl describe` shows it. The Event is named after its content,
// so that, unlike client-go's recorder, a restart does not repeat it. If it exists, it is counted
// again only if the thing has happened anew.
func recordEvent(ctx context.Context, c *kube.Client, service *corev1.Service, note plan.Event, anew bool) {
	if service == nil {
		return
	}
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	events := c.Core.Events(service.Namespace)
	event := newEvent(service, note)
	existing, err := events.Get(request, event.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		writes.Inc()
		_, err = events.Create(request, event, metav1.CreateOptions{})
	case err == nil && anew:
		existing.Count, existing.LastTimestamp = existing.Count+1, event.LastTimestamp
		writes.Inc()
		_, err = events.Update(request, existing, metav1.UpdateOptions{})
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot record an Event", "service", kubename.Of(service), "reason", note.Reason, "error", err)
	}
}

func newEvent(service *corev1.Service, note plan.Event) *corev1.Event {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace,
			Name:      fmt.Sprintf("%s.%.8x", service.Name, sha256.Sum256([]byte(string(service.UID)+note.String()))),
		},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID},
		Source:         corev1.EventSource{Component: "endpoint-sync"},
		Type:           corev1.EventTypeNormal, Reason: string(note.Reason), Message: note.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if note.Warning() {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
