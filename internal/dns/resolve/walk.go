package resolve

import (
	"strings"

	"github.com/miekg/dns"
)

// walk is one question on its way along a chain.
type walk struct {
	*Resolver
	qtype uint16
	at    place
	// owner is the name of at as the reply has it: for the question's, in the question's case.
	owner string
	// ours says that the chain has passed something that an overlay answers.
	ours bool
	// showing says that the chain is written with host names.
	showing bool
	aliases int
	answer  Answer
	trace   *[]Step
}

func (w *walk) run() {
	if w.config.Overlay && !w.index.Synced() {
		return
	}
	w.at = w.locate(strings.ToLower(w.owner))
	switch {
	case w.at.kind == outside || w.at.kind == unwatched:
		w.note()
	case w.qtype == dns.TypeAXFR || w.qtype == dns.TypeIXFR:
		if !w.config.Overlay {
			w.answer.end(Refused)
		}
	case w.at.domain != nil && w.at.domain.zone && !w.index.Synced():
		w.answer.end(NotSynced)
	default:
		w.showing = w.config.ShowHostNames && (w.qtype == dns.TypeA || w.qtype == dns.TypeAAAA || w.qtype == dns.TypeCNAME)
		w.follow()
	}
}

// follow writes the chain's CNAMEs, and then what it ends at.
func (w *walk) follow() {
	for w.note(); w.step(); w.note() {
		if w.aliases > MaxAliases {
			w.answer.end(Loop)
			break
		}
		if w.at.name == "" {
			continue
		}
		w.appendCNAME(w.at.name)
		if w.qtype == dns.TypeCNAME {
			w.note()
			w.answer.Outcome = Found
			break
		}
	}
	switch {
	case w.config.Overlay && !w.ours && !w.at.ours && !w.atVirtualPod():
		w.answer.end(PassOn)
	case w.answer.Outcome == PassOn:
		w.finish()
	}
}

// step moves to the next place in the chain, if there is one.
func (w *walk) step() bool {
	at := &w.at
	w.ours = w.ours || at.ours
	switch {
	case at.kind == exposed:
		w.at = servicePlace(at.service, "", w.hostDomain, ReasonTwin)
		return true
	case at.kind == mapped && at.rule.ToHostname != "":
		w.aliases++
		w.at = w.locateTarget(w.mappedHostname(at), at.domain)
	case at.kind != atService:
		return false
	case w.showing && !at.byHostName && w.hasAddressName(at) && w.showHostName(at):
		at.reason = ReasonShown
		return true
	case at.service.IsAlias() && at.beneath == "":
		w.aliases++
		w.answer.Tenant = at.service.Namespace
		w.stepThroughAlias()
	default:
		return false
	}
	if w.showing && at.kind == atService && !at.byHostName {
		w.showHostName(at)
	}
	return true
}

func (w *walk) stepThroughAlias() {
	alias, d := w.at.service, w.at.domain
	home, virtual := w.side.home(alias)
	w.ours = w.ours || virtual
	switch {
	case isAddress(alias.Target):
		w.at = nowhere(d, ReasonAddress)
	case virtual:
		w.at = w.resolveTarget(alias, home, d)
	default:
		w.at = w.locateTarget(alias.Target, d)
	}
}

// locateTarget locates a target that is a full name as it stands.
func (r *Resolver) locateTarget(name string, from *domain) place {
	if name == "" {
		return nowhere(from, ReasonMissing)
	}
	if !fitsMessage(name) {
		return nowhere(from, ReasonTooLong)
	}
	return r.locate(name)
}

func (w *walk) finish() {
	switch w.at.kind {
	case atService:
		w.finishAtService()
	case mapped:
		w.finishMapped()
	case unsynced:
		w.answer.end(NotSynced)
	case unwatched:
		w.ask(AskNext, w.at.name)
	case inZone, outside:
		if len(w.answer.Records) > 0 {
			w.ask(AskServer, w.at.name)
		} else {
			w.finishInZone()
		}
	case missing, exposed:
		w.finishMissing()
	}
}

func (w *walk) ask(whom Outcome, name string) { w.answer.Outcome, w.answer.Next = whom, name }

// finishMissing ends at a name that does not exist here, though a later plugin may know it.
func (w *walk) finishMissing() {
	direct := w.aliases == 0 && len(w.answer.Records) == 0
	switch {
	case direct && w.qtype == dns.TypeSOA:
		w.deny(NoData) // as stock: a SOA question never learns whether a name exists
	case direct && !w.at.ours && w.config.fallsThrough(w.at.name):
		w.answer.end(PassOn)
	case direct:
		w.deny(NoName)
	case !w.config.OnHost() && w.at.name != "" && w.config.fallsThrough(w.at.name):
		w.ask(AskNext, w.at.name)
	default:
		w.deny(Dangling)
	}
}
