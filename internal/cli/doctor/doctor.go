// Package doctor finds what keeps names from working inside a vCluster and on its host, and what an
// install would break. It only reads.
package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Check names a kind of finding. Scripts match on these, so they must not change.
type Check string

// The checks.
const (
	MissingKubeDNS          Check = "missing-kube-dns"
	KubeDNSNotReady         Check = "kube-dns-not-ready"
	NamespaceNotWatched     Check = "namespace-not-watched"
	WrongVCluster           Check = "wrong-vcluster"
	QuotaUsedUp             Check = "quota-used-up"
	MissingTwin             Check = "missing-twin"
	LostEndpoints           Check = "lost-endpoints"
	DanglingAlias           Check = "dangling-alias"
	LoopingAlias            Check = "looping-alias"
	NeedsAllowHost          Check = "needs-allow-host"
	IngressToAlias          Check = "ingress-to-alias"
	AliasToExposedName      Check = "alias-to-exposed-name"
	ReplicaNotTakenOver     Check = "replica-not-taken-over"
	ReplicaWithoutEndpoints Check = "replica-without-endpoints"
	ReplicaDegraded         Check = "replica-degraded"
	ReplicaBlocked          Check = "replica-blocked"
	DNSUnreachable          Check = "dns-unreachable"
	WrongAnswer             Check = "wrong-answer"
	NotChecked              Check = "not-checked"
)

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

func (o Object) String() string {
	where := "(inside)"
	if o.Side == explain.Host {
		where = "(on the host)"
	}
	return strings.Join(strings.Fields(o.Kind+" "+strings.Trim(o.Namespace+"/"+o.Name, "/")+" "+where), " ")
}

// Finding is one fault.
type Finding struct {
	Check   Check  `json:"check"`
	Object  Object `json:"object"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Report is the result of an examination.
type Report struct {
	VCluster string                             `json:"vcluster"`
	Settings map[explain.Side]snapshot.Settings `json:"settings"`
	// Services counts the vCluster's, and Answers the replies of DNS servers that were compared.
	Services int       `json:"services"`
	Answers  int       `json:"answers"`
	Findings []Finding `json:"findings"`
}

func (r Report) String() string {
	lines := []string{
		"vCluster " + r.VCluster,
		"  inside: " + r.Settings[explain.Inside].String(),
		"  host:   " + r.Settings[explain.Host].String(),
	}
	for _, f := range r.Findings {
		lines = append(lines, "", fmt.Sprintf("%s: %s", f.Check, f.Object), "  "+f.Problem, "  Remedy: "+f.Remedy)
	}
	checked := plural(r.Services, "Service")
	if r.Answers > 0 {
		checked += " and " + plural(r.Answers, "DNS answer")
	}
	return strings.Join(append(lines, "", fmt.Sprintf("Checked %s: %s.\n", checked, plural(len(r.Findings), "finding"))), "\n")
}

func plural(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// Servers are DNS servers whose real answers are to be checked.
type Servers struct {
	Inside, Host []netip.AddrPort
}

type exam struct {
	*explain.Tracer
	result Report
}

// Examine runs every check, the gravest first. The snapshot must have both sides.
func Examine(ctx context.Context, s *snapshot.Snapshot, servers Servers) Report {
	e := &exam{Tracer: explain.NewTracer(s), result: Report{
		VCluster: s.VCluster.String(), Settings: explain.SettingsOf(s), Services: len(s.Inside.Services), Findings: []Finding{},
	}}
	e.checkDNSService()
	e.checkSettings()
	e.checkQuotas(ctx)
	e.checkTwins()
	e.checkLostEndpoints()
	e.checkAliases()
	e.checkHostTargets()
	e.checkIngresses(ctx)
	e.checkExposedNames()
	e.checkReplicas()
	e.checkReplicaEgress(ctx)
	for _, server := range servers.Inside {
		e.checkAnswers(ctx, explain.Inside, server)
	}
	for _, server := range servers.Host {
		e.checkAnswers(ctx, explain.Host, server)
	}
	return e.result
}

func (e *exam) report(check Check, object Object, problem, remedy string) {
	e.result.Findings = append(e.result.Findings, Finding{check, object, problem, remedy})
}

// notChecked is a finding, so that a partial examination never reads as a clean one.
func (e *exam) notChecked(object Object, err error) {
	e.report(NotChecked, object, fmt.Sprintf("A check was left out: %v.", err), "Run doctor again as a user who can read that.")
}

func (e *exam) twin(virtual kubename.Ref) *index.Service {
	return e.Host.Index.Twin(vcluster.Origin{VCluster: e.VCluster, Virtual: virtual})
}

func (e *exam) checkSettings() {
	settings := e.Inside.Settings
	if settings.Config.Inside != e.VCluster {
		e.report(WrongVCluster, inside("Corefile", kubename.Ref{}),
			fmt.Sprintf("%s says `inside %s`, so this vCluster's host names do not answer inside it.", settings.From, settings.Config.Inside),
			fmt.Sprintf("Run vclusterdns values with --vcluster %s, and apply the result.", e.VCluster))
	}
	if host := e.Host.Settings; host.Elsewhere {
		e.report(NamespaceNotWatched, onHost("Corefile", kubename.Ref{}),
			fmt.Sprintf("%s does not watch the namespace %s, so this vCluster's aliases do not resolve on the host.", host.From, e.VCluster.Namespace),
			fmt.Sprintf("Add %s to the `host` line there, or to resolver.namespaces in the chart.", e.VCluster.Namespace))
	}
	if settings.Unread != nil {
		e.notChecked(inside("Corefile", kubename.Ref{}), settings.Unread)
	}
	if host := e.Host.Settings; host.Unread != nil {
		e.notChecked(onHost("Corefile", kubename.Ref{}), host.Unread)
	}
}
