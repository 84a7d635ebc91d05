package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// syncer is a vCluster's endpoint-sync. The zero value stands for none, or one that was not seen.
type syncer struct {
	chart bool
	// sidecar is the state of the sidecar, if there is one.
	sidecar settings.State
	// absent says that the host was seen to have nothing that serves our replicas.
	absent bool
	// running says that it should have served each mapping by now.
	running bool
	// log is the command that shows its log.
	log string
}

// where says where the user writes a mapping of one list, which is fromHost or toHost.
func (s syncer) where(list string) string {
	if s.chart {
		return "under endpointSync." + list + " in the chart's values"
	}
	return "under " + list + " in vcluster.yaml"
}

// whereRoutable says where the user writes `routable`, which vCluster's own list does not take.
func (s syncer) whereRoutable() string {
	if s.chart {
		return s.where("fromHost")
	}
	return "in the sidecar's --mappings"
}

// checkEndpointSync looks at the vCluster's endpoint-sync, from the chart or as a sidecar, and at each of its mappings.
func (e *exam) checkEndpointSync() {
	for _, w := range e.workloadsOf(snapshot.EndpointSync) {
		if slices.Contains(w.Flag("vcluster"), e.VCluster.String()) {
			e.checkChartSyncer(e.hostPart(w, snapshot.EndpointSync))
		}
	}
	e.checkSidecar()
}

func (e *exam) checkChartSyncer(p part) {
	e.checkPart(p)
	e.syncer = syncer{chart: true, running: p.summary().Ready > 0, log: p.kubectl("logs %s")}
	files, err := p.Files()
	e.notCheckedIf(err, p.object)
	parse := config.Parse
	if toHost := p.Flag("to-host"); len(toHost) > 0 && toHost[0] != "false" {
		parse = config.ParseWithToHost
	}
	for _, path := range p.Flag("config") {
		file, mounted := files[path]
		if !mounted {
			continue
		}
		mappings, err := parse([]byte(file.Text), e.VCluster)
		if err != nil {
			e.report(Error, BrokenMappings, onHost("ConfigMap", file.ConfigMap),
				"endpoint-sync cannot load it, so no change to a mapping applies: %s.", quote(err.Error())).
				fix("Correct endpointSync.fromHost or endpointSync.toHost in the chart's values.")
			continue
		}
		e.checkMappings(mappings)
	}
}

func (e *exam) checkMappings(mappings config.Config) {
	for _, m := range mappings.Mappings {
		e.checkFromHost(m)
	}
	for _, m := range mappings.ToHost {
		e.checkToHost(m)
	}
}

func (e *exam) checkFromHost(m config.Mapping) {
	object, source := inside("Service", m.To), e.Host.Service(m.From)
	if e.FromTwins && source != nil {
		// Aliases and routes may lead to it. Any address will do.
		e.Assume(m.To, map[string]string{vcluster.LabelControlledBy: config.ControlledBy}, corev1.ServiceSpec{ClusterIP: "192.0.2.1"})
	}
	replica := e.Inside.Service(m.To)
	switch {
	case source == nil:
		e.report(Error, MissingSource, object, "A fromHost mapping makes it a replica of %s, but the host has no such Service.", m.From).
			fix("Create that Service, or correct `from` %s. %s", e.syncer.where("fromHost"), nearestService(e.Host, m.From))
	case !e.syncer.running: // An endpoint-sync that does not run has its own finding.
	case replica == nil:
		e.report(Error, MappingNotServed, object, "A fromHost mapping makes it a replica of %s, but it does not exist.", m.From).
			fix("Read endpoint-sync's log: %s", e.syncer.log)
	case !e.FromTwins && !isReplica(replica):
		e.report(Error, MappingNotServed, object, "It is the tenant's own Service, and so stands in the way of the replica of %s.", m.From).
			fix("Give the mapping another `to` %s, or have the tenant delete the Service.", e.syncer.where("fromHost"))
	case m.Routable && e.Twin(m.To) == nil:
		e.report(Error, MappingNotServed, object, "It is routable, but has no twin %s.", e.VCluster.HostService(m.To)).
			fix("Read endpoint-sync's log: %s", e.syncer.log)
	}
}

func (e *exam) checkToHost(m config.HostMapping) {
	report := func(severity Severity, check Check, but string) *Finding {
		return e.report(severity, check, onHost("Service", m.To), "A toHost mapping publishes %s under this name, but %s.", m.From, but)
	}
	source, published := e.Twin(m.From), e.Host.Service(m.To)
	switch {
	case source == nil && e.Inside.Service(m.From) == nil:
		report(Error, MissingSource, "the vCluster has no such Service").
			fix("Create that Service, or correct `from` %s. %s", e.syncer.where("toHost"), nearestService(e.Inside, m.From))
	case source == nil:
		report(Error, MissingSource, "that Service has no twin to take the backends from").
			fix("Publish a Service that vCluster syncs. For a replica, add `routable: true` to its mapping %s.", e.syncer.whereRoutable())
	case source.IsAlias() && e.Inside.Resolver.Follow(m.From).End != resolve.EndService:
		report(Error, MissingSource, "that is an alias which leads to no Service of the vCluster").
			fix("Point the alias at a Service: `vclusterdns explain %s` shows its chain.", m.From)
	case !e.syncer.running: // An endpoint-sync that does not run has its own finding.
	case published == nil:
		report(Error, MappingNotServed, "it does not exist").fix("Read endpoint-sync's log: %s", e.syncer.log)
	case !config.IsPublished(published.Labels, e.VCluster):
		report(Error, MappingNotServed, "another's Service stands in the way").
			fix("Give the mapping another `to` %s, or have the owner of that Service remove it.", e.syncer.where("toHost"))
	case published.Annotations[config.AnnotationDegraded] != "":
		report(Warning, MappingNotServed, "not as it asks: "+quote(published.Annotations[config.AnnotationDegraded])).
			fix("Read its Events, %s, and endpoint-sync's log, %s.", kubectlOn(e.Host, "describe service", m.To), e.syncer.log)
	}
}
