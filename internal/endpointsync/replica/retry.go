package replica

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// retry says how soon a refused request for an address is repeated. It is stored in an annotation,
// so that the next process knows too.
type retry string

const (
	// soon is for what passes by itself: a failure, or an address that the API server's repair will free.
	soon retry = "soon"
	// later is for a quota or a policy, which someone has to lift.
	later retry = "later"
	// never is for an address outside the cluster's Service ranges or IP families.
	never retry = "never"
)

// pauses returns the first pause, which then doubles, and the longest. Each request makes the replica an alias again.
func (r retry) pauses() (first, longest time.Duration) {
	if r == soon {
		return time.Second, 30 * time.Second
	}
	return 10 * time.Second, 5 * time.Minute
}

// recordedRetry returns never for a replica, or nil, with no refusal on record.
func recordedRetry(replica *corev1.Service) retry {
	if replica == nil || replica.Annotations[config.AnnotationRefused] == "" {
		return never
	}
	return cmp.Or(retry(replica.Annotations[config.AnnotationRetry]), later)
}

// refuses reports whether the API server said no to a request, as opposed to failing on it.
func refuses(err error) bool {
	if apierrors.IsForbidden(err) {
		return !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// retryAfter tells refusals apart by the causes that the API server's own validation gives. A webhook
// or a policy may put any words in the message, so that is not read.
func retryAfter(err error) retry {
	if !refuses(err) {
		return soon
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return later
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		field, _, _ := strings.Cut(cause.Field, "[")
		// The allocator gives all its errors the same type and field.
		says := func(words string) bool { return field == "spec.clusterIPs" && strings.Contains(cause.Message, words) }
		switch {
		case says("already allocated"):
			return soon
		case says("valid range"), says("current range"), field == "spec.ipFamilies", field == "spec.ipFamilyPolicy":
			return never
		}
	}
	return later
}

// retries holds when each replica whose address was refused asks again. The zero value is ready.
type retries struct {
	mu   sync.Mutex
	next map[kubename.Ref]attempt
}

type attempt struct {
	at    time.Time
	pause time.Duration
}

func (r *retries) due(name kubename.Ref) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, scheduled := r.next[name]
	return scheduled && !time.Now().Before(next.at)
}

// schedule returns the time until a replica's next request, if it is to make one. A refusal that is
// not anew leaves a time that is set.
func (r *retries) schedule(name kubename.Ref, when retry, anew bool) (time.Duration, bool) {
	if when == never {
		r.forget(name)
		return 0, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	next, scheduled := r.next[name]
	if anew || !scheduled {
		first, longest := when.pauses()
		next.pause = min(max(first, 2*next.pause), longest)
		next.at = time.Now().Add(next.pause)
	}
	if r.next == nil {
		r.next = map[kubename.Ref]attempt{}
	}
	r.next[name] = next
	return time.Until(next.at), true
}

func (r *retries) forget(name kubename.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.next, name)
}
