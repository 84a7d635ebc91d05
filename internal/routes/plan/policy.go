package plan

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// Policy is what the host's operator allows route-webhook to do. The zero value is the default.
type Policy struct {
	// Kinds are the kinds of route to rewrite. Nil means all.
	Kinds []Kind
	// NamespaceSelector selects the host namespaces whose routes are rewritten. Nil means all.
	NamespaceSelector labels.Selector
	// CrossNamespace follows an alias into another virtual namespace with no grant.
	CrossNamespace bool
}

// HasKind reports whether routes of a kind are rewritten.
func (p Policy) HasKind(kind Kind) bool { return p.Kinds == nil || slices.Contains(p.Kinds, kind) }

// PolicyFlags are the flags of route-webhook that give its Policy.
type PolicyFlags struct {
	kinds             []string
	namespaceSelector string
	crossNamespace    bool
}

// AddTo declares the flags.
func (f *PolicyFlags) AddTo(set *pflag.FlagSet) {
	set.StringSliceVar(&f.kinds, "kinds", nil, "the `KINDS` of route to rewrite (default Ingress,HTTPRoute,TLSRoute)")
	set.StringVar(&f.namespaceSelector, "namespace-selector", "",
		"a label `SELECTOR` of the host namespaces whose routes are rewritten (default: all)")
	set.BoolVar(&f.crossNamespace, "cross-namespace", false, "follow an alias into another virtual namespace with no grant")
}

// Policy checks the flags, once they are parsed.
func (f *PolicyFlags) Policy() (Policy, error) {
	policy := Policy{CrossNamespace: f.crossNamespace}
	if f.kinds != nil && len(f.kinds) == 0 {
		return Policy{}, fmt.Errorf("--kinds wants Ingress, HTTPRoute or TLSRoute, got %q", "")
	}
	for _, kind := range f.kinds {
		if !slices.Contains(Kinds(), Kind(kind)) {
			return Policy{}, fmt.Errorf("--kinds wants Ingress, HTTPRoute or TLSRoute, got %q", kind)
		}
		policy.Kinds = append(policy.Kinds, Kind(kind))
	}
	selector, err := labels.Parse(f.namespaceSelector)
	if err != nil {
		return Policy{}, fmt.Errorf("--namespace-selector wants a label selector such as team=a, got %q: %w", f.namespaceSelector, err)
	}
	if !selector.Empty() {
		policy.NamespaceSelector = selector
	}
	return policy, nil
}

// ReadPolicy returns the Policy of a route-webhook that runs with these arguments.
func ReadPolicy(args []string) (Policy, error) {
	set := pflag.NewFlagSet("route-webhook", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	var flags PolicyFlags
	flags.AddTo(set)
	if err := set.Parse(args); err != nil {
		return Policy{}, err
	}
	return flags.Policy()
}
