package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

// RouteQuestion names a route, inside or on the host.
type RouteQuestion struct {
	kind plan.Kind
	ref  kubename.Ref
}

// ParseRouteQuestion takes a kind as kubectl does, and NAME or NAMESPACE/NAME.
func ParseRouteQuestion(kind, name, namespace string) (RouteQuestion, error) {
	q := RouteQuestion{ref: kubename.Ref{Namespace: namespace, Name: name}}
	for _, known := range plan.Kinds() {
		isShortName := kind == "ing" && known == plan.Ingress
		if isShortName || strings.EqualFold(kind, string(known)) || strings.EqualFold(kind, known.Resource().Resource) {
			q.kind = known
		}
	}
	if q.kind == "" {
		return q, fmt.Errorf("KIND wants ingress, httproute or tlsroute, got %q", kind)
	}
	if before, after, ok := strings.Cut(name, "/"); ok {
		q.ref = kubename.Ref{Namespace: before, Name: after}
	}
	if !kubename.IsLabel(q.ref.Namespace) || len(validation.IsDNS1123Subdomain(q.ref.Name)) > 0 {
		return q, fmt.Errorf("a route wants NAMESPACE/NAME, or NAME with --namespace, got %q", q.ref)
	}
	return q, nil
}

// RouteReport explains one route.
type RouteReport struct {
	Kind     plan.Kind `json:"kind"`
	VCluster string    `json:"vcluster"`
	// VirtualName is empty for a route that was written on the host, and HostName for one that is not synced.
	VirtualName string             `json:"virtualName,omitempty"`
	HostName    string             `json:"hostName,omitempty"`
	Backends    []snapshot.Backend `json:"backends"`
	Notes       []string           `json:"notes,omitempty"`
}

// ExplainRoute shows where each backend of a route leads.
func ExplainRoute(s *snapshot.Snapshot, q RouteQuestion) (RouteReport, error) {
	if !s.Mode.HasTwins() {
		return RouteReport{}, errors.New("no route of this vCluster reaches a host. " + strings.Join(s.Notes(), " "))
	}
	route, err := q.find(s.Router())
	if err != nil {
		return RouteReport{}, err
	}
	r := RouteReport{
		Kind:        q.kind,
		VCluster:    s.VCluster.String(),
		VirtualName: strings.Trim(route.Virtual.String(), "/"),
		HostName:    strings.Trim(route.Host.String(), "/"),
		Backends:    append([]snapshot.Backend{}, route.Backends...),
		Notes:       s.Notes(),
	}
	if r.HostName == "" && s.Mode == snapshot.SharedNodes {
		r.Notes = append(r.Notes, "vCluster has not synced this route. "+
			"It does so if sync.toHost is on for its kind and, for a Gateway route, once each backend has a twin.")
	}
	for _, b := range route.Backends {
		if end := cmp.Or(b.Decision.Chain.Service, b.Decision.Service); b.Served && !end.IsAlias() {
			r.Notes = noteUnready(r.Notes, s.Unready(snapshot.Host, end))
		}
	}
	if r.Broken() {
		r.Notes = append(r.Notes, "`vclusterdns doctor` has the remedy for an alias or a replica that is not served.")
	}
	return r, nil
}

func (q RouteQuestion) find(router *snapshot.Router) (snapshot.Route, error) {
	routes, err := router.OnHost(q.kind)
	if err != nil {
		return snapshot.Route{}, fmt.Errorf("host: %w", err)
	}
	byVirtualName := func(route snapshot.Route) bool { return route.Virtual == q.ref }
	at := slices.IndexFunc(routes, byVirtualName)
	if at < 0 {
		at = slices.IndexFunc(routes, func(route snapshot.Route) bool { return route.Host == q.ref })
	}
	if at < 0 && router.Inside != nil {
		routes, err = router.Unsynced(q.kind, q.ref.Namespace, routes)
		if err != nil {
			return snapshot.Route{}, fmt.Errorf("vCluster: %w", err)
		}
		at = slices.IndexFunc(routes, byVirtualName)
	}
	if at < 0 {
		return snapshot.Route{}, fmt.Errorf("found no %s %s of the vCluster %s", q.kind, q.ref, router.VCluster)
	}
	return routes[at], nil
}

// Broken reports whether a backend is not served.
func (r RouteReport) Broken() bool {
	return slices.ContainsFunc(r.Backends, func(b snapshot.Backend) bool { return !b.Served })
}

func (r RouteReport) String() string {
	title := fmt.Sprintf("%s %s, inside %s", r.Kind, r.VirtualName, r.VCluster)
	if r.VirtualName == "" {
		title = fmt.Sprintf("%s %s, written on the host", r.Kind, r.HostName)
	} else if r.HostName != "" {
		title += " (" + r.HostName + " on the host)"
	}
	sections := []string{title}
	for _, b := range r.Backends {
		// A Gateway route's backend may have any text as its name.
		lines := []string{fmt.Sprintf("%s: %s, port %s", b.Field, strings.Trim(strconv.Quote(b.Service), `"`), b.Port)}
		for i, link := range b.Chain {
			line := fmt.Sprintf("  %d. %s", i+1, link.Service)
			if link.Target != "" {
				line += ", an alias to " + link.Target
			}
			lines = append(lines, line)
		}
		end := "not served"
		if b.Served {
			end = b.LeadsTo
		}
		lines = append(lines, "  => "+end+": "+b.Why)
		for _, command := range b.Grants {
			lines = append(lines, "     To grant it: "+command)
		}
		sections = append(sections, strings.Join(lines, "\n"))
	}
	if len(r.Backends) == 0 {
		sections = append(sections, "It names no Service of its own namespace.")
	}
	return strings.Join(append(sections, r.Notes...), "\n\n") + "\n"
}
