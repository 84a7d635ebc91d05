package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/miekg/dns"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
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

func (e *exam) checkAliases() {
	for _, alias := range aliasesOf(e.Inside) {
		chain := e.Trace(explain.Inside, e.Inside.Settings.Name(alias.Ref), dns.TypeA)
		target, object := explain.ExternalName(alias), inside("Service", alias.Ref)
		switch {
		case chain.Outcome == resolve.Loop:
			e.report(LoopingAlias, object, fmt.Sprintf("This alias to %s gets SERVFAIL: %s.", target, chain.WhyLoop()),
				"Point one alias of the chain at a Service that has an address: vclusterdns explain "+alias.String()+" shows the chain.")
		case chain.Broken():
			e.report(DanglingAlias, object, fmt.Sprintf("This alias to %s gets NXDOMAIN inside: %s.", target, chain.WhyMissing()), e.danglingRemedy(chain))
		case chain.Outcome == resolve.NextPlugin && chain.Last().Step.Reason == resolve.ReasonMissing:
			e.report(DanglingAlias, object, fmt.Sprintf("This alias to %s is left to the next plugins: %s.", target, chain.WhyMissing()), e.danglingRemedy(chain))
		}
	}
}

func (e *exam) danglingRemedy(chain explain.Chain) string {
	last := chain.Last()
	switch hostService := e.hostServiceNamed(last.Step.Name); {
	case last.Step.Reason == resolve.ReasonAddress:
		return "An alias takes a name. For an address, use a Service without a selector, and an EndpointSlice."
	case last.Step.Service != nil:
		return "Get the pod or a backend of " + last.Service + " ready, or correct the externalName."
	case hostService != nil:
		return fmt.Sprintf("That is a Service of the host. To reach it from inside, replicate it, or add `map service %s host-service %[1]s` to the vCluster's Corefile.", hostService.Ref)
	default:
		return "Create what it points at, correct the externalName, or delete the alias."
	}
}

// hostServiceNamed returns the Service that a full name leads to on a host without our options.
func (e *exam) hostServiceNamed(name string) *index.Service {
	if name == "" {
		return nil
	}
	_, _, steps := resolve.New(resolve.Config{Zones: e.Host.Settings.Config.Zones}, e.Host.Index).Explain(name, dns.TypeA)
	return steps[0].Service
}

// targetOnHost returns the hop that follows a twin alias, under a config.
func (e *exam) targetOnHost(alias *index.Service, config resolve.Config) resolve.Step {
	config.Namespaces = nil // the snapshot holds them all
	_, _, steps := resolve.New(config, e.Host.Index).Explain(e.Host.Settings.Name(alias.Ref), dns.TypeCNAME)
	return steps[min(1, len(steps)-1)]
}

