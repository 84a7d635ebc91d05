package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// MissingGrant is a Service that has not agreed to take outside traffic through other namespaces' aliases.
type MissingGrant struct {
	// Service is the twin.
	Service *index.Service
	// From are the virtual namespaces that it would have to name.
	From []string
}

// MissingGrants says which twins keep a route or a published Service from following a chain that ends
// at a Service. Such traffic passes the vCluster's NetworkPolicies, so each Service outside the first
// alias's namespace has to name that namespace. DNS follows the chain either way.
func (c Chain) MissingGrants() []MissingGrant {
	if len(c.Aliases) == 0 || c.End != EndService {
		return nil
	}
	from := c.Aliases[0].Origin.Virtual.Namespace
	var missing []MissingGrant
	for _, service := range append(slices.Clone(c.Aliases), c.Service) {
		granted := grantedNamespaces(service)
		if service.Origin.Virtual.Namespace != from && !slices.Contains(granted, from) && !slices.Contains(granted, "*") {
			missing = append(missing, MissingGrant{Service: service, From: []string{from}})
		}
	}
	return missing
}

// grantedNamespaces leaves out any word that names no namespace, so the result is safe in a shell.
func grantedNamespaces(service *index.Service) []string {
	var granted []string
	for word := range strings.SplitSeq(service.Rules().Grant, ",") {
		word = strings.TrimSpace(word)
		if word == "*" || kubename.IsLabel(word) {
			granted = append(granted, word)
		}
	}
	return granted
}

// Arguments follow `kubectl` in the command that gives the grant, in the vCluster. They keep the grants that the Service has.
func (g MissingGrant) Arguments() string {
	virtual, namespaces := g.Service.Origin.Virtual, append(grantedNamespaces(g.Service), g.From...)
	return fmt.Sprintf("-n %s annotate --overwrite service %s %s=%s",
		virtual.Namespace, virtual.Name, index.GrantAnnotation, strings.Join(namespaces, ","))
}
