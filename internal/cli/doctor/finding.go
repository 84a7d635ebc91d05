package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Check names a kind of finding. Scripts match on these, so they must not change.
type Check string

// The checks.
var (
	ControlPlaneNotReady    = newCheck("control-plane-not-ready")
	MissingKubeDNS          = newCheck("missing-kube-dns")
	KubeDNSNotReady         = newCheck("kube-dns-not-ready")
	ResolverNotReady        = newCheck("resolver-not-ready")
	EndpointSyncNotReady    = newCheck("endpoint-sync-not-ready")
	RouteWebhookNotReady    = newCheck("route-webhook-not-ready")
	RolloutStuck            = newCheck("rollout-stuck")
	PodNotReady             = newCheck("pod-not-ready")
	WrongImage              = newCheck("wrong-image")
	MissingPlugin           = newCheck("missing-plugin")
	BrokenCorefile          = newCheck("broken-corefile")
	DropInRefused           = newCheck("drop-in-refused")
	BrokenOption            = newCheck("broken-option")
	NoReload                = newCheck("no-reload")
	StaleCorefile           = newCheck("stale-corefile")
	WrongPort               = newCheck("wrong-port")
	NotImported             = newCheck("not-imported")
	WrongVCluster           = newCheck("wrong-vcluster")
	NamespaceNotWatched     = newCheck("namespace-not-watched")
	MissingVirtualDomain    = newCheck("missing-virtual-domain")
	NotForwarded            = newCheck("not-forwarded")
	ForwardToNowhere        = newCheck("forward-to-nowhere")
	ForwardLoop             = newCheck("forward-loop")
	DNSBlocked              = newCheck("dns-blocked")
	QuotaUsedUp             = newCheck("quota-used-up")
	MissingTwin             = newCheck("missing-twin")
	LostEndpoints           = newCheck("lost-endpoints")
	TwinWithoutEndpoints    = newCheck("twin-without-endpoints")
	UntranslatedSlice       = newCheck("untranslated-slice")
	DanglingAlias           = newCheck("dangling-alias")
	MisspeltTarget          = newCheck("misspelt-target")
	LoopingAlias            = newCheck("looping-alias")
	AliasChanges            = newCheck("alias-changes")
	NeedsAllowHost          = newCheck("needs-allow-host")
	AliasToExposedName      = newCheck("alias-to-exposed-name")
	IngressToAlias          = newCheck("ingress-to-alias")
	RouteToAlias            = newCheck("route-to-alias")
	MissingGrant            = newCheck("missing-grant")
	RouteToReplica          = newCheck("route-to-replica")
	RouteTooLarge           = newCheck("route-too-large")
	ReplicaNotTakenOver     = newCheck("replica-not-taken-over")
	ReplicaWithoutEndpoints = newCheck("replica-without-endpoints")
	ReplicaDegraded         = newCheck("replica-degraded")
	ReplicaBlocked          = newCheck("replica-blocked")
	ReplicaNotServed        = newCheck("replica-not-served")
	SidecarWaiting          = newCheck("sidecar-waiting")
	SidecarStandingDown     = newCheck("sidecar-standing-down")
	BrokenMappings          = newCheck("broken-mappings")
	MissingSource           = newCheck("missing-source")
	MappingNotServed        = newCheck("mapping-not-served")
	MissingSelector         = newCheck("missing-selector")
	AddressChanges          = newCheck("address-changes")
	HostServiceNotServed    = newCheck("host-service-not-served")
	DNSUnreachable          = newCheck("dns-unreachable")
	WrongAnswer             = newCheck("wrong-answer")
	NotChecked              = newCheck("not-checked")
)

// Checks lists every Check.
var Checks []Check

func newCheck(name Check) Check {
	Checks = append(Checks, name)
	return name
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
	Side      snapshot.Side `json:"side"`
	Kind      string        `json:"kind"`
	Namespace string        `json:"namespace,omitempty"`
	Name      string        `json:"name,omitempty"`
}

func inside(kind string, ref kubename.Ref) Object {
	return Object{snapshot.Inside, kind, ref.Namespace, ref.Name}
}

func onHost(kind string, ref kubename.Ref) Object {
	return Object{snapshot.Host, kind, ref.Namespace, ref.Name}
}

func (o Object) path() string { return strings.Trim(o.Namespace+"/"+o.Name, "/") }

func (o Object) String() string {
	where := "(inside)"
	if o.Side == snapshot.Host {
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

	// cause, if set, is the same in findings that differ in their words and are mended at one place.
	cause string
}

// fix adds a sentence to the remedy.
func (f *Finding) fix(format string, args ...any) *Finding {
	f.Remedy = strings.TrimSpace(f.Remedy + " " + fmt.Sprintf(format, args...))
	return f
}

// causedBy lets the text show the findings that have this cause as one.
func (f *Finding) causedBy(cause string) *Finding {
	f.cause = cause
	return f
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
	if !slices.Contains(Checks, Check(check)) {
		nearest := slices.MinFunc(Checks, func(a, b Check) int { return distance(check, string(a)) - distance(check, string(b)) })
		return Ignore{}, fmt.Errorf("has no check %q; the nearest is %s", check, nearest)
	}
	namespace, name, _ := strings.Cut(path, "/")
	if scoped && (!kubename.IsLabel(namespace) || name == "" || strings.Contains(name, "/")) {
		return Ignore{}, fmt.Errorf("wants CHECK or CHECK:NS/NAME, got %q", text)
	}
	return Ignore{Check(check), path}, nil
}

func (f *Finding) isIgnoredBy(i Ignore) bool {
	return i.check == f.Check && (i.path == "" || i.path == f.Object.path() || i.path == f.VCluster)
}
