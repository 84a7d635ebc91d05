package resolve

import (
	"github.com/miekg/dns"
)

// Outcome says how a question ends, or what has to happen next.
type Outcome uint8

// The outcomes.
const (
	// PassOn leaves the question to the next plugin.
	PassOn Outcome = iota
	// Found has records of the type that was asked.
	Found
	// NoData ends at a name that has no records of that type.
	NoData
	// NoName is for a name that does not exist.
	NoName
	// Dangling is a chain that ends at a name that does not exist.
	Dangling
	// Loop is a chain that comes back to itself, or has more than MaxAliases.
	Loop
	// NotSynced needs an index that is not complete yet.
	NotSynced
	// Refused is for zone transfers.
	Refused
	// AskServer goes on with what the whole server says of Answer.Next.
	AskServer
	// AskNext goes on with what the next plugins say of Answer.Next.
	AskNext
	// AskHost goes on with what the host's DNS says of Answer.Next. See Resolver.CompleteFromHost.
	AskHost
	// HostFailed is for a host's DNS that gave no usable reply.
	HostFailed

	// Outcomes is how many there are.
	Outcomes
)

// String is the outcome's value in metrics, and so must not change.
func (o Outcome) String() string {
	return [Outcomes]string{
		PassOn: "passed_on", Found: "found", NoData: "nodata", NoName: "nxdomain", Dangling: "dangling",
		Loop: "loop", NotSynced: "not_synced", Refused: "refused", AskServer: "outside", AskNext: "next_plugin",
		AskHost: "host", HostFailed: "host_failed",
	}[o]
}

// Rcode is the response code of an outcome that ends a question.
func (o Outcome) Rcode() int {
	switch o {
	case NoName, Dangling:
		return dns.RcodeNameError
	case Loop, NotSynced, HostFailed:
		return dns.RcodeServerFailure
	case Refused:
		return dns.RcodeRefused
	default:
		return dns.RcodeSuccess
	}
}

// Answer is a reply, or as much of one as memory gives.
// Its records are its own: plugins may edit them in place.
type Answer struct {
	Outcome Outcome
	// Records are the CNAMEs in order, then the rest.
	Records    []dns.RR
	Authority  []dns.RR
	Additional []dns.RR
	Truncated  bool

	// Next is the name to ask about, for the outcomes that ask.
	Next string
	// Tenant is the namespace of the alias that leads to Next.
	Tenant string

	host *hostQuestion
}

// end finishes an answer that carries no records at all.
func (a *Answer) end(outcome Outcome) { *a = Answer{Outcome: outcome} }
