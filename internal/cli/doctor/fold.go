package doctor

import (
	"cmp"
	"fmt"
	"strings"
)

// namesShown is how many of a group's objects the text names.
const namesShown = 3

// group is the findings that the text shows as one.
type group []Finding

// fold groups the findings of one check that have one cause. Of the rest, it groups a long run with one
// remedy, and then any that are still too many to read. Each group stands where its first finding did.
func fold(findings []Finding) []group {
	groupOf := map[Finding]group{}
	for _, rule := range []struct {
		shared  func(Finding) string
		atLeast int
	}{
		{func(f Finding) string { return cmp.Or(f.cause, f.Problem+f.Remedy) }, 3},
		{func(f Finding) string { return f.Remedy }, 10},
		{commandsToPaste, 20},
	} {
		alike := map[string]group{}
		for _, f := range findings {
			if groupOf[f] == nil {
				key := fmt.Sprintln(f.Check, f.Severity, f.VCluster, f.Object.Side, f.Object.Kind, rule.shared(f))
				alike[key] = append(alike[key], f)
			}
		}
		for _, g := range alike {
			if len(g.names()) >= rule.atLeast {
				for _, f := range g {
					groupOf[f] = g
				}
			}
		}
	}
	var groups []group
	for _, f := range findings {
		if g := groupOf[f]; g == nil {
			groups = append(groups, group{f})
		} else if g[0] == f {
			groups = append(groups, g)
		}
	}
	return groups
}

// commandsToPaste keeps a fold from hiding a grant: all have to be given before an upgrade.
func commandsToPaste(f Finding) string {
	if f.Check == MissingGrant {
		return f.Remedy
	}
	return ""
}

// names are those of the group's objects, each once.
func (g group) names() []string {
	var names []string
	seen := map[Object]bool{}
	for _, f := range g {
		if !seen[f.Object] {
			names = append(names, f.Object.path())
		}
		seen[f.Object] = true
	}
	return names
}

func (g group) text(withVCluster bool) string {
	first := g[0]
	title := fmt.Sprintf("[%s] %s: %s", first.Severity, first.Check, first.Object)
	if withVCluster && first.VCluster != "" {
		title += ", vCluster " + first.VCluster
	}
	text := title + "\n  " + first.Problem + "\n  Remedy: " + first.Remedy
	if len(g) == 1 {
		return text
	}
	names := g.names()
	list := strings.Join(names[:namesShown], ", ")
	if len(names) > namesShown {
		list += fmt.Sprintf(" and %d more", len(names)-namesShown)
	}
	return text + fmt.Sprintf("\n  There are %d findings like this: %s. `-o json` shows each.", len(g), list)
}
