package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Check names a kind of finding. Scripts match on these, so they must not change.
type Check string

// The checks.
const (
	MissingKubeDNS          Check = "missing-kube-dns"
	KubeDNSNotReady         Check = "kube-dns-not-ready"
	ResolverNotReady        Check = "resolver-not-ready"
	EndpointSyncNotReady    Check = "endpoint-sync-not-ready"
	RouteWebhookNotReady    Check = "route-webhook-not-ready"
	RolloutStuck            Check = "rollout-stuck"
	PodNotReady             Check = "pod-not-ready"
	WrongImage              Check = "wrong-image"
	MissingPlugin           Check = "missing-plugin"
	BrokenCorefile          Check = "broken-corefile"
	DropInRefused           Check = "drop-in-refused"
	NoReload                Check = "no-reload"
	WrongVCluster           Check = "wrong-vcluster"
	NamespaceNotWatched     Check = "namespace-not-watched"
	MissingVirtualDomain    Check = "missing-virtual-domain"
	NotForwarded            Check = "not-forwarded"
	ForwardToNowhere        Check = "forward-to-nowhere"
	ForwardLoop             Check = "forward-loop"
	DNSBlocked              Check = "dns-blocked"
	QuotaUsedUp             Check = "quota-used-up"
	MissingTwin             Check = "missing-twin"
	LostEndpoints           Check = "lost-endpoints"
	TwinWithoutEndpoints    Check = "twin-without-endpoints"
	DanglingAlias           Check = "dangling-alias"
	MisspeltTarget          Check = "misspelt-target"
	LoopingAlias            Check = "looping-alias"
	NeedsAllowHost          Check = "needs-allow-host"
	AliasToExposedName      Check = "alias-to-exposed-name"
	IngressToAlias          Check = "ingress-to-alias"
	RouteToAlias            Check = "route-to-alias"
	RouteToReplica          Check = "route-to-replica"
	ReplicaNotTakenOver     Check = "replica-not-taken-over"
	ReplicaWithoutEndpoints Check = "replica-without-endpoints"
	ReplicaDegraded         Check = "replica-degraded"
	ReplicaBlocked          Check = "replica-blocked"
	BrokenMappings          Check = "broken-mappings"
	MissingSource           Check = "missing-source"
	MappingNotServed        Check = "mapping-not-served"
	DNSUnreachable          Check = "dns-unreachable"
	WrongAnswer             Check = "wrong-answer"
	NotChecked              Check = "not-checked"
)

// Checks lists every Check.
func Checks() []Check {
	return []Check{
		MissingKubeDNS, KubeDNSNotReady, ResolverNotReady, EndpointSyncNotReady, RouteWebhookNotReady, RolloutStuck, PodNotReady,
		WrongImage, MissingPlugin, BrokenCorefile, DropInRefused, NoReload, WrongVCluster, NamespaceNotWatched, MissingVirtualDomain,
		NotForwarded, ForwardToNowhere, ForwardLoop, DNSBlocked, QuotaUsedUp, MissingTwin, LostEndpoints, TwinWithoutEndpoints,
		DanglingAlias, MisspeltTarget, LoopingAlias, NeedsAllowHost, AliasToExposedName, IngressToAlias, RouteToAlias, RouteToReplica,
		ReplicaNotTakenOver, ReplicaWithoutEndpoints, ReplicaDegraded, ReplicaBlocked, BrokenMappings, MissingSource, MappingNotServed,
		DNSUnreachable, WrongAnswer, NotChecked,
	}
}

// Severity says how urgent a finding is.
type Severity string

// The severities.
const (
	// Error is for a name or a route that fails now, and for a server that cannot run.
	Error   Severity = "error"
	Warning Severity = "warning"
)

func errorIf(failsNow bool) Severity {
	if failsNow {
		return Error
	}
	return Warning
}

// Object is what a finding is about.
type Object struct {
	Side      explain.Side `json:"side"`
	Kind      string       `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name,omitempty"`
}

func inside(kind string, ref kubename.Ref) Object {
	return Object{explain.Inside, kind, ref.Namespace, ref.Name}
}

func onHost(kind string, ref kubename.Ref) Object {
	return Object{explain.Host, kind, ref.Namespace, ref.Name}
}

func (o Object) path() string { return strings.Trim(o.Namespace+"/"+o.Name, "/") }

func (o Object) String() string {
	where := "(inside)"
	if o.Side == explain.Host {
		where = "(on the host)"
	}
	return strings.Join(strings.Fields(o.Kind+" "+o.path()+" "+where), " ")
}

// Finding is one fault.
type Finding struct {
	Check    Check    `json:"check"`
	Severity Severity `json:"severity"`
	// VCluster is empty for a fault of something that serves the whole host.
	VCluster string `json:"vcluster,omitempty"`
	Object   Object `json:"object"`
	Problem  string `json:"problem"`
	Remedy   string `json:"remedy"`
}

// Ignore leaves findings out.
type Ignore struct {
	check Check
	// path is that of an object or a vCluster. Empty means any.
	path string
}

// ParseIgnore reads CHECK[:NS/NAME].
func ParseIgnore(text string) (Ignore, error) {
	check, path, scoped := strings.Cut(text, ":")
	if !slices.Contains(Checks(), Check(check)) {
		nearest := slices.MinFunc(Checks(), func(a, b Check) int { return distance(check, string(a)) - distance(check, string(b)) })
		return Ignore{}, fmt.Errorf("has no check %q; the nearest is %s", check, nearest)
	}
	if namespace, name, _ := strings.Cut(path, "/"); scoped && (!kubename.IsLabel(namespace) || name == "" || strings.Contains(name, "/")) {
		return Ignore{}, fmt.Errorf("wants CHECK or CHECK:NS/NAME, got %q", text)
	}
	return Ignore{Check(check), path}, nil
}

func (i Ignore) covers(f Finding) bool {
	return i.check == f.Check && (i.path == "" || i.path == f.Object.path() || i.path == f.VCluster)
}
