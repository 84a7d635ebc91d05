package watch

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// endpointsChange is the change to a pod or a Service that made Kubernetes write a slice.
type endpointsChange struct {
	service kubename.Ref
	at      time.Time // zero if the slice does not say, as when someone else wrote it
}

func changeOf(slice *discoveryv1.EndpointSlice) endpointsChange {
	at, _ := time.Parse(time.RFC3339Nano, slice.Annotations[corev1.EndpointsLastChangeTriggerTime])
	return endpointsChange{service: serviceOf(slice), at: at}
}

// reportDelay tells how long a change took to reach the index.
func (w *Watcher) reportDelay(change endpointsChange) {
	if w.options.EndpointsChanged == nil || change.at.IsZero() {
		return
	}
	if service := w.index.Service(change.service); service != nil {
		w.options.EndpointsChanged(service, max(time.Since(change.at), 0)) // the two clocks may differ
	}
}
