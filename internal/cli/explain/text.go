package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func (r Report) String() string {
	var sections []string
	for _, chain := range r.Chains {
		title := "On the host"
		if chain.Side == Inside {
			title = "Inside " + r.VCluster
		}
		lines := []string{fmt.Sprintf("%s (%s)", title, r.Settings[chain.Side])}
		for i, hop := range chain.Hops {
			if hop.Side != chain.Side && chain.Hops[i-1].Side == chain.Side {
				lines = append(lines, "  then the host's DNS is asked:")
			}
			lines = append(lines, fmt.Sprintf("  %d. %s", i+1, cmp.Or(hop.Name, "(no name)")), "     "+hop.describe())
		}
		sections = append(sections, strings.Join(append(lines, "  => "+chain.ending(r.Type)), "\n"))
	}
	return strings.Join(append(sections, r.Notes...), "\n\n") + "\n"
}

func (h Hop) describe() string {
	text := h.Rule
	switch {
	case h.TwinOf != "":
		text += ": the twin of " + h.TwinOf
	case h.Service != "":
		text += ": " + h.Service
	}
	switch {
	case h.Target != "":
		text += ", an alias to " + h.Target
	case h.Step.Service != nil && h.Step.Service.IsHeadless():
		text += ", headless"
	}
	return text
}

func (c Chain) ending(recordType string) string {
	switch c.Outcome {
	case resolve.Found:
		return recordType + " " + strings.Join(c.Records, ", ")
	case resolve.NoData:
		return "NOERROR, but the name has no " + recordType + " record"
	case resolve.NoName, resolve.Dangling:
		return "NXDOMAIN: " + c.WhyMissing()
	case resolve.Loop:
		return "SERVFAIL: " + c.WhyLoop()
	case resolve.Outside:
		return "whatever the rest of the server, and its upstream, says of " + c.Last().Name
	default:
		return "left to the next plugins, such as forward"
	}
}

// WhyMissing says why a chain ends in NXDOMAIN.
func (c Chain) WhyMissing() string {
	last := c.Last()
	switch service := last.Step.Service; {
	case service != nil && service.IsHeadless() && strings.HasPrefix(last.Name, service.Name+"."+service.Namespace+"."),
		service != nil && service.IsHeadless() && service.HostLabel != "" && strings.HasPrefix(last.Name, service.HostLabel+"."):
		return "the headless Service " + last.Service + " has no ready endpoints"
	case service != nil:
		return last.Service + " has no such ready pod or port"
	case last.Name != "":
		return last.Name + " does not exist"
	case last.Step.Reason == resolve.ReasonMissing:
		return "the target is no Service of this vCluster"
	default:
		return last.Rule
	}
}

// WhyLoop says why a chain ends in SERVFAIL.
func (c Chain) WhyLoop() string {
	last := c.Last()
	for _, hop := range c.Hops[:len(c.Hops)-1] {
		if hop.Name == last.Name && hop.Side == last.Side {
			return "the chain comes back to " + last.Name
		}
	}
	return fmt.Sprintf("the chain has more than %d aliases", resolve.MaxAliases)
}