// checkHostTargets looks at every vCluster's aliases, since one resolver on the host serves them all.
func (e *exam) checkHostTargets() {
	for _, alias := range aliasesOf(e.Host) {
		if alias.Origin == nil || e.targetOnHost(alias, e.Host.Settings.Config).Reason != resolve.ReasonMissing {
			continue
		}
		reached := e.hostServiceNamed(alias.Target)
		if reached == nil {
			continue
		}
		allowed := e.Host.Settings.Config
		allowed.AllowHost = map[resolve.Allowance]bool{{VCluster: alias.Origin.VCluster, Namespace: reached.Namespace}: true}
		if e.targetOnHost(alias, allowed).Service != reached {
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
		e.report(NeedsAllowHost, onHost("Service", alias.Ref), fmt.Sprintf(problem, describeAlias(alias), explain.ExternalName(alias)), remedy)
	}
}

func describeAlias(twin *index.Service) string {
	return fmt.Sprintf("The alias %s of the vCluster %s", twin.Origin.Virtual, twin.Origin.VCluster)
}

func (e *exam) checkIngresses(ctx context.Context) {
	namespace := e.VCluster.Namespace
	ingresses, err := snapshot.List[*networkingv1.Ingress](ctx, "ingresses.networking.k8s.io", "", e.Host.Client.NetworkingV1().Ingresses(namespace).List)
	if err != nil {
		e.notChecked(onHost("Ingress", kubename.Ref{Namespace: namespace}), err)
	}
	for _, ingress := range ingresses {
		for _, name := range backendNames(ingress) {
			alias := e.Host.Index.Service(kubename.Ref{Namespace: namespace, Name: name})
			if alias != nil && alias.IsAlias() && alias.Origin != nil && alias.Origin.VCluster == e.VCluster {
				e.checkIngressBackend(ingress, alias)
			}
		}
	}
}

func backendNames(ingress *networkingv1.Ingress) []string {
	names := map[string]bool{}
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			names[backend.Service.Name] = true
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (e *exam) checkIngressBackend(ingress *networkingv1.Ingress, alias *index.Service) {
	config := e.Host.Settings.Config
	meant, reached := e.targetOnHost(alias, config), e.asControllerReads(alias, config)
	// A target that is only a host Service's name works, and checkHostTargets speaks of it.
	if meant.Reason == resolve.ReasonOutside || meant.Reason == resolve.ReasonAddress || reached != nil && (reached == meant.Service || meant.Service == nil && reached.Origin == nil) {
		return
	}
	result := "finds nothing"
	if reached != nil {
		result = "reaches the host's " + reached.String() + " instead"
	}
	problem := fmt.Sprintf("Its backend is the alias %s. An ingress controller resolves the text %s on the host, and %s.", alias.Origin.Virtual, explain.ExternalName(alias), result)

	remedy := "The target has no host name. Point the alias at a synced Service's host name or, for a replica, at its source's name on the host."
	if meant.Service != nil {
		remedy = fmt.Sprintf("Inside the vCluster, set the externalName of %s to %s, which vclusterdns resolves there too.",
			alias.Origin.Virtual, strings.TrimSuffix(meant.Name, "."))
	}
	if meant.Service != nil && meant.Service.Origin != nil {
		virtual := meant.Service.Origin.Virtual.Namespace
		_, taken := config.Expose[virtual]
		config.Expose = map[string]vcluster.ID{virtual: e.VCluster}
		if !taken && virtual != "svc" && e.asControllerReads(alias, config) == meant.Service {
			remedy += fmt.Sprintf(" Or add `expose %s %s` to the host's vclusterdns block, or to resolver.expose in the chart.", e.VCluster, virtual)
			if len(config.Namespaces) > 0 {
				remedy += " That needs `host` without a list of namespaces."
			}
		}
	}
	e.report(IngressToAlias, onHost("Ingress", kubename.Of(ingress)), problem, remedy)
}

// asControllerReads returns the Service that the text of a target leads to, from a host pod in a
// namespace of its own.
func (e *exam) asControllerReads(alias *index.Service, config resolve.Config) *index.Service {
	config.Namespaces = nil
	resolver, names := resolve.New(config, e.Host.Index), []string{alias.Target}
	if domain := e.Host.Settings.Domain(); !alias.Absolute {
		names = append(names, alias.Target+"svc."+domain, alias.Target+domain)
	}
	for _, name := range names {
		if _, _, steps := resolver.Explain(name, dns.TypeCNAME); steps[0].Service != nil {
			return steps[0].Service
		}
	}
	return nil
}

func (e *exam) checkExposedNames() {
	foreign := maps.Collect(e.Host.Resolver().ForeignAliases())
	for _, alias := range aliasesOf(e.Host) {
		if reached := foreign[alias]; reached != nil {
			e.report(AliasToExposedName, onHost("Service", alias.Ref),
				fmt.Sprintf("%s points at %s, which `expose` gives to another vCluster. An Ingress in front of it sends its traffic to %s.",
					describeAlias(alias), explain.ExternalName(alias), reached.Ref),
				"Have its owner write the target as a host name, or stop exposing that namespace.")
		}
	}
}
