package sidecar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
)

const (
	// usualWait is how long a start may take before its wait is worth an Event.
	usualWait    = 30 * time.Second
	eventTimeout = 5 * time.Second
)

// reporter tells each state and each problem once: in the log, in metrics, and as an Event on the pod.
type reporter struct {
	states, problems *prometheus.GaugeVec

	// logged and recorded are the present notices that have a log line, and an Event.
	logged, recorded []notice
	// waitingSince is zero in every state but Waiting.
	waitingSince time.Time
	eventCount   int
}

func newReporter(registry prometheus.Registerer) *reporter {
	r := &reporter{
		states: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "endpoint_sync_sidecar_state", Help: "1 for the state that the sidecar is in.",
		}, []string{"state"}),
		problems: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "endpoint_sync_sidecar_problems", Help: "1 while the sidecar works around a mistake in its settings.",
		}, []string{"reason"}),
	}
	registry.MustRegister(r.states, r.problems)
	return r
}

// report logs what is new in a decision, and sets the metrics.
func (r *reporter) report(d decision) {
	for _, state := range settings.States() {
		r.states.WithLabelValues(string(state)).Set(oneIf(state == d.state))
	}
	for _, reason := range []string{settings.ConfigUnreadable, settings.MappingLeftAlone, string(settings.Misconfigured)} {
		holds := slices.ContainsFunc(d.problems, func(n notice) bool { return n.reason == reason })
		r.problems.WithLabelValues(reason).Set(oneIf(holds))
	}
	if d.state != settings.Waiting {
		r.waitingSince = time.Time{}
	} else if r.waitingSince.IsZero() {
		r.waitingSince = time.Now()
	}

	present := append([]notice{{string(d.state), d.message}}, d.problems...)
	for _, n := range present {
		if !slices.Contains(r.logged, n) {
			slog.Log(context.Background(), n.level(), n.message, "reason", n.reason)
		}
	}
	r.logged = present
	r.recorded = slices.DeleteFunc(r.recorded, func(n notice) bool { return !slices.Contains(present, n) })
}

// record creates the Events that the last report still lacks. One that fails is left for the next call.
func (r *reporter) record(ctx context.Context, events coreclient.EventsGetter, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	for _, n := range r.logged {
		switch {
		case slices.Contains(r.recorded, n):
			continue
		case n.reason == string(settings.Waiting) && time.Since(r.waitingSince) < usualWait:
			continue
		case n.reason == string(settings.Serving) && r.eventCount == 0:
			// There is no earlier Event to correct, so a start that goes well writes nothing.
			r.recorded = append(r.recorded, n)
			continue
		}
		_, err := events.Events(pod.Namespace).Create(ctx, newEvent(pod, n, r.eventCount), metav1.CreateOptions{})
		if apierrors.IsForbidden(err) {
			slog.Warn("cannot record an Event", "reason", n.reason, "error", err)
		} else if err != nil && !apierrors.IsAlreadyExists(err) {
			return
		}
		r.recorded = append(r.recorded, n)
		r.eventCount++
	}
}

// newEvent names an Event after its content and its number, so that a restart does not repeat it. The
// syncer's account may not update Events, as client-go's recorder would.
func newEvent(pod *corev1.Pod, n notice, number int) *corev1.Event {
	digest := sha256.Sum256(fmt.Append(nil, pod.UID, number, n))
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%.8x", pod.Name, digest)},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: settings.EventSource},
		Type:           corev1.EventTypeWarning,
		Reason:         n.reason,
		Message:        fmt.Sprintf("%.1000s", n.message),
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	if n.goodNews() {
		event.Type = corev1.EventTypeNormal
	}
	return event
}

func (n notice) goodNews() bool {
	return slices.Contains([]settings.State{settings.Serving, settings.Releasing, settings.Released}, settings.State(n.reason))
}

func (n notice) level() slog.Level {
	switch {
	case n.goodNews(), n.reason == string(settings.Waiting):
		return slog.LevelInfo
	case n.reason == string(settings.Misconfigured):
		return slog.LevelError
	}
	return slog.LevelWarn
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
