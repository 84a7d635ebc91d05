package endpointsync

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestARefusalThatCanPassIsAskedForAgainAfterGrowingPauses(t *testing.T) {
	for refusal, want := range map[string]string{
		"failed to allocate IP 10.96.0.1: provided IP is already allocated": "[1s 2s 4s 8s 16s 30s 30s]",
		"exceeded quota: none": "[10s 20s 40s 1m20s 2m40s 5m0s 5m0s]",
		"failed to allocate IP 10.0.0.1: the provided network does not match the current range":      "[]",
		"failed to allocate IP 10.0.0.1: the provided IP (10.0.0.1) is not in the valid range":       "[]",
		`spec.ipFamilies[0]: Invalid value: "IPv6": not configured on this cluster`:                  "[]",
		"spec.ipFamilyPolicy: Invalid value: this cluster is not configured for dual-stack services": "[]",
	} {
		synctest.Test(t, func(t *testing.T) {
			var s status
			var pauses []time.Duration
			for s.refused(refusal, false); !s.askAgainAt.IsZero() && len(pauses) < 7; s.refused(refusal, true) {
				s.refused(refusal, false) // any other sync meanwhile
				if s.mayAskAgain() {
					t.Errorf("%s: asked again at once", refusal)
				}
				pauses = append(pauses, time.Until(s.askAgainAt))
				if time.Sleep(time.Until(s.askAgainAt)); !s.mayAskAgain() {
					t.Errorf("%s: not asked again in time", refusal)
				}
			}
			if fmt.Sprint(pauses) != want {
				t.Errorf("%s: got %v, want %s", refusal, pauses, want)
			}
		})
	}
}
