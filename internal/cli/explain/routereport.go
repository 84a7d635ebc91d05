package explain

import (
	"context"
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
		if strings.EqualFold(kind, string(known)) || strings.EqualFold(kind, known.Resource().Resource) || kind == "ing" && known == plan.Ingress {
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
	VirtualName string    `json:"virtualName,omitempty"`
	HostName    string    `json:"hostName,omitempty"`
	Backends    []Backend `json:"backends"`
	Notes       []string  `json:"notes,omitempty"`
}

// ExplainRoute shows where each backend of a route leads.
func ExplainRoute(ctx context.Context, s *snapshot.Snapshot, q RouteQuestion) (RouteReport, error) {
	if !s.Mode.HasTwins() {
		return RouteReport{}, errors.New("no route of this vCluster reaches a host. " + ModeNote(s))
	}
	router := NewTracer(s).Router(ctx)
	route, err := router.find(ctx, q)
	if err != nil {
		return RouteReport{}, err
	}
	r := RouteReport{
		Kind: q.kind, VCluster: s.VCluster.String(), Backends: append([]Backend{}, route.Backends...),
		VirtualName: strings.Trim(route.Virtual.String(), "/"), HostName: strings.Trim(route.Host.String(), "/"),
	}
	if note := ModeNote(s); note != "" {
		r.Notes = append(r.Notes, note)
	} else if r.HostName == "" {
		r.Notes = append(r.Notes, "vCluster has not synced this route. It does so if sync.toHost is on for its kind and, for a Gateway route, once each backend has a twin.")
	}
	if r.Broken() {
		r.Notes = append(r.Notes, "`vclusterdns doctor` has the remedy for an alias or a replica that is not served.")
	}
	return r, nil
}

func (r *Router) find(ctx context.Context, q RouteQuestion) (Route, error) {
	routes, err := r.OnHost(ctx, q.kind)
	if err != nil && !errors.Is(err, snapshot.ErrNoKind) {
		return Route{}, fmt.Errorf("host: %w", err)
	}
	if i := slices.IndexFunc(routes, func(route Route) bool { return route.Virtual == q.ref }); i >= 0 {
		return routes[i], nil
	}
	if i := slices.IndexFunc(routes, func(route Route) bool { return route.Host == q.ref }); i >= 0 {
		return routes[i], nil
	}
	if r.Inside != nil {
		objects, err := r.Inside.Routes(ctx, q.kind, q.ref.Namespace)
		if err != nil && !errors.Is(err, snapshot.ErrNoKind) {
			return Route{}, fmt.Errorf("vCluster: %w", err)
		}
		if i := slices.IndexFunc(objects, func(object plan.Object) bool { return object.GetName() == q.ref.Name }); i >= 0 {
			return r.Unsynced(q.kind, objects[i]), nil
		}
	}
	return Route{}, fmt.Errorf("found no %s %s of the vCluster %s", q.kind, q.ref, r.VCluster)
}

// Broken reports whether a backend is not served.
func (r RouteReport) Broken() bool {
	return slices.ContainsFunc(r.Backends, func(b Backend) bool { return !b.Served })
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
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  %d. %s, an alias to %s", i+1, link.Service, link.Target), ", an alias to "))
		}
		end := "not served"
		if b.Served {
			end = b.LeadsTo
		}
		sections = append(sections, strings.Join(append(lines, "  => "+end+": "+b.Why), "\n"))
	}
	if len(r.Backends) == 0 {
		sections = append(sections, "It names no Service of its own namespace.")
	}
	return strings.Join(append(sections, r.Notes...), "\n\n") + "\n"
}
