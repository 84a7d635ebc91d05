package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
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
	case m.Routable && m.Endpoints != config.Backends && len(e.Twin(m.To).Addrs) > 0:
		e.report(Warning, AddressChanges, onHost("Service", e.Twin(m.To).Ref),
			"This twin of a routable replica will be deleted and made again, headless, with the ClusterIP of %s as its endpoint.", m.From).
			fix("If your controller needs a ClusterIP or pods' addresses, add `endpoints: backends` to the mapping %s.", e.syncer.whereRoutable())
	}
}

func (e *exam) checkToHost(m config.HostMapping) {
	report := func(severity Severity, check Check, but string) *Finding {
		return e.report(severity, check, onHost("Service", m.To), "A toHost mapping publishes %s under this name, but %s.", m.From, but)
	}
	source, published := e.Twin(m.From), e.Host.Service(m.To)
	chain, served := e.FollowTwin(e.HostService(m.From)), len(e.Host.Index.Slices(m.To)) > 0
	switch {
	case source == nil && e.Inside.Service(m.From) == nil:
		report(Error, MissingSource, "the vCluster has no such Service").
			fix("Create that Service, or correct `from` %s. %s", e.syncer.where("toHost"), nearestService(e.Inside, m.From))
	case source == nil:
		report(Error, MissingSource, "that Service has no twin to take the backends from").
			fix("Publish a Service that vCluster syncs. For a replica, add `routable: true` to its mapping %s.", e.syncer.whereRoutable())
	case chain.Service == nil:
		report(Error, MissingSource, "that is an alias whose chain "+chain.End.String()).
			fix("Point the alias at a Service: `vclusterdns explain %s` shows its chain.", m.From)
	case len(chain.MissingGrants()) > 0:
		e.reportMissingGrants(onHost("Service", m.To), "Its source "+m.From.String(), served, chain.MissingGrants())
	case chain.Service.Selectorless && m.Endpoints != config.Backends:
		report(errorIf(!served), MissingSelector, snapshot.VirtualName(chain.Service)+" has no selector, and only a selector's pods are published").
			fix("If you trust the addresses that the tenant writes, add `endpoints: backends` to the mapping %s.", e.syncer.where("toHost"))
	case !e.syncer.running: // An endpoint-sync that does not run has its own finding.
	case published == nil:
		report(Error, MappingNotServed, "it does not exist").fix("Read endpoint-sync's log: %s", e.syncer.log)
	case !config.IsPublished(published.Labels, e.VCluster):
		report(Error, MappingNotServed, "another's Service stands in the way").
			fix("Give the mapping another `to` %s, or have the owner of that Service remove it.", e.syncer.where("toHost"))
	case m.Type != "" && published.Spec.ClusterIP != "" && (m.Type == config.Headless) != (published.Spec.ClusterIP == corev1.ClusterIPNone):
		report(Warning, AddressChanges, "its type "+string(m.Type)+" needs another address than the Service has, so it stays as it is").
			fix("Delete it, and it is made again: %s", kubectlOn(e.Host, "delete service", m.To))
	case published.Annotations[config.AnnotationDegraded] != "":
		report(Warning, MappingNotServed, "not as it asks: "+quote(published.Annotations[config.AnnotationDegraded])).
			fix("Read its Events, %s, and endpoint-sync's log, %s.", kubectlOn(e.Host, "describe service", m.To), e.syncer.log)
	}
}

// checkHostServices finds what endpoint-sync has left on the host, once nothing serves the vCluster.
func (e *exam) checkHostServices() {
	if !e.syncer.absent {
		return
	}
	report := func(object Object, what string) {
		e.report(Warning, HostServiceNotServed, object, "endpoint-sync %s, and nothing serves it any more, so it no longer follows its source.",
			what).fix("%s", e.syncer.unservedRemedy())
	}
	for _, service := range e.Host.Services {
		if service.Namespace == e.VCluster.Namespace && config.IsOursOnHost(service.Labels, e.VCluster) {
			report(onHost("Service", kubename.Of(service)), "made this Service")
		}
	}
	for _, twin := range e.Host.Twins(e.VCluster) {
		for _, slice := range e.Host.Slices[twin.Ref] {
			if slice.Labels[vcluster.LabelControlledBy] == config.ControlledBy && slice.Annotations[vcluster.AnnotationUID] != "" {
				report(onHost("EndpointSlice", kubename.Of(slice)), "took over this copy of a tenant's slice")
			}
		}
	}
}

func (s syncer) unservedRemedy() string {
	if s.sidecar == settings.Released {
		return "Read why the sidecar has not handed it back: " + s.log + ". To serve it again, take --release out of its args."
	}
	return "To serve it again, " + addSidecar + ". To give it back to vCluster, run the sidecar once with `args: [sidecar, --release]`."
}
