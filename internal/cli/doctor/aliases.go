package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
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

// hostAliases are every vCluster's, since one resolver on the host serves them all. Where each
// vCluster gets an exam, they are this one's.
func (e *exam) hostAliases() []*index.Service {
	if e.hostOnly {
		return slices.DeleteFunc(slices.Clone(e.Host.Twins(e.VCluster)), func(twin *index.Service) bool { return !twin.IsAlias() })
	}
	return aliasesOf(e.Host)
}

func (e *exam) checkAliases() {
	for _, alias := range aliasesOf(e.Inside) {
		chain := e.Trace(explain.Inside, e.Inside.Settings.Name(alias.Ref), dns.TypeA)
		if chain.Outcome == resolve.Outside && chain.Last().Step.Reason == resolve.ReasonZone {
			// Such as web.shop.cluster.local: the server asks itself.
			if again := e.Trace(explain.Inside, chain.Last().Step.Name, dns.TypeA); again.Broken() {
				chain.Outcome = resolve.Dangling
			}
		}
		if e.hostOnly {
			// Only the host has the endpoints, and none of a replica.
			onHost, end := e.Trace(explain.Host, e.Host.Settings.Name(e.HostService(alias.Ref)), dns.TypeA), chain.Last().Step.Service
			if onHost.Rcode != "" && !onHost.Broken() || end != nil && (end.HostLabel == "" || !chain.Broken()) {
				continue
			}
			if end != nil && chain.Outcome != resolve.Loop {
				chain = onHost
			}
		}
		e.checkChain(alias, chain)
	}
}

func (e *exam) checkChain(alias *index.Service, chain explain.Chain) {
	target, object, last := explain.ExternalName(alias), inside("Service", alias.Ref), chain.Last().Step
	switch {
	case chain.Outcome == resolve.Loop:
		e.report(Error, LoopingAlias, object, fmt.Sprintf("This alias to %s gets SERVFAIL: %s.", target, chain.WhyLoop()),
			"Point one alias of the chain at a Service that has an address: vclusterdns explain "+alias.String()+" shows the chain.")
	case e.hostOnly && chain.Broken() && last.Reason == resolve.ReasonMissing:
		// The host does not show vCluster's own replicas, and checkHostTargets speaks of the host's Services.
		if e.hostServiceNamed(last.Name) == nil {
			e.report(Error, DanglingAlias, object, fmt.Sprintf("This alias to %s gets NXDOMAIN on the host, and inside too unless it leads to one of vCluster's own replicas.", target),
				e.danglingRemedy(chain))
		}
	case chain.Broken():
		e.report(Error, DanglingAlias, object, fmt.Sprintf("This alias to %s gets NXDOMAIN inside: %s.", target, chain.WhyMissing()), e.danglingRemedy(chain))
	case chain.Outcome == resolve.NextPlugin && last.Reason == resolve.ReasonMissing:
		e.report(Error, DanglingAlias, object, fmt.Sprintf("This alias to %s is left to the next plugins: %s.", target, chain.WhyMissing()), e.danglingRemedy(chain))
	case chain.Rcode == "" && lastAlias(chain) == alias:
		if meant := e.spell().nearest(alias); meant != "" {
			// Only an upstream knows whether a short name exists. One with a domain was surely meant for the cluster.
			e.report(errorIf(strings.Contains(meant+".", ".svc.")), MisspeltTarget, object,
				fmt.Sprintf("Its target %s is asked of the upstream as an outside name, but is nearly a Service's.", target), e.retarget(alias, meant))
		}
	}
}

// lastAlias returns the one whose target ends a chain inside, or nil.
func lastAlias(chain explain.Chain) *index.Service {
	for _, hop := range slices.Backward(chain.Hops) {
		if hop.Side == explain.Inside && hop.Target != "" {
			return hop.Step.Service
		}
	}
	return nil
}

