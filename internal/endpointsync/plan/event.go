package plan

import (
	"fmt"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
)

// Reason is an Event's reason, and the first word of the degraded annotation.
type Reason string

// The reasons for warnings.
const (
	SourceMissing       Reason = "SourceMissing"
	SourceUnreadable    Reason = "SourceUnreadable"
	TargetNotReplicated Reason = "TargetNotReplicated"
	SelectorMissing     Reason = "SelectorMissing"
	GrantMissing        Reason = "GrantMissing"
	OwnerMissing        Reason = "OwnerMissing"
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

// Event is something that users should know about a Service. The zero value is none.
type Event struct {
	Reason  Reason
	Message string
}

// Eventf formats an Event's message.
func Eventf(reason Reason, format string, args ...any) Event {
	return Event{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e Event) String() string {
	if e == (Event{}) {
		return ""
	}
	return string(e.Reason) + ": " + e.Message
}

// Warning reports whether the Event is bad news.
func (e Event) Warning() bool {
	return e.Reason != TakenOver && e.Reason != Recovered && e.Reason != RescueEnded
}

// Serve completes the plan of a mapping whose steps leave the Service with this problem, or with none.
func (o Objects) Serve(steps []Step, problem Event, origin string) Plan {
	p := Plan{Steps: steps, Problem: problem}
	var before string
	if o.Service != nil {
		before = o.Service.Annotations[config.AnnotationDegraded]
	}
	if o.VClustersService() {
		p.Events = append(p.Events, Eventf(TakenOver, "endpoint-sync now replicates %s in vCluster's place", origin))
	}
	switch problem.String() {
	case before:
	case "":
		p.Events = append(p.Events, Eventf(Recovered, "the Service follows %s as its mapping asks", origin))
	default:
		p.Events = append(p.Events, problem)
	}
	return p
}
