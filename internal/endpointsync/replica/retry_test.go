package replica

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
		want    string
	}{
		{invalid(addresses, "10.96.0.1", "failed to allocate IP 10.96.0.1: provided IP is already allocated"), short},
		{invalid(addresses, "10.0.0.1", "failed to allocate IP 10.0.0.1: the provided network does not match the current range"), none},
		{invalid(addresses, "10.0.0.1", "failed to allocate IP 10.0.0.1: the provided IP (10.0.0.1) is not in the valid range"), none},
		{invalid(spec.Child("ipFamilies").Index(0), "IPv6", "not configured on this cluster"), none},
		{invalid(spec.Child("ipFamilyPolicy"), "RequireDualStack", "this cluster is not configured for dual-stack services"), none},
		{invalid(spec.Child("ports").Index(0).Child("nodePort"), "1", "provided port is not in the valid range"), long},
		{forbidden("exceeded quota: none"), long},
		{forbidden("billing is not configured for this team"), long},
		{deniedByPolicy("the port is not in the valid range"), long},
		{deniedByPolicy("the name is already allocated"), long},
		{deniedByPolicy(`Service "db" is invalid: spec.ipFamilies[0]: not configured here`), long},
		{apierrors.NewInternalError(errors.New("etcd is not configured well")), short},
	} {
		bubble.Test(t, func(t *testing.T) {
			var r retries
			var pauses []time.Duration
			for len(pauses) < 7 {
				r.schedule(to, retryAfter(test.refusal), true)
				pause, retried := r.schedule(to, retryAfter(test.refusal), false) // Any other sync meanwhile changes nothing.
				if !retried {
					break
				}
				early := r.due(to)
				time.Sleep(pause)
				if early || !r.due(to) {
					t.Errorf("%v: not asked again just in time", test.refusal)
				}
				pauses = append(pauses, pause)
			}
			if fmt.Sprint(pauses) != test.want {
				t.Errorf("%v: got %v, want %s", test.refusal, pauses, test.want)
			}
		})
	}
}
