// Package doctor finds what keeps names from working inside a vCluster and on its host, and what an
// install would break. It only reads.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Options say what else to check, and what to leave out.
type Options struct {
	// InsideDNS and HostDNS are servers whose real answers are to be checked.
	InsideDNS, HostDNS []netip.AddrPort
	Ignore             []Ignore
}

// Examine runs every check on one vCluster. The snapshot must have its inside.
func Examine(ctx context.Context, s *snapshot.Snapshot, options Options) Report {
	e := newExam(s, newRecord(options))
	e.checkHost(ctx)
	e.checkVCluster(ctx)
	for _, server := range options.InsideDNS {
		e.checkAnswers(ctx, explain.Inside, server)
	}
	for _, server := range options.HostDNS {
		e.checkAnswers(ctx, explain.Host, server)
	}
	return Report{VCluster: e.describe(), Answers: e.answers, Results: e.results()}
}

// ExamineAll runs the checks that need the host alone, on what snapshot.TakeAll returned.
func ExamineAll(ctx context.Context, all []*snapshot.Snapshot, options Options) Fleet {
	var fleet Fleet
	record := newRecord(options)
	for _, s := range all {
		e := newExam(s, record)
		e.hostOnly = true
		described := e.describe()
		e.checkHost(ctx)
		var err error
		if described.Paused, err = s.Paused(ctx); err != nil {
			e.skip("whether a vCluster is paused", err)
		}
		if !described.Paused && s.Mode.HasTwins() {
			e.checkVCluster(ctx)
		}
		fleet.VClusters = append(fleet.VClusters, described)
	}
	fleet.Results = record.results()
	return fleet
}

// exam is the examination of one vCluster.
type exam struct {
	*explain.Tracer
	*record
	// hostOnly says that Inside holds only what the twins tell.
	hostOnly bool
	// tenant goes on each finding. It is empty during the checks of the whole host.
	tenant   string
	answers  int
	spelling *spelling
}

func newExam(s *snapshot.Snapshot, r *record) *exam {
	return &exam{Tracer: explain.NewTracer(s), record: r}
}

func (e *exam) describe() VCluster {
	return VCluster{Name: e.VCluster.String(), Mode: e.Mode, Settings: explain.SettingsOf(e.Snapshot), Services: len(e.Inside.Services)}
}

// checkHost looks at what serves every vCluster.
func (e *exam) checkHost(ctx context.Context) {
	if e.Mode != snapshot.Standalone {
		e.checkHostWorkloads(ctx)
		e.checkHostCorefile()
	}
}

func (e *exam) checkVCluster(ctx context.Context) {
	e.tenant = e.VCluster.String()
	if note := explain.ModeNote(e.Snapshot); note != "" {
		e.note(note)
	}
	e.checkDNS(ctx)
	e.checkCorefile()
	e.checkEndpointSync(ctx)
	e.checkQuotas(ctx)
	e.checkAliases()
	if e.Mode.HasTwins() {
		e.checkHostServesVCluster()
		e.checkVirtualDomain(ctx)
		e.checkDNSEgress(ctx)
		e.checkHostTargets()
		e.checkExposedNames()
		e.checkRoutes(ctx)
	}
	if e.hostOnly {
		return
	}
	e.checkReplicas()
	if e.Mode.HasTwins() {
		e.checkTwins()
		e.checkEndpoints()
		e.checkReplicaEgress(ctx)
	}
}

func (e *exam) report(severity Severity, check Check, object Object, problem, remedy string) {
	e.add(Finding{check, severity, e.tenant, object, problem, remedy})
}

// notChecked is a finding, so that a partial examination never reads as a clean one.
func (e *exam) notChecked(object Object, err error) {
	f := Finding{NotChecked, Warning, e.tenant, object, fmt.Sprintf("A check was skipped: %v.", err), "Run doctor again as a user who can read that."}
	if e.hostOnly { // one list failed for all
		f.VCluster, f.Object = "", onHost(object.Kind, kubename.Ref{})
	}
	e.add(f)
}

func (e *exam) twin(virtual kubename.Ref) *index.Service {
	return e.Host.Index.Twin(vcluster.Origin{VCluster: e.VCluster, Virtual: virtual})
}

// record collects the results of one or more exams, each thing once.
type record struct {
	all       Results
	ignore    []Ignore
	findings  map[Finding]bool
	workloads map[kubename.Ref]bool
}

func newRecord(options Options) *record {
	return &record{all: Results{Findings: []Finding{}}, ignore: options.Ignore, findings: map[Finding]bool{}, workloads: map[kubename.Ref]bool{}}
}

func (r *record) add(f Finding) {
	switch {
	case r.findings[f]:
	case slices.ContainsFunc(r.ignore, func(i Ignore) bool { return i.covers(f) }):
		r.all.Ignored++
	default:
		r.all.Findings = append(r.all.Findings, f)
	}
	r.findings[f] = true
}

// skip is for a check that needs one of the reader role's optional rules. It is no finding, so that
// a role without them still gets exit code 0 from a healthy cluster.
func (r *record) skip(what string, err error) {
	r.all.Skipped = appendOnce(r.all.Skipped, fmt.Sprintf("%s: %v.", what, err))
}

func (r *record) note(text string) { r.all.Notes = appendOnce(r.all.Notes, text) }

func appendOnce(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

func (r *record) results() Results {
	slices.SortStableFunc(r.all.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return r.all
}

// kubectl writes a command that can be pasted, in backticks.
func kubectl(cluster *snapshot.Cluster, namespace, format string, args ...any) string {
	return fmt.Sprintf("`%s -n %s %s`", cluster.Kubectl, namespace, fmt.Sprintf(format, args...))
}
