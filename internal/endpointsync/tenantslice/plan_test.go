package tenantslice

import (
	"maps"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAMirroredCopyIsTakenOverBeforeItIsWrong(t *testing.T) {
	const (
		managedBy    = "endpointslice.kubernetes.io/managed-by"
		controlledBy = "vcluster.loft.sh/controlled-by"
		mirroring    = "endpointslicemirroring-controller.k8s.io"
	)
	for name, c := range map[string]struct{ labels, want map[string]string }{
		"mirrored": {
			labels: map[string]string{managedBy: mirroring, "team": "db"},
			want:   map[string]string{managedBy: "vclusterdns", controlledBy: "vclusterdns", "team": "db"},
		},
		"hand-made":            {labels: map[string]string{managedBy: "staff"}},
		"ours already":         {labels: map[string]string{managedBy: "vclusterdns", controlledBy: "vclusterdns"}},
		"another controller's": {labels: map[string]string{managedBy: mirroring, controlledBy: "other"}},
	} {
		t.Run(name, func(t *testing.T) {
			copied := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Labels: c.labels}}
			var got map[string]string
			for _, step := range saveMirrored([]*discoveryv1.EndpointSlice{copied}) {
				got = step.Object.GetLabels()
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("it writes the labels %v, want %v", got, c.want)
			}
		})
	}
}
