package endpointsync

import (
	"context"
	"log/slog"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
)

// accessInterval is how often the host is asked whether a missing permission has been granted.
const accessInterval = 30 * time.Second

// endpointsAccess knows whether Endpoints objects may be written in the vCluster's host namespace.
// A Role that was made for an earlier release does not allow it.
type endpointsAccess struct {
	host      cache.Cluster
	namespace string

	mu      sync.Mutex
	denied  bool
	askedAt time.Time // zero if the answer is not known
}

// granted asks the host the first time, and again from time to time while the answer is no.
func (a *endpointsAccess) granted(ctx context.Context) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.askedAt.IsZero() && (!a.denied || time.Since(a.askedAt) < accessInterval) {
		return !a.denied
	}
	allowed, err := a.review(ctx)
	if err != nil {
		// Nothing is learnt, and a wrong yes costs only a write that fails.
		return !a.denied
	}
	if !allowed && !a.denied {
		slog.Warn("published Services get no Endpoints object, which some load balancer controllers read; "+
			"grant create and patch on endpoints in the host namespace "+a.namespace, "cluster", hostCluster)
	}
	a.denied, a.askedAt = !allowed, time.Now()
	return allowed
}

// doubt makes granted ask again after a yes. It is for a write that was forbidden.
func (a *endpointsAccess) doubt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.denied {
		a.askedAt = time.Time{}
	}
}

func (a *endpointsAccess) review(ctx context.Context) (allowed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// An apply that creates an object needs both verbs.
	for _, verb := range []string{"create", "patch"} {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: a.namespace, Verb: verb, Resource: "endpoints"},
		}}
		review, err := a.host.Authorization.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		if err != nil || !review.Status.Allowed {
			return false, err
		}
	}
	return true, nil
}
