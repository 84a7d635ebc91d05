package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

func (r Report) String() string {
	var sections []string
	for _, chain := range r.Chains {
		title := "On the host"
		if chain.Side == snapshot.Inside {
			title = "Inside " + r.VCluster
		}
		lines := []string{fmt.Sprintf("%s (%s)", title, r.Settings[chain.Side])}
		for i, hop := range chain.Hops {
			if hop.Side != chain.Side && chain.Hops[i-1].Side == chain.Side {
				lines = append(lines, "  then the host's DNS is asked:")
			}
			lines = append(lines, fmt.Sprintf("  %d. %s", i+1, cmp.Or(hop.Name, "(no name)")), "     "+describe(hop))
		}
		sections = append(sections, strings.Join(append(lines, "  => "+ending(chain, r.Type)), "\n"))
	}
	return strings.Join(append(sections, r.Notes...), "\n\n") + "\n"
}

func describe(h snapshot.Hop) string {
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

func ending(c snapshot.Chain, recordType string) string {
	switch c.Outcome {
	case resolve.Found:
		return recordType + " " + strings.Join(c.Records, ", ")
	case resolve.NoData:
		return "NOERROR, but the name has no " + recordType + " record"
	case resolve.NoName, resolve.Dangling, resolve.Loop:
		return c.Rcode + ": " + c.WhyBroken()
	case resolve.Outside:
		return "whatever the rest of the server, and its upstream, says of " + c.Last().Name
	default:
		return "left to the next plugins, such as forward"
	}
}
