package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func aliasesOf(cluster *snapshot.Cluster) []*index.Service {
	var aliases []*index.Service
	for _, object := range cluster.Services {
		if service := cluster.Index.Service(kubename.Of(object)); service != nil && service.IsAlias() {
			aliases = append(aliases, service)
		}
	}
	return aliases
}

// twinAliases returns the aliases of every vCluster, since one resolver on the host serves them all.
// With --all each vCluster gets an exam, so it then returns only this one's.
func (e *exam) twinAliases() []*index.Service {
	if e.FromTwins {
		return slices.DeleteFunc(slices.Clone(e.Host.Twins(e.VCluster)), func(twin *index.Service) bool { return !twin.IsAlias() })
	}
	return slices.DeleteFunc(aliasesOf(e.Host), func(alias *index.Service) bool { return alias.Origin == nil })
}

func (e *exam) checkAliases() {
	for _, alias := range aliasesOf(e.Inside) {
		chain := e.Trace(snapshot.Inside, e.Inside.Settings.Name(alias.Ref), dns.TypeA)
		e.checkMeaning(alias, chain)
		if last := chain.Last().Step; chain.Outcome == resolve.Outside && last.Reason == resolve.ReasonZone {
			// For a target such as web.shop.cluster.local, the server asks itself.
			if e.Trace(snapshot.Inside, last.Name, dns.TypeA).Broken() && !e.Diverts(last.Name) {
				chain.Outcome = resolve.Dangling
			}
		}
		if e.FromTwins {
			e.checkChainFromTwins(alias, chain)
		} else {
			e.checkChain(alias, chain)
		}
	}
}

func (e *exam) checkChain(alias *index.Service, chain snapshot.Chain) {
	target, object := snapshot.ExternalName(alias), inside("Service", alias.Ref)
	switch {
	case chain.Outcome == resolve.Loop:
		e.report(Error, LoopingAlias, object, "This alias to %s gets SERVFAIL: %s.", target, chain.WhyBroken()).
			fix("Point one alias of the chain at a Service that has an address: vclusterdns explain %s shows the chain.", alias).
			causedBy(chain.WhyBroken())
	case chain.Broken():
		e.reportDangling(Error, alias, chain, "gets NXDOMAIN inside: "+chain.WhyBroken())
	case chain.Outcome == resolve.NextPlugin && chain.Last().Step.Reason == resolve.ReasonMissing:
		e.reportDangling(Error, alias, chain, "is left to the next plugins: "+chain.WhyBroken())
	case chain.Rcode == "" && lastAlias(chain) == alias && !e.Diverts(alias.Target):
		if meant := e.spell().nearest(alias); meant != "" {
			// Only an upstream knows whether a short name exists. One with a domain was surely meant for the cluster.
			e.report(errorIf(strings.Contains(meant+".", ".svc.")), MisspeltTarget, object,
				"Its target %s is asked of the upstream as an outside name, but is nearly a Service's.", target).
				fix("The nearest name is %s. If that was meant: %s", meant, e.retarget(alias, meant))
		}
	}
}

// checkChainFromTwins allows for an inside that has no endpoints, and none of vCluster's own replicas.
func (e *exam) checkChainFromTwins(alias *index.Service, chain snapshot.Chain) {
	onHost, end := e.Trace(snapshot.Host, e.TranslatedName(alias.Ref), dns.TypeA), chain.Last().Step
	switch {
	case onHost.Rcode != "" && !onHost.Broken():
		// The twin resolves, so the alias does.
	case end.Service != nil && (end.Service.HostLabel == "" || !chain.Broken()):
		// It ends at a Service that answers, or at a replica, whose endpoints the host does not show.
	case end.Service != nil && chain.Outcome != resolve.Loop:
		e.checkChain(alias, onHost) // Only the twin has the endpoints.
	case !chain.Broken() || end.Reason != resolve.ReasonMissing:
		e.checkChain(alias, chain)
	case e.hostServiceNamed(end.Name) == nil: // checkHostTargets reports a target that is a host Service.
		e.checkUnseenTarget(alias, chain)
	}
}

// checkUnseenTarget is for a chain that ends at a name with no twin, which vCluster's fromHost list may explain.
func (e *exam) checkUnseenTarget(alias *index.Service, chain snapshot.Chain) {
	_, ref, ok := snapshot.SplitName(chain.Last().Step.Name, e.Inside.Settings.Domains()...)
	if !ok || e.Inside.Service(ref) != nil {
		e.checkChain(alias, chain)
		return
	}
	own, err := e.vclusterConfig()
	e.skipIf(err, "whether an alias leads to one of vCluster's own replicas")
	if err != nil {
		e.reportDangling(Warning, alias, chain,
			"leads to no Service that the host shows. It works only if that is one of vCluster's own replicas")
	} else if !slices.ContainsFunc(own.Lists.Mappings, func(m config.Mapping) bool { return m.To == ref }) {
		e.checkChain(alias, chain)
	}
}

// lastAlias returns the alias whose target ends a chain inside, or nil.
func lastAlias(chain snapshot.Chain) *index.Service {
	for _, hop := range slices.Backward(chain.Hops) {
		if hop.Side == snapshot.Inside && hop.Target != "" {
			return hop.Step.Service
		}
	}
	return nil
}

