package settings

// State is what a sidecar is doing. It is the label of endpoint_sync_sidecar_state, and the reason of
// the Event on the control-plane pod with which the sidecar enters the state.
type State string

// The states. A sidecar writes Services only while it is Serving or Releasing.
const (
	// Waiting is for its pod, one of vCluster's Secrets, or an older control-plane pod to go.
	Waiting State = "Waiting"
	// Misconfigured has a mistake in its flags. It is also the reason of the Event about one bad entry
	// of a list, with which a sidecar is Serving.
	Misconfigured State = "Misconfigured"
	// StandingDown leaves the vCluster to the chart's endpoint-sync.
	StandingDown State = "StandingDown"
	// Serving runs the controller. Of several that do, the one with the Lease writes.
	Serving State = "Serving"
	// Releasing is handing everything back to vCluster, and Released has.
	Releasing State = "Releasing"
	Released  State = "Released"
)

// States lists every State.
func States() []State {
	return []State{Waiting, Misconfigured, StandingDown, Serving, Releasing, Released}
}

// The reasons of Events about a mistake that does not stop a sidecar.
const (
	// ConfigUnreadable means that the last config of vCluster's that could be read stays in use.
	ConfigUnreadable = "ConfigUnreadable"
	// MappingLeftAlone names a target that is in the toHost lists of both --mappings and vCluster.
	MappingLeftAlone = "MappingLeftAlone"
	// CannotListen means that there are no metrics, since the address of --listen is not free.
	CannotListen = "CannotListen"
)

// EventSource is the source component of a sidecar's Events.
const EventSource = "endpoint-sync"
