package doctor

import (
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// neededGrants is a finding whose remedy has yet to be written.
type neededGrants struct {
	finding *Finding
	missing []resolve.MissingGrant
}

// reportMissingGrants is for a route or a published Service. One that an earlier release still serves gets a warning.
func (e *exam) reportMissingGrants(object Object, subject string, served bool, missing []resolve.MissingGrant) {
	effect := "it is not served"
	if served {
		effect = "it will no longer be served, once the upgrade is done or the withdrawal is seen"
	}
	f := e.report(errorIf(!served), MissingGrant, object, "%s leads into another namespace. %s has not granted that, so %s.",
		subject, missing[0].Service.Origin.Virtual, effect)
	e.grants = append(e.grants, neededGrants{f, missing})
}

// writeGrants gives every finding the same command for one Service, since each command replaces the annotation.
func (e *exam) writeGrants() {
	from := map[*index.Service][]string{}
	for _, needed := range e.grants {
		for _, grant := range needed.missing {
			from[grant.Service] = appendOnce(from[grant.Service], grant.From...)
		}
	}
	for _, needed := range e.grants {
		var commands []string
		for _, grant := range needed.missing {
			grant.From = slices.Sorted(slices.Values(from[grant.Service]))
			commands = append(commands, "`"+e.Inside.Kubectl+" "+grant.Arguments()+"`")
		}
		remedy := strings.Join(commands, " and ")
		if slices.ContainsFunc(needed.missing, e.twinLags) {
			needed.finding.fix("The annotation has not reached the twin. If it is on a routable replica, endpoint-sync copies it: " +
				"upgrade that before route-webhook.")
		}
		needed.finding.fix("If that Service's owner agrees: %s", remedy).causedBy(remedy)
	}
}

// twinLags reports whether the virtual Service has a grant that its twin lacks.
func (e *exam) twinLags(grant resolve.MissingGrant) bool {
	virtual := e.Inside.Service(grant.Service.Origin.Virtual)
	if virtual == nil {
		return false
	}
	written := virtual.Annotations[index.GrantAnnotation]
	return written != "" && written != grant.Service.Rules().Grant
}
