package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// checkEndpointSync looks at the vCluster's own, and at each of its mappings.
func (e *exam) checkEndpointSync(ctx context.Context) {
	for _, w := range e.workloadsOf(ctx, snapshot.EndpointSync) {
		if !slices.Contains(w.Flag("vcluster"), e.VCluster.String()) {
			continue
		}
		p := e.hostPart(w, snapshot.EndpointSync)
		e.checkPart(ctx, p)
		files, err := w.Files(ctx)
		if err != nil {
			e.notChecked(p.object, err)
		}
		for _, path := range w.Flag("config") {
			if file, ok := files[path]; ok {
				e.checkMappings(p, file)
			}
		}
	}
}

func (e *exam) checkMappings(p part, file snapshot.File) {
	parse := config.Parse
	if toHost := p.Flag("to-host"); len(toHost) > 0 && toHost[0] != "false" {
		parse = config.ParseWithToHost
	}
	mappings, err := parse([]byte(file.Text), e.VCluster)
	if err != nil {
		e.report(Error, BrokenMappings, onHost("ConfigMap", file.ConfigMap),
			fmt.Sprintf("endpoint-sync cannot load it, so no change to a mapping applies: %s.", quote(err.Error())), "Correct endpointSync.fromHost or endpointSync.toHost in the chart's values.")
		return
	}
	// While no pod is ready, that is why nothing is served.
	running, log := p.summary().Ready > 0, p.kubectl("logs %s")
	for _, m := range mappings.Mappings {
		e.checkFromHost(m, running, log)
	}
	for _, m := range mappings.ToHost {
		e.checkToHost(m, running, log)
	}
}

func (e *exam) checkFromHost(m config.Mapping, running bool, log string) {
	object, source := inside("Service", m.To), e.Host.Service(m.From)
	if e.hostOnly && source != nil {
		// Aliases and routes may lead to it. Any address will do.
		e.Inside.Assume(e.VCluster, m.To, map[string]string{vcluster.LabelControlledBy: config.ControlledBy}, corev1.ServiceSpec{ClusterIP: "192.0.2.1"})
	}
	switch replica := e.Inside.Service(m.To); {
	case source == nil:
		e.report(Error, MissingSource, object, fmt.Sprintf("A fromHost mapping makes it a replica of %s, but the host has no such Service.", m.From),
			"Create that Service, or correct `from` under endpointSync.fromHost in the chart's values."+nearestService(e.Host, m.From))
	case !running:
	case replica == nil:
		e.report(Error, MappingNotServed, object, fmt.Sprintf("A fromHost mapping makes it a replica of %s, but it does not exist.", m.From), "Read endpoint-sync's log: "+log)
	case !e.hostOnly && !isReplica(replica):
		e.report(Error, MappingNotServed, object, fmt.Sprintf("It is the tenant's own Service, and so stands in the way of the replica of %s.", m.From),
			"Give the mapping another `to` in the chart's values, or have the tenant delete the Service.")
	case m.Routable && e.twin(m.To) == nil:
		e.report(Error, MappingNotServed, object, fmt.Sprintf("It is routable, but has no twin %s.", e.VCluster.HostService(m.To)), "Read endpoint-sync's log: "+log)
	}
}

func (e *exam) checkToHost(m config.HostMapping, running bool, log string) {
	object, published := onHost("Service", m.To), e.Host.Service(m.To)
	mapping := fmt.Sprintf("A toHost mapping publishes %s under this name", m.From)
	switch source := e.twin(m.From); {
	case source == nil && e.Inside.Service(m.From) == nil:
		e.report(Error, MissingSource, object, mapping+", but the vCluster has no such Service.",
			"Create that Service, or correct `from` under endpointSync.toHost in the chart's values."+nearestService(e.Inside, m.From))
	case source == nil:
		e.report(Error, MissingSource, object, mapping+", but that Service has no twin to take the backends from.",
			"Publish a Service that vCluster syncs. For a replica, add `routable: true` to its mapping under endpointSync.fromHost.")
	case source.IsAlias() && e.Inside.Resolver().Follow(m.From).End != resolve.EndService:
		e.report(Error, MissingSource, object, mapping+", but that is an alias which leads to no Service of the vCluster.",
			"Point the alias at a Service: `vclusterdns explain "+m.From.String()+"` shows its chain.")
	case !running:
	case published == nil:
		e.report(Error, MappingNotServed, object, mapping+", but it does not exist.", "Read endpoint-sync's log: "+log)
	case !config.IsPublished(published.Labels, e.VCluster):
		e.report(Error, MappingNotServed, object, mapping+", but another's Service stands in the way.",
			"Give the mapping another `to` in the chart's values, or have the owner of that Service remove it.")
	case published.Annotations[config.AnnotationDegraded] != "":
		e.report(Warning, MappingNotServed, object, fmt.Sprintf("%s, but not as it asks: %s.", mapping, quote(published.Annotations[config.AnnotationDegraded])),
			"Read its Events, "+kubectl(e.Host, m.To.Namespace, "describe service %s", m.To.Name)+", and endpoint-sync's log, "+log+".")
	}
}

// nearestService returns a sentence with the name that a missing one is a typo or two from, or "".
func nearestService(cluster *snapshot.Cluster, missing kubename.Ref) string {
	sentence, fewest := "", maxTypos+1
	for _, service := range cluster.Services {
		if n := typos(missing.Namespace, service.Namespace); n < fewest {
			if n += typos(missing.Name, service.Name); n < fewest {
				sentence, fewest = fmt.Sprintf(" The nearest name is %s.", kubename.Of(service)), n
			}
		}
	}
	return sentence
}
