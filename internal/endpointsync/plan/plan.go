// Package plan is what the controllers' plans are made of: the objects under one Service name, whose
// each of them is, and the steps that turn them into others. It does no I/O, and never changes the
// objects that it plans from.
package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Objects are what a cluster holds under one Service name. Each may be absent.
type Objects struct {
	Name kubename.Ref
	// VCluster is the value of config.LabelVCluster on what we write in this cluster. It is empty inside.
	VCluster  string
	Service   *corev1.Service
	Endpoints *corev1.Endpoints
	Slices    []*discoveryv1.EndpointSlice
}

// Verb is a kind of step.
type Verb string

// The verbs.
const (
	// Apply is a server-side apply.
	Apply Verb = "apply"
	// Patch changes an object that exists. An apply could not remove a port or a selector that another has set.
	Patch Verb = "patch"
	// PatchStatus sets a Service's load balancer addresses.
	PatchStatus Verb = "patch status of"
	// Delete removes an object.
	Delete Verb = "delete"
)

// Step is one request. Object is a *Service, an *EndpointSlice or an *Endpoints.
type Step struct {
	Verb   Verb
	Object metav1.Object
	// From is what a Patch starts from. Only what Object has otherwise is sent.
	From metav1.Object
	// Independent is set if the later steps are safe even when this one fails.
	Independent bool
}

func (s Step) String() string {
	kind := "Service"
	switch s.Object.(type) {
	case *discoveryv1.EndpointSlice:
		kind = "EndpointSlice"
	case *corev1.Endpoints:
		kind = "Endpoints"
	}
	return fmt.Sprintf("%s %s %s", s.Verb, kind, s.Object.GetName())
}

// Independently marks steps as Independent.
func Independently(steps []Step) []Step {
	for i := range steps {
		steps[i].Independent = true
	}
	return steps
}

// Plan is what to do about one name.
type Plan struct {
	// Steps are in an order that is safe to break off anywhere.
	Steps []Step
	// Problem, unless it is zero, says why the name will not be what its mapping asks for.
	Problem Event
	// Events become true with the steps, and are about a Service that exists after them. A plan
	// without steps records none, so a restart repeats no Event.
	Events []Event
	// Waiting is set if there is more to do once a cache has been filled, or Kubernetes has done its part.
	Waiting bool
	// Contested is set if someone else may delete the Service and make it again.
	Contested bool
}

// Prune plans a name that no mapping has.
func (o Objects) Prune() Plan {
	var steps []Step
	if o.OurService() && o.Service.DeletionTimestamp == nil {
		steps = append(steps, Step{Verb: Delete, Object: o.Service})
	}
	return Plan{Steps: append(steps, o.Leftovers()...)}
}

// Leftovers removes the endpoints that we gave the name.
func (o Objects) Leftovers() []Step {
	steps := o.DeleteSlices(o.MappingSlice)
	if o.OurEndpoints() {
		steps = append(steps, o.DeleteEndpoints()...)
	}
	return steps
}

// Taken plans a name under which someone else has an object of some kind. origin is the mapping's
// source in words, such as "the host's prod/db".
func (o Objects) Taken(kind, origin string) Plan {
	problem := Eventf(NameTaken, "the %s %s is not endpoint-sync's, so it is left alone and %s is not replicated to it",
		kind, o.Name, origin)
	return Plan{Steps: o.Leftovers(), Problem: problem, Contested: true}
}

// Unread plans a mapping that needs a cache which is not filled. forbidden names what may not be
// read, if that is why, and hint may say how to grant it.
func Unread(forbidden, hint string) Plan {
	if forbidden == "" {
		return Plan{Waiting: true}
	}
	problem := Eventf(SourceUnreadable, "endpoint-sync needs permission to list and watch %s, or that namespace is missing", forbidden)
	if hint != "" {
		problem.Message += "; " + hint
	}
	return Plan{Problem: problem}
}
