package replica

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// virtualDomain is served in every vCluster, beside any custom domain.
const virtualDomain = "cluster.local"

// names knows what the host's Services are called in the vCluster.
type names struct {
	hostDomain string
	mappings   *config.Index
}

// aliasTarget gives the target of a replica whose source is an alias, or the reason for none.
func (n names) aliasTarget(m config.Mapping, source *corev1.Service) (string, plan.Event) {
	if target, ok := n.inside(source.Spec.ExternalName, m.To.Namespace); ok {
		return target, plan.Event{}
	}
	return "", plan.Eventf(plan.TargetNotReplicated,
		"the host's %s is an alias of %s, a host Service that no mapping replicates", m.From, source.Spec.ExternalName)
}

// inside gives the target of a host alias for a replica in the given namespace. It fails for the
// name of a host Service that has no replica: inside, that name is someone else's or nobody's.
func (n names) inside(target, namespace string) (string, bool) {
	name := strings.TrimSuffix(target, ".")
	service, internal := strings.CutSuffix(name, ".svc."+n.hostDomain)
	if !internal {
		service, internal = strings.CutSuffix(name, ".svc")
	}
	if !internal {
		// Outside the host, but it would be read as one of the vCluster's own Services.
		return target, !strings.HasSuffix(name, ".svc."+virtualDomain)
	}
	labels := strings.Split(service, ".")
	pod := len(labels) - 2
	if pod < 0 {
		return "", false
	}
	source := kubename.Ref{Namespace: labels[pod+1], Name: labels[pod]}
	replicas := slices.DeleteFunc(slices.Clone(n.mappings.Readers[source]), func(m config.Mapping) bool { return m.From != source })
	if len(replicas) == 0 {
		return "", false
	}
	nearest := replicas[max(0, slices.IndexFunc(replicas, func(m config.Mapping) bool { return m.To.Namespace == namespace }))].To
	return strings.Join(append(labels[:pod], nearest.Name, nearest.Namespace, "svc", virtualDomain), "."), true
}
