package previous

import (
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

// Step is one name in a chain.
type Step struct {
	// Name is empty for a target that a reply cannot name.
	Name   string
	Reason Reason
	// Service is the Service that Name is, or is under, if there is one.
	Service *index.Service
	// Rule is the map rule that applied, if one did.
	Rule *MapRule
}

// Explain is Resolve, and also returns the question's name and each name that it leads to.
// The steps of a Loop go round until there are more than MaxAliases.
func (r *Resolver) Explain(name string, qtype uint16) (Answer, *Lookup, []Step) {
	var steps []Step
	w := walk{Resolver: r, qtype: qtype, owner: name, trace: &steps}
	answer, lookup := w.result(w.resolve())
	return answer, lookup, steps
}

func (w *walk) note() {
	if w.trace != nil {
		w.appendStep()
	}
}

func (w *walk) appendStep() {
	step := Step{Name: w.node.name, Reason: w.node.reason, Service: w.node.service}
	if w.node.rule != nil {
		step.Rule = w.node.rule.MapRule
	}
	*w.trace = append(*w.trace, step)
}