func (e *exam) danglingRemedy(chain explain.Chain) string {
	last, alias := chain.Last(), lastAlias(chain)
	switch hostService := e.hostServiceNamed(last.Step.Name); {
	case last.Step.Reason == resolve.ReasonAddress:
		return "An alias takes a name. For an address, use a Service without a selector, and an EndpointSlice."
	case last.Step.Service != nil:
		return "Get the pod or a backend of " + cmp.Or(last.TwinOf, last.Service) + " ready, or correct the externalName."
	case hostService != nil:
		return fmt.Sprintf("That is a Service of the host. To reach it from inside, replicate it, or add `map service %s host-service %[1]s` to the vCluster's Corefile.", hostService.Ref)
	}
	const otherwise = "Create what it points at, correct the externalName, or delete the alias."
	if alias != nil {
		if meant := cmp.Or(e.spell().nearest(alias), e.spell().elsewhere(alias)); meant != "" {
			return otherwise + " " + e.retarget(alias, meant)
		}
	}
	return otherwise
}

func (e *exam) retarget(alias *index.Service, target string) string {
	return fmt.Sprintf("The nearest name is %s. If that was meant: %s", target,
		kubectl(e.Inside, alias.Namespace, `patch service %s -p '{"spec":{"externalName":%q}}'`, alias.Name, target))
}

// hostServiceNamed returns the Service that a full name leads to on a host without our options.
func (e *exam) hostServiceNamed(name string) *index.Service {
	if name == "" {
		return nil
	}
	_, _, steps := resolve.New(resolve.Config{Zones: e.Host.Settings.Config.Zones}, e.Host.Index).Explain(name, dns.TypeA)
	return steps[0].Service
}

func (e *exam) checkHostTargets() {
	for _, alias := range e.hostAliases() {
		if alias.Origin == nil || e.TargetOnHost(alias, e.Host.Settings.Config).Reason != resolve.ReasonMissing {
			continue
		}
		reached := e.hostServiceNamed(alias.Target)
		if reached == nil {
			continue
		}
		allowed := e.Host.Settings.Config
		allowed.AllowHost = map[resolve.Allowance]bool{{VCluster: alias.Origin.VCluster, Namespace: reached.Namespace}: true}
		if e.TargetOnHost(alias, allowed).Service != reached {
			continue
		}
		problem := "%s resolves on the host only because %s is a host Service's name. vclusterdns keeps an alias within its vCluster, so it will stop resolving there."
		if e.Host.Settings.Installed {
			problem = "%s does not resolve on the host: %s is a host Service's name, and vclusterdns keeps an alias within its vCluster."
		}
		remedy := fmt.Sprintf("If this vCluster may reach that whole namespace, add `allow_host %s %s` to the host's vclusterdns block, or to resolver.allowHost in the chart.",
			alias.Origin.VCluster, reached.Namespace)
		if reached.Origin != nil {
			remedy += " That opens every Service of the vCluster " + reached.Origin.VCluster.String() + " to it."
		}
		e.add(Finding{NeedsAllowHost, errorIf(e.Host.Settings.Installed), alias.Origin.VCluster.String(), onHost("Service", alias.Ref), fmt.Sprintf(problem, describeAlias(alias), explain.ExternalName(alias)), remedy})
	}
}

func describeAlias(twin *index.Service) string {
	return fmt.Sprintf("The alias %s of the vCluster %s", twin.Origin.Virtual, twin.Origin.VCluster)
}

func (e *exam) checkExposedNames() {
	foreign := maps.Collect(e.Host.Resolver().ForeignAliases())
	for _, alias := range e.hostAliases() {
		if reached := foreign[alias]; reached != nil {
			e.add(Finding{AliasToExposedName, Warning, alias.Origin.VCluster.String(), onHost("Service", alias.Ref),
				fmt.Sprintf("%s points at %s, which `expose` gives to another vCluster. An Ingress in front of it sends its traffic to %s.",
					describeAlias(alias), explain.ExternalName(alias), reached.Ref),
				"Have its owner write the target as a host name, or stop exposing that namespace."})
		}
	}
}
