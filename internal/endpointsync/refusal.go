package endpointsync

import (
	"errors"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// refusal is the failure of a step that asks for an address, which makes the plan fall back.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// refuses reports whether the API server said no to a request, as opposed to failing on it.
func refuses(err error) bool {
	if apierrors.IsForbidden(err) {
		return !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// pauses say when to repeat a request for an address: after first, and then after twice as long
// each time, up to longest. Zero is never.
type pauses struct{ first, longest time.Duration }

var (
	// soon is for what passes by itself: a failure, or an address that the API server's repair will free.
	soon = pauses{time.Second, 30 * time.Second}
	// later is for a quota or a policy, which someone has to lift.
	later = pauses{10 * time.Second, 5 * time.Minute}
	// never is for an address outside the cluster's Service ranges.
	never = pauses{}
)

// pausesAfter tells refusals apart by their status and causes. A webhook or a policy may put any
// words in the message, so that is not read.
func pausesAfter(err error) pauses {
	if !refuses(err) {
		return soon
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if found := pausesForCause(cause); found != later {
				return found
			}
		}
	}
	return later
}

// pausesForCause reads one result of the API server's own validation of a Service.
func pausesForCause(cause metav1.StatusCause) pauses {
	field, _, _ := strings.Cut(cause.Field, "[")
	switch field {
	case "spec.ipFamilies", "spec.ipFamilyPolicy":
		return never
	case "spec.clusterIPs":
		// The allocator gives all its errors the same type and field.
		if strings.Contains(cause.Message, "already allocated") {
			return soon
		}
		if strings.Contains(cause.Message, "valid range") || strings.Contains(cause.Message, "current range") {
			return never
		}
	}
	return later
}

// recordedCause finds the first cause in a degraded annotation, if the refusal that it quotes came
// from the API server's own validation. The first ": " ends endpoint-sync's part of the message.
var recordedCause = regexp.MustCompile(`^(?:[^:]|:[^ ])*:+ Service "[^"]*" is invalid: \[?([\w.\[\]]+): (.*)`)

// pausesAfterRecorded is pausesAfter for a refusal that an earlier process met.
func pausesAfterRecorded(message string) pauses {
	match := recordedCause.FindStringSubmatch(message)
	if match == nil {
		return later
	}
	return pausesForCause(metav1.StatusCause{Field: match[1], Message: match[2]})
}
