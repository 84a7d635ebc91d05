package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// virtualDomain is served in every vCluster, beside any custom domain.
const virtualDomain = "cluster.local"

// Names knows what the host's Services are called in the vCluster.
type Names struct {
	hostDomain string
	replicas   map[kubename.Ref][]kubename.Ref
}

// NewNames indexes mappings by their source.
func NewNames(hostDomain string, mappings []config.Mapping) Names {
	names := Names{hostDomain: hostDomain, replicas: map[kubename.Ref][]kubename.Ref{}}
	for _, m := range mappings {
		names.replicas[m.From] = append(names.replicas[m.From], m.To)
	}
	return names
}

// Replicas lists the replicas of a host Service, in the config's order.
func (n Names) Replicas(source kubename.Ref) []kubename.Ref { return n.replicas[source] }

// aliasTarget gives the target of a replica whose source is an alias, or the reason for none.
func (n Names) aliasTarget(m config.Mapping, source *corev1.Service) (string, Event) {
	if target, ok := n.inside(source.Spec.ExternalName, m.To.Namespace); ok {
		return target, Event{}
	}
	return "", eventf(TargetNotReplicated,
		"the host's %s is an alias of %s, a host Service that no mapping replicates", m.From, source.Spec.ExternalName)
}

// inside gives the target of a host alias for a replica in the given namespace. It fails for the
// name of a host Service that has no replica: inside, that name is someone else's or nobody's.
func (n Names) inside(target, namespace string) (string, bool) {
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
	replicas := n.replicas[kubename.Ref{Namespace: labels[pod+1], Name: labels[pod]}]
	if len(replicas) == 0 {
		return "", false
	}
	nearest := replicas[max(0, slices.IndexFunc(replicas, func(ref kubename.Ref) bool { return ref.Namespace == namespace }))]
	return strings.Join(append(labels[:pod], nearest.Name, nearest.Namespace, "svc", virtualDomain), "."), true
}
