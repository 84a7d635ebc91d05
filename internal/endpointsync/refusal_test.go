package endpointsync

import (
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// invalid is what the API server's own validation says of a Service.
func invalid(path *field.Path, value, detail string) *apierrors.StatusError {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "db", field.ErrorList{field.Invalid(path, value, detail)})
}

// forbidden is what RBAC, a quota or a webhook says.
func forbidden(detail string) *apierrors.StatusError {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "db", errors.New(detail))
}

// deniedByPolicy is what a ValidatingAdmissionPolicy says: its cause has no field.
func deniedByPolicy(detail string) *apierrors.StatusError {
	err := forbidden("ValidatingAdmissionPolicy 'p' with binding 'p' denied request: " + detail)
	err.ErrStatus.Code, err.ErrStatus.Reason = 422, metav1.StatusReasonInvalid
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: detail}}
	return err
}

func TestARefusalThatCanPassIsAskedForAgainAfterGrowingPauses(t *testing.T) {
	const short, long, none = "[1s 2s 4s 8s 16s 30s 30s]", "[10s 20s 40s 1m20s 2m40s 5m0s 5m0s]", "[]"
	spec := field.NewPath("spec")
	addresses := spec.Child("clusterIPs")
	for _, test := range []struct {
		refusal error
		// want is for the process that met the refusal, and afterRestart is the next one's first pause.
		want         string
		afterRestart time.Duration
	}{
		{invalid(addresses, "10.96.0.1", "failed to allocate IP 10.96.0.1: provided IP is already allocated"), short, time.Second},
		{invalid(addresses, "10.0.0.1", "failed to allocate IP 10.0.0.1: the provided network does not match the current range"), none, 0},
		{invalid(addresses, "10.0.0.1", "failed to allocate IP 10.0.0.1: the provided IP (10.0.0.1) is not in the valid range"), none, 0},
		{invalid(spec.Child("ipFamilies").Index(0), "IPv6", "not configured on this cluster"), none, 0},
		{invalid(spec.Child("ipFamilyPolicy"), "RequireDualStack", "this cluster is not configured for dual-stack services"), none, 0},
		{invalid(spec.Child("ports").Index(0).Child("nodePort"), "1", "provided port is not in the valid range"), long, 10 * time.Second},
		{forbidden("exceeded quota: none"), long, 10 * time.Second},
		{forbidden("billing is not configured for this team"), long, 10 * time.Second},
		{deniedByPolicy("the port is not in the valid range"), long, 10 * time.Second},
		{deniedByPolicy("the name is already allocated"), long, 10 * time.Second},
		{deniedByPolicy(`Service "db" is invalid: spec.ipFamilies[0]: not configured here`), long, 10 * time.Second},
		{apierrors.NewInternalError(errors.New("etcd is not configured well")), short, 10 * time.Second},
	} {
		for _, request := range []string{"ClusterIP 10.96.0.1", "ClusterIP 10.96.0.1,fd00:96::1"} {
			recorded := "the replica is headless, because the vCluster refused " + request + ": " + test.refusal.Error()
			bubble.Test(t, func(t *testing.T) {
				var s status
				var pauses []time.Duration
				for len(pauses) < 7 {
					s.planRetry(refusal{test.refusal}, recorded)
					s.planRetry(nil, recorded) // Any other sync meanwhile changes nothing.
					if s.askAgainAt.IsZero() {
						break
					}
					if s.mayAskAgain() {
						t.Errorf("%v: asked again at once", test.refusal)
					}
					pauses = append(pauses, time.Until(s.askAgainAt))
					time.Sleep(time.Until(s.askAgainAt))
					if !s.mayAskAgain() {
						t.Errorf("%v: not asked again in time", test.refusal)
					}
				}
				if fmt.Sprint(pauses) != test.want {
					t.Errorf("%v: got %v, want %s", test.refusal, pauses, test.want)
				}

				var restarted status
				restarted.planRetry(nil, recorded)
				if restarted.askAgainAfter != test.afterRestart {
					t.Errorf("%s: after a restart got %s, want %s", recorded, restarted.askAgainAfter, test.afterRestart)
				}
			})
		}
	}
}