func (e *exam) reportDangling(severity Severity, alias *index.Service, chain snapshot.Chain, outcome string) {
	f := e.report(severity, DanglingAlias, inside("Service", alias.Ref), "This alias to %s %s.", snapshot.ExternalName(alias), outcome).
		causedBy(chain.WhyBroken())
	last := chain.Last()
	hostService := e.hostServiceNamed(last.Step.Name)
	switch {
	case last.Step.Reason == resolve.ReasonAddress:
		f.fix("An alias takes a name. For an address, use a Service without a selector, and an EndpointSlice.")
	case last.Step.Service != nil:
		f.fix("Get the pod or a backend of %s ready, or correct the externalName.", cmp.Or(last.TwinOf, last.Service))
	case hostService != nil:
		f.fix("That is a Service of the host. To reach it from inside, replicate it, "+
			"or add `map service %s host-service %[1]s` to the annotation %[2]s of the vCluster's DNS pods.",
			hostService.Ref, corefile.OptionsAnnotation)
	default:
		f.fix("Create what it points at, correct the externalName, or delete the alias.")
		if wrong := lastAlias(chain); wrong != nil {
			if meant := cmp.Or(e.spell().nearest(wrong), e.spell().elsewhere(wrong)); meant != "" {
				f.fix("The nearest name is %s. If that was meant: %s", meant, e.retarget(wrong, meant))
			}
		}
	}
}

// outsideSuffixes end names that a network's own DNS, or the Internet's, is likely to have. Most other
// top-level domains, such as shop, dev and prod, are far more often a namespace's name.
var outsideSuffixes = strings.Fields("internal intranet private corp home lan local localdomain consul com net org edu gov io")

// checkMeaning finds a short target that stock asks of an upstream, and that the install will read as a Service.
func (e *exam) checkMeaning(alias *index.Service, chain snapshot.Chain) {
	settings := e.Inside.Settings
	if settings.Installed || cmp.Or(settings.Unread, settings.Broken) != nil || len(chain.Hops) < 2 {
		return
	}
	labels, next := dns.SplitDomainName(alias.Target), chain.Hops[1]
	if next.Service == "" || next.Side != snapshot.Inside || slices.Contains(labels, "svc") {
		return
	}
	target := snapshot.ExternalName(alias)
	if slices.Contains(outsideSuffixes, labels[len(labels)-1]) || e.Diverts(alias.Target) {
		e.report(Warning, AliasChanges, inside("Service", alias.Ref),
			"The install changes what this alias means. Today its target %s is an outside name, and then it will be the Service %s.",
			target, next.Service).
			fix("To keep the outside name, end it with a dot: %s.", e.retarget(alias, alias.Target)).
			fix("If the Service was meant, write %s.", next.Name).
			causedBy(target)
	}
}

func (e *exam) retarget(alias *index.Service, target string) string {
	return kubectl(e.Inside, alias.Namespace, `patch service %s -p '{"spec":{"externalName":%q}}'`, alias.Name, target)
}

// hostServiceNamed returns the Service that a full name leads to on a host without our options.
func (e *exam) hostServiceNamed(name string) *index.Service {
	return e.ServiceOnHost(name, resolve.Config{Zones: e.Host.Settings.Config.Zones})
}

// reportTwinAlias starts a finding about an alias on the host, which may be another vCluster's.
func (e *exam) reportTwinAlias(severity Severity, check Check, alias *index.Service, predicate string) *Finding {
	f := e.report(severity, check, onHost("Service", alias.Ref), "The alias %s of the vCluster %s %s",
		alias.Origin.Virtual, alias.Origin.VCluster, predicate)
	f.VCluster = alias.Origin.VCluster.String()
	return f
}

func (e *exam) checkHostTargets() {
	host := e.Host.Settings
	for _, alias := range e.twinAliases() {
		reached := e.hostServiceNamed(alias.Target)
		if reached == nil || e.TargetOnHost(alias, host.Config).Reason != resolve.ReasonMissing {
			continue
		}
		allowed := host.Config
		allowed.AllowHost = map[resolve.Allowance]bool{{VCluster: alias.Origin.VCluster, Namespace: reached.Namespace}: true}
		if e.TargetOnHost(alias, allowed).Service != reached {
			continue
		}
		problem := "resolves on the host only because %s is a host Service's name. " +
			"vclusterdns keeps an alias within its vCluster, so it will stop resolving there."
		if host.Installed {
			problem = "does not resolve on the host: %s is a host Service's name, and vclusterdns keeps an alias within its vCluster."
		}
		f := e.reportTwinAlias(errorIf(host.Installed), NeedsAllowHost, alias, fmt.Sprintf(problem, snapshot.ExternalName(alias))).
			fix("If this vCluster may reach that whole namespace, add `allow_host %s %s` to the host's vclusterdns block, "+
				"or to resolver.allowHost in the chart.", alias.Origin.VCluster, reached.Namespace).
			causedBy(reached.Namespace)
		if reached.Origin != nil {
			f.fix("That opens every Service of the vCluster %s to it.", reached.Origin.VCluster)
		}
	}
}

func (e *exam) checkExposedNames() {
	foreign := maps.Collect(e.Host.Resolver.ForeignAliases())
	for _, alias := range e.twinAliases() {
		if reached := foreign[alias]; reached != nil {
			problem := "points at %s, which `expose` gives to another vCluster. An Ingress in front of it sends its traffic to %s."
			e.reportTwinAlias(Warning, AliasToExposedName, alias, fmt.Sprintf(problem, snapshot.ExternalName(alias), reached.Ref)).
				fix("Have its owner write the target as a translated name, or stop exposing that namespace.").
				causedBy(reached.String())
		}
	}
}
