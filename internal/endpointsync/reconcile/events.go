package reconcile

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// recordEvent records an Event about the writer's Service, which need not exist. The Event is
// named after its content, so that, unlike with client-go's recorder, a restart does not repeat it.
// If it exists, it is counted again only if the thing has happened anew.
func (w *Writer) recordEvent(ctx context.Context, e plan.Event, anew bool) {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	events := w.cluster.Core.Events(w.Have.Name.Namespace)
	event := newEvent(w.Have.Name, w.Have.Service, e)
	existing, err := events.Get(request, event.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = w.inNamespace(request, func() error {
			writes.Inc()
			_, err := events.Create(request, event, metav1.CreateOptions{})
			return err
		})
	case err == nil && anew:
		existing.Count, existing.LastTimestamp = existing.Count+1, event.LastTimestamp
		writes.Inc()
		_, err = events.Update(request, existing, metav1.UpdateOptions{})
		if apierrors.IsForbidden(err) {
			// A sidecar has the syncer's account, which may create Events on the host but not update them.
			event.GenerateName, event.Name = event.Name, ""
			writes.Inc()
			_, err = events.Create(request, event, metav1.CreateOptions{})
		}
	}
	if err != nil && ctx.Err() == nil && !w.outage(err) {
		slog.Warn("cannot record an Event", "cluster", w.cluster.Name, "service", w.Have.Name, "reason", e.Reason, "error", err)
	}
}

func newEvent(name kubename.Ref, service *corev1.Service, e plan.Event) *corev1.Event {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: name.Namespace, Name: name.Name}
	if service != nil {
		about.UID = service.UID
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name.Namespace,
			Name:      fmt.Sprintf("%s.%.8x", name.Name, sha256.Sum256([]byte(string(about.UID)+e.String()))),
		},
		InvolvedObject: about, Source: corev1.EventSource{Component: "endpoint-sync"},
		Type: corev1.EventTypeNormal, Reason: string(e.Reason), Message: e.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if e.Warning() {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
