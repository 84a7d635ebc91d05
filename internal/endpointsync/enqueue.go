package endpointsync

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// job is one of the three things that endpoint-sync does.
type job string

const (
	// replicaJob keeps a name in the vCluster as its fromHost mapping asks.
	replicaJob job = "replica"
	// hostJob does the same on the host, for a published Service or the twin of a routable replica.
	hostJob job = "host"
	// rescueJob gives a tenant's Service the endpoints of its twin.
	rescueJob job = "rescue"
)

// key is an item of the queue: a job, and the Service name to do it for.
type key struct {
	job  job
	name kubename.Ref
}

// enqueue does nothing on a standby, which looks at every name when it begins to lead.
func (r *reconciler) enqueue(job job, name kubename.Ref) {
	if r.leading.Load() {
		r.queue.Add(key{job, name})
	}
}

// enqueueAll costs no request for a name that is right. It adds each key once: a key that is added
// again during its sync would repeat a failed write with no pause.
func (r *reconciler) enqueueAll() {
	all := r.mappings.Load()
	inside := r.virtualCache.Names()
	onHost := sets.KeySet(all.published).Union(sets.KeySet(all.twins))
	if home := r.hostCache.Home(); home != nil {
		onHost = onHost.Union(home.Names())
	}
	for name := range inside.Union(sets.KeySet(all.replicas)) {
		r.enqueue(replicaJob, name)
	}
	for name := range onHost {
		r.enqueue(hostJob, name)
	}
	for name := range inside {
		r.enqueue(rescueJob, name)
	}
}

// enqueueReplica adds a name in the vCluster and, if it is that of a routable replica, its twin.
func (r *reconciler) enqueueReplica(name kubename.Ref) {
	r.enqueue(replicaJob, name)
	if r.mappings.Load().replicas[name].Routable {
		r.enqueue(hostJob, r.VCluster.HostService(name))
	}
}

func (r *reconciler) enqueueReplicasOf(source kubename.Ref) {
	all := r.mappings.Load()
	for _, name := range slices.Concat(all.names.Replicas(source), all.vClustersReplicas[source]) {
		r.enqueueReplica(name)
	}
}

// hostChanged takes a name on the host whose objects changed, with the Service if it was that.
func (r *reconciler) hostChanged(name kubename.Ref, service *corev1.Service) {
	r.enqueueReplicasOf(name)
	home := r.hostCache.Home()
	if home == nil || name.Namespace != r.VCluster.Namespace {
		return
	}
	r.enqueue(hostJob, name)
	if r.ToHost {
		for _, published := range r.hostCache.Chains.Dependents(name) {
			r.enqueue(hostJob, published)
		}
	}
	if service == nil {
		service = home.Service(name)
	}
	if origin, isTwin := r.originOf(service); isTwin && r.RescueEndpoints {
		r.enqueue(rescueJob, origin)
	}
}

// virtualChanged takes a virtual name whose objects changed, with the ClusterIPs of its Service.
func (r *reconciler) virtualChanged(name kubename.Ref, addresses []string) {
	r.enqueueReplica(name)
	r.enqueue(rescueJob, name)
	// Another replica may be waiting for one of the addresses.
	for _, address := range addresses {
		for _, source := range r.hostCache.ServicesAt(address) {
			r.enqueueReplicasOf(kubename.Of(source))
		}
	}
}
