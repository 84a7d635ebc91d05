// Package doctor finds what keeps names from working inside a vCluster and on its host, and what an
// install would break. Each check is a method of exam that reads the snapshot and calls report.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Options say what else to check, and what to leave out.
type Options struct {
	// InsideDNS and HostDNS are servers whose real answers are to be checked.
	InsideDNS, HostDNS []netip.AddrPort
	Ignore             []Ignore
}

// Examine runs every check on one vCluster. The snapshot must have its inside.
func Examine(ctx context.Context, s *snapshot.Snapshot, options Options) Report {
	e := &exam{Snapshot: s, record: &record{}}
	report := Report{VCluster: e.describe()}
	e.checkHost()
	e.tenant = e.VCluster.String()
	e.checkControlPlane()
	e.checkVCluster()
	for _, server := range options.InsideDNS {
		report.Answers += e.checkAnswers(ctx, snapshot.Inside, server)
	}
	for _, server := range options.HostDNS {
		report.Answers += e.checkAnswers(ctx, snapshot.Host, server)
	}
	report.Results = e.results(options.Ignore)
	return report
}

// ExamineControlPlane looks on the host for the reason why a vCluster could not be read.
func ExamineControlPlane(s *snapshot.Snapshot, unread error, options Options) Report {
	e := &exam{Snapshot: s, record: &record{}, tenant: s.VCluster.String()}
	e.checkControlPlane()
	described := VCluster{Name: e.tenant, Mode: e.Mode, Settings: e.Settings()}
	return Report{VCluster: described, Unread: unread.Error(), Results: e.results(options.Ignore)}
}

// ExamineAll runs the checks that need the host alone, on what snapshot.TakeAll returned.
func ExamineAll(all []*snapshot.Snapshot, options Options) Fleet {
	var fleet Fleet
	shared := &record{}
	for _, s := range all {
		e := &exam{Snapshot: s, record: shared}
		described := e.describe()
		e.checkHost()
		e.tenant = e.VCluster.String()
		e.checkControlPlane()
		described.Paused = e.controlPlane.Paused
		if !described.Paused && s.Mode.HasTwins() {
			e.checkVCluster()
		}
		fleet.VClusters = append(fleet.VClusters, described)
	}
	fleet.Results = shared.results(options.Ignore)
	return fleet
}

// exam is the examination of one vCluster.
type exam struct {
	*snapshot.Snapshot
	*record
	// tenant goes on each finding. It is empty during the checks of the whole host.
	tenant string
	// syncer is what serves the vCluster's mappings.
	syncer       syncer
	controlPlane snapshot.ControlPlane
	spelling     *spelling
	grants       []neededGrants
}

func (e *exam) describe() VCluster {
	return VCluster{Name: e.VCluster.String(), Mode: e.Mode, Settings: e.Settings(), Services: len(e.Inside.Services)}
}

// checkHost looks at what serves every vCluster.
func (e *exam) checkHost() {
	if e.Mode != snapshot.Standalone {
		e.checkHostWorkloads()
		e.checkHostCorefile()
		e.checkForwards()
	}
}

func (e *exam) checkVCluster() {
	e.note(e.Notes()...)
	e.checkDNS()
	e.checkCorefile()
	e.checkEndpointSync() // The checks of aliases, routes and replicas read what this one finds.
	e.checkQuotas()
	e.checkAliases()
	if e.Mode.HasTwins() {
		e.checkHostServesVCluster()
		e.checkVirtualDomain()
		e.checkDNSEgress()
		e.checkHostTargets()
		e.checkExposedNames()
		e.checkRoutes()
		e.checkSlices()
		e.checkHostServices()
		e.writeGrants()
	}
	if e.FromTwins {
		return // The other checks need objects that only the inside has.
	}
	e.checkReplicas()
	if e.Mode.HasTwins() {
		e.checkCorefileCopy()
		e.checkTwins()
		e.checkEndpoints()
		e.checkReplicaEgress()
	}
}

// report records a finding with its problem. The caller goes on to give it a remedy, with fix.
func (e *exam) report(severity Severity, check Check, object Object, problem string, args ...any) *Finding {
	f := &Finding{Check: check, Severity: severity, VCluster: e.tenant, Object: object, Problem: fmt.Sprintf(problem, args...)}
	e.findings = append(e.findings, f)
	return f
}

// notCheckedIf makes a finding of an error, so that a partial examination never reads as a clean one.
func (e *exam) notCheckedIf(err error, object Object) {
	if err == nil {
		return
	}
	f := e.report(Warning, NotChecked, object, "A check was skipped: %v.", err).fix("Run doctor again as a user who can read that.")
	if e.FromTwins {
		// One list serves every vCluster, so its failure is reported once.
		f.VCluster, f.Object = "", onHost(object.Kind, kubename.Ref{})
	}
}

// record collects what one or more exams have to say.
type record struct {
	findings       []*Finding
	workloads      []Workload
	skipped, notes []string
	// checked has the Deployments on the host that have been looked at.
	checked []kubename.Ref
}

// skipIf is for a check that needs one of the reader role's optional rules. It makes no finding, so
// that a role without them still gets exit code 0 from a healthy cluster.
func (r *record) skipIf(err error, what string) {
	if err != nil {
		r.skipped = appendOnce(r.skipped, fmt.Sprintf("%s: %v.", what, err))
	}
}

func (r *record) note(texts ...string) { r.notes = appendOnce(r.notes, texts...) }

func appendOnce(list []string, texts ...string) []string {
	for _, text := range texts {
		if !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}

// results has each finding once, since what serves the host is examined with every vCluster.
func (r *record) results(ignore []Ignore) Results {
	results := Results{Workloads: r.workloads, Findings: []Finding{}, Skipped: r.skipped, Notes: r.notes}
	seen := map[Finding]bool{}
	for _, f := range r.findings {
		if seen[*f] {
			continue
		}
		seen[*f] = true
		if slices.ContainsFunc(ignore, f.isIgnoredBy) {
			results.Ignored++
		} else {
			results.Findings = append(results.Findings, *f)
		}
	}
	slices.SortStableFunc(results.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return results
}

// kubectl writes a command that can be pasted, in backticks.
func kubectl(cluster *snapshot.Cluster, namespace, format string, args ...any) string {
	return fmt.Sprintf("`%s -n %s %s`", cluster.Kubectl, namespace, fmt.Sprintf(format, args...))
}

// kubectlOn writes a command about one object, such as `kubectl -n shop describe service web`.
func kubectlOn(cluster *snapshot.Cluster, verbAndKind string, object kubename.Ref) string {
	return kubectl(cluster, object.Namespace, "%s %s", verbAndKind, object.Name)
}
