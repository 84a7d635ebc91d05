package previous

import (
	"strings"

	"github.com/miekg/dns"
)

// walk is one question on its way along a chain. It is changed in place, and its methods return
// little, because a deep stack costs a server that starts a goroutine for each question.
type walk struct {
	*Resolver
	qtype, size uint16
	// overrides says that the chain has passed something that an overlay answers.
	overrides bool
	// showing says that the chain is written with host names.
	showing bool

	node node
	// owner is the node's name as the reply has it: for the question's, in the question's case.
	owner   string
	aliases int
	// tenant and target are the namespace and the externalName of the last alias.
	tenant, target string

	answer Answer
	trace  *[]Step
}

// resolve makes w.answer, unless it returns the Lookup that has to come first.
func (w *walk) resolve() *Lookup {
	if w.config.Overlay && !w.index.Synced() {
		return w.end(PassOn)
	}
	w.locate(&w.node, strings.ToLower(w.owner))
	switch transfer := w.qtype == dns.TypeAXFR || w.qtype == dns.TypeIXFR; {
	case w.node.kind == outside || w.node.kind == unwatched:
		w.note()
		return w.end(PassOn)
	case transfer && w.config.Overlay:
		return w.end(PassOn)
	case transfer:
		return w.end(Refused)
	case w.node.domain != nil && w.node.domain.zone && !w.index.Synced():
		return w.end(NotSynced)
	}
	w.showing = w.config.ShowHostNames && (w.qtype == dns.TypeA || w.qtype == dns.TypeAAAA || w.qtype == dns.TypeCNAME)
	return w.resolveNode()
}

// resolveNode follows the chain from the walk's node, and answers with what that ends at.
func (w *walk) resolveNode() *Lookup {
	stop := w.followAliases()
	switch n := &w.node; {
	case w.config.Overlay && !w.overrides && !n.synthesized && !w.isVirtualPod():
		return w.end(PassOn)
	case stop == atLimit:
		return w.end(Loop)
	case stop == atFirstCNAME:
		return w.end(Found)
	case n.kind == unsynced:
		return w.end(NotSynced)
	case n.kind == mapped && n.rule.NeedsHostDNS():
		return w.askHost()
	case n.kind == unwatched || n.kind == searched:
		return w.ask(ViaNextPlugins, n.name)
	case (n.kind == inZone || n.kind == outside) && len(w.answer.Records) > 0:
		return w.ask(ViaServer, n.name)
	}
	if outcome := w.appendRecords(); outcome != NoName {
		return w.end(outcome)
	}
	return w.endAtAbsentName()
}

// stop says why followAliases went no further.
type stop uint8

const (
	atEnd        stop = iota // the node leads to no other
	atFirstCNAME             // the question was for a CNAME
	atLimit                  // there were more than MaxAliases
)

// followAliases moves along the chain and writes its CNAMEs.
func (w *walk) followAliases() stop {
	for w.note(); w.step(); w.note() {
		if w.aliases > MaxAliases {
			return atLimit
		}
		if w.node.name == "" || w.node.kind == searched {
			continue
		}
		w.appendCNAME(w.node.name)
		if w.qtype == dns.TypeCNAME {
			w.note()
			return atFirstCNAME
		}
	}
	return atEnd
}

// step moves to the next node in the chain, if there is one.
func (w *walk) step() bool {
	n := &w.node
	w.overrides = w.overrides || n.synthesized
	switch {
	case n.kind == exposed:
		n.setService(n.service, "", w.hostDomain, ReasonTwin)
		return true
	case n.kind == mapped && n.rule.ToHostname != "":
		w.aliases++
		w.locateTarget(n, w.mappedHostname(n))
	case n.kind != inService:
		return false
	case w.showing && !n.byHostName && w.hasAddressName(n) && w.showHostName(n):
		n.reason = ReasonShown
		return true
	case n.service.IsAlias() && n.subdomain == "":
		w.aliases++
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
	alias := w.node.service
	w.tenant, w.target = alias.Namespace, alias.Target
	// On the host, the target of an alias that is no twin is a full name, as it is to stock.
	virtual := !w.onHost || alias.Origin != nil
	w.overrides = w.overrides || virtual
	switch {
	case !alias.Absolute && isAddress(alias.Target):
		w.node.setUnnamed(ReasonAddress)
	case virtual:
		w.readTarget(&w.node, alias)
	default:
		w.locateTarget(&w.node, alias.Target)
	}
}

// appendRecords adds what the last node has of the type that was asked. It returns NoName if
// there is no such node.
func (w *walk) appendRecords() Outcome {
	switch n := &w.node; {
	case n.kind == inService:
		return w.appendService()
	case n.kind == inZone:
		return w.appendZone()
	case n.kind == mapped && (n.rule.wildcard || n.subdomain == ""):
		return w.appendAddrs(n.rule.ToAddrs)
	}
	return NoName
}

// endAtAbsentName denies a name that does not exist here, unless a later plugin may know it.
func (w *walk) endAtAbsentName() *Lookup {
	n, direct := &w.node, w.aliases == 0 && len(w.answer.Records) == 0
	switch {
	case n.kind == mapped && len(w.answer.Records) == 0:
		return w.end(NoName)
	case n.kind == mapped:
		return w.end(Dangling)
	case direct && w.qtype == dns.TypeSOA:
		return w.end(NoData) // as stock: a SOA question never learns whether a name exists
	case direct && !n.synthesized && w.config.fallsThrough(n.name):
		return w.end(PassOn)
	case direct:
		return w.end(NoName)
	case !w.onHost && n.name != "" && w.config.fallsThrough(n.name):
		return w.ask(ViaNextPlugins, n.name)
	}
	return w.end(Dangling)
}

// end completes w.answer, and so returns no Lookup.
func (w *walk) end(outcome Outcome) *Lookup {
	w.answer.Outcome, w.answer.Rcode = outcome, outcome.Rcode()
	switch outcome {
	case Found:
	case NoData, NoName, Dangling:
		w.answer.Authority = w.soa()
	default:
		w.answer.Records = nil
	}
	return nil
}
