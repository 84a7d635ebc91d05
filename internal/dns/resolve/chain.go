package resolve

import (
	"slices"

	"github.com/miekg/dns"
)

// chain is a question's name, and each name that it leads to.
type chain struct {
	steps []Step
	// aliases counts the targets that were followed. A step to another name of one Service is none.
	aliases int
	// tenant is the namespace of the last Service whose target was followed.
	tenant string
}

func (c chain) end() Step        { return c.steps[len(c.steps)-1] }
func (c chain) passed() []Step   { return c.steps[:len(c.steps)-1] }
func (c chain) lastPassed() Step { return c.steps[len(c.steps)-2] }
func (c chain) isDirect() bool   { return len(c.steps) == 1 }
func (c chain) looped() bool     { return c.aliases > MaxAliases }

// endingAt returns the chain with another last step.
func (c chain) endingAt(end Step) chain {
	c.steps = append(slices.Clone(c.passed()), end)
	return c
}

// follow extends a chain until its end leads nowhere else. A question for a CNAME takes one step.
func (q query) follow(c chain) chain {
	for !c.looped() && (c.isDirect() || q.Type != dns.TypeCNAME) {
		from := c.end()
		switch {
		case from.kind == exposed:
			c.steps = append(c.steps, serviceStep(from.Service, from.subdomain, q.hostDomain, ReasonTwin))
		case q.showsTranslatedName(from):
			translated := q.shown(from)
			translated.Reason = ReasonShown
			c.steps = append(c.steps, translated)
		case from.kind == mapped && from.Rule.ToHostname != "":
			c.steps = append(c.steps, q.shown(q.mappedTarget(from)))
			c.aliases++
		case from.isAlias():
			c = q.through(c, from.Service.Target, from.Service.Absolute)
		case q.actsAsAlias(from):
			c = q.through(c, q.namesAt(from)[0], true)
		default:
			return c
		}
	}
	return c
}

// through extends a chain by a target of the Service at its end.
func (q query) through(c chain, target string, absolute bool) chain {
	from := c.end()
	return chain{
		steps:   append(c.steps, q.shown(q.targetOf(from, target, absolute))),
		aliases: c.aliases + 1,
		tenant:  from.Service.Namespace,
	}
}

// showsTranslatedName reports whether show_host_names leads on from a step. It does for a Service
// or a pod, and not for the name of a port.
func (q query) showsTranslatedName(s Step) bool {
	if !q.config.ShowHostNames || s.translated || !q.shown(s).translated {
		return false
	}
	return s.subdomain == "" || countLabels(s.subdomain) == 1 && q.hasPod(s.Service, s.subdomain)
}

// shown returns a step by its translated name, if show_host_names applies to it.
func (q query) shown(s Step) Step {
	applies := q.config.ShowHostNames && (q.asksForAddress() || q.Type == dns.TypeCNAME)
	if !applies || s.kind != inService || s.translated {
		return s
	}
	return q.byTranslatedName(s)
}

func (q query) asksForAddress() bool { return q.Type == dns.TypeA || q.Type == dns.TypeAAAA }
