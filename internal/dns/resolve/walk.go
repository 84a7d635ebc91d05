package resolve

import (
	"strings"

	"github.com/miekg/dns"
)

// walk is one question on its way along a chain.
type walk struct {
	*Resolver
	qtype uint16
	node  node
	// owner is the node's name as the reply has it: for the question's, in the question's case.
	owner string
	// overrides says that the chain has passed something that an overlay answers.
	overrides bool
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
	w.node = w.locate(strings.ToLower(w.owner))
	switch {
	case w.node.kind == outside || w.node.kind == unwatched:
		w.note()
	case w.qtype == dns.TypeAXFR || w.qtype == dns.TypeIXFR:
		if !w.config.Overlay {
			w.answer.end(Refused)
		}
	case w.node.domain != nil && w.node.domain.zone && !w.index.Synced():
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
		if w.node.name == "" {
			continue
		}
		w.appendCNAME(w.node.name)
		if w.qtype == dns.TypeCNAME {
			w.note()
			w.answer.Outcome = Found
			break
		}
	}
	switch {
	case w.config.Overlay && !w.overrides && !w.node.synthesized && !w.isVirtualPod():
		w.answer.end(PassOn)
	case w.answer.Outcome == PassOn:
		w.finish()
	}
}

// step moves to the next node in the chain, if there is one.
func (w *walk) step() bool {
	n := &w.node
	w.overrides = w.overrides || n.synthesized
	switch {
	case n.kind == exposed:
		w.node = serviceNode(n.service, "", w.hostDomain, ReasonTwin)
		return true
	case n.kind == mapped && n.rule.ToHostname != "":
		w.aliases++
		w.node = w.locateTarget(w.mappedHostname(n), n.domain)
	case n.kind != inService:
		return false
	case w.showing && !n.byHostName && w.hasAddressName(n) && w.showHostName(n):
		n.reason = ReasonShown
		return true
	case n.service.IsAlias() && n.subdomain == "":
		w.aliases++
		w.answer.Tenant = n.service.Namespace
		w.stepThroughAlias()
	default:
		return false
	}
	if w.showing && n.kind == inService && !n.byHostName {
		w.showHostName(n)
	}
	return true
}

func (w *walk) stepThroughAlias() {
	alias, d := w.node.service, w.node.domain
	origin, virtual := w.side.origin(alias)
	w.overrides = w.overrides || virtual
	switch {
	case isAddress(alias.Target):
		w.node = unnamedNode(d, ReasonAddress)
	case virtual:
		w.node = w.resolveTarget(alias, origin, d)
	default:
		w.node = w.locateTarget(alias.Target, d)
	}
}

// locateTarget locates a target that is a full name as it stands.
func (r *Resolver) locateTarget(name string, from *domain) node {
	if name == "" {
		return unnamedNode(from, ReasonMissing)
	}
	if !fitsMessage(name) {
		return unnamedNode(from, ReasonTooLong)
	}
	return r.locate(name)
}

func (w *walk) finish() {
	switch w.node.kind {
	case inService:
		w.finishAtService()
	case mapped:
		w.finishMapped()
	case unsynced:
		w.answer.end(NotSynced)
	case unwatched:
		w.ask(AskNext, w.node.name)
	case inZone, outside:
		if len(w.answer.Records) > 0 {
			w.ask(AskServer, w.node.name)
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
	case direct && !w.node.synthesized && w.config.fallsThrough(w.node.name):
		w.answer.end(PassOn)
	case direct:
		w.deny(NoName)
	case !w.config.OnHost() && w.node.name != "" && w.config.fallsThrough(w.node.name):
		w.ask(AskNext, w.node.name)
	default:
		w.deny(Dangling)
	}
}
