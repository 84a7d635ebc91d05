// Package plan works out the writes that make one Service name right, in a vCluster or on its
// host. It does no I/O and never changes the objects that it plans from.
package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Objects are what a cluster holds under one Service name. Each may be absent.
type Objects struct {
	// VCluster is, on the host, the name of the vCluster that we serve. It is empty inside.
	VCluster  string
	Service   *corev1.Service
	Endpoints *corev1.Endpoints
	Slices    []*discoveryv1.EndpointSlice
}

func (o Objects) onHost() bool { return o.VCluster != "" }

// Verb is a kind of step.
type Verb string

// The verbs.
const (
	// Apply is a server-side apply.
	Apply Verb = "apply"
	// ApplyStatus applies a Service's status.
	ApplyStatus Verb = "apply status of"
	// Reset replaces a Service's spec by a patch, since an apply cannot remove what others own.
	Reset Verb = "reset"
	// Delete removes an object.
	Delete Verb = "delete"
	// WaitForMirroring waits until Kubernetes has made slices from an Endpoints object.
	WaitForMirroring Verb = "await the mirror of"
	// WaitForSelector waits until Kubernetes has made slices from a Service's selector.
	WaitForSelector Verb = "await the endpoints of"
)

// Step is one request. Object is a *Service, an *EndpointSlice or an *Endpoints.
type Step struct {
	Verb   Verb
	Object metav1.Object
	// RequestsAddress is set if the step asks for an address or a type, and has a fallback: see Retry.
	RequestsAddress bool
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

// Reason is an Event's reason, and the first word of the degraded annotation.
type Reason string

// The reasons for warnings.
const (
	SourceMissing       Reason = "SourceMissing"
	SourceUnreadable    Reason = "SourceUnreadable"
	TargetNotReplicated Reason = "TargetNotReplicated"
	SelectorMissing     Reason = "SelectorMissing"
	TypeUnavailable     Reason = "TypeUnavailable"
	AddressRefused      Reason = "AddressRefused"
	AddressChanging     Reason = "AddressChanging"
	NameTaken           Reason = "NameTaken"
	WriteFailed         Reason = "WriteFailed"
	EndpointsRescued    Reason = "EndpointsRescued"
)

// The reasons for good news.
const (
	TakenOver   Reason = "TakenOver"
	Recovered   Reason = "Recovered"
	RescueEnded Reason = "RescueEnded"
)

// Event is something that users should know about a Service.
type Event struct {
	Reason  Reason
	Message string
}

func eventf(reason Reason, format string, args ...any) Event {
	return Event{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (n Event) String() string { return string(n.Reason) + ": " + n.Message }

// Warning reports whether the Event is bad news.
func (n Event) Warning() bool {
	return n.Reason != TakenOver && n.Reason != Recovered && n.Reason != RescueEnded
}

// Plan is what to do about one name.
type Plan struct {
	// Steps are in an order that is safe to break off anywhere.
	Steps []Step
	// Problem, unless it is zero, says why the name will not be what its mapping asks for.
	Problem Event
	// Waiting is set if the name cannot be decided yet.
	Waiting bool
	// Refusal is the message about a refused address or type, if such a refusal stands.
	Refusal string
	// Events become true with the steps, and are about a Service that exists after them. A plan
	// without steps has none, so a restart repeats no Event.
	Events []Event
}
