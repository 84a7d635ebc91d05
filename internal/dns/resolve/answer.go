package resolve

import (
	"slices"

	"github.com/miekg/dns"
)

// Question is what a client asks.
type Question struct {
	// Name is fully qualified, in any letter case.
	Name string
	Type uint16
	// Size is the most bytes that the reply may have. Zero is as many as TCP carries.
	Size uint16
}

// Outcome says how a question ends.
type Outcome uint8

// The outcomes.
const (
	// PassOn leaves the question to the next plugin.
	PassOn Outcome = iota + 1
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
	// Outside is a chain that ends with what the whole server says of its last target.
	Outside
	// NextPlugin is a chain that ends with what the next plugins say of its last target.
	NextPlugin
	// HostFailed is for a host's DNS that gave no usable reply.
	HostFailed
	// TimedOut is for a Lookup that got no reply in time.
	TimedOut
	// Overloaded is for a Lookup that was not made, because too many are pending.
	Overloaded

	// Outcomes is one more than the last.
	Outcomes
)

// String is the outcome's value in metrics, and so must not change.
func (o Outcome) String() string {
	return [Outcomes]string{
		PassOn: "passed_on", Found: "found", NoData: "nodata", NoName: "nxdomain", Dangling: "dangling",
		Loop: "loop", NotSynced: "not_synced", Refused: "refused", Outside: "outside", NextPlugin: "next_plugin",
		HostFailed: "host_failed", TimedOut: "timeout", Overloaded: "overloaded",
	}[o]
}

// Rcode is the response code of an outcome. That of Outside and NextPlugin is another's to give.
func (o Outcome) Rcode() int {
	switch o {
	case NoName, Dangling:
		return dns.RcodeNameError
	case Loop, NotSynced, HostFailed, TimedOut, Overloaded:
		return dns.RcodeServerFailure
	case Refused:
		return dns.RcodeRefused
	default:
		return dns.RcodeSuccess
	}
}

// Answer is a reply. Its records are its own: plugins may edit them in place.
type Answer struct {
	Outcome   Outcome
	Truncated bool
	Rcode     int
	// Records are the CNAMEs in order, then the rest.
	Records    []dns.RR
	Authority  []dns.RR
	Additional []dns.RR
}

// Empty returns an Answer that has no records.
func Empty(outcome Outcome) Answer { return Answer{Outcome: outcome, Rcode: outcome.Rcode()} }

// HasAddress reports whether the answer has an A or an AAAA record.
func (a Answer) HasAddress() bool { return slices.ContainsFunc(a.Records, isAddressRecord) }

// ForOtherFamily turns an answer that has addresses into the answer for the family that the name
// lacks: the same CNAMEs, and no error.
func (a Answer) ForOtherFamily() Answer {
	cnames := slices.DeleteFunc(slices.Clone(a.Records), func(record dns.RR) bool { return record.Header().Rrtype != dns.TypeCNAME })
	return Answer{Outcome: NoData, Records: cnames}
}

func isAddressRecord(record dns.RR) bool {
	return record.Header().Rrtype == dns.TypeA || record.Header().Rrtype == dns.TypeAAAA
}
