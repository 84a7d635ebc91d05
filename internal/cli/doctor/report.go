package doctor

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
)

// VCluster describes one that was examined.
type VCluster struct {
	Name     string                              `json:"vcluster"`
	Mode     snapshot.Mode                       `json:"mode"`
	Paused   bool                                `json:"paused,omitempty"`
	Settings map[snapshot.Side]snapshot.Settings `json:"settings"`
	// Services counts the vCluster's.
	Services int `json:"services"`
}

// Workload says what runs for one of the product's parts.
type Workload struct {
	Part     string `json:"part"`
	VCluster string `json:"vcluster,omitempty"`
	Ready    int    `json:"ready"`
	Wanted   int    `json:"wanted"`
	// Images are those of its pods.
	Images []string `json:"images"`
}

func (w Workload) String() string {
	return strings.Join(append([]string{fmt.Sprintf("%d/%d ready", w.Ready, w.Wanted)}, w.Images...), ", ")
}

// Results are what the checks have to say.
type Results struct {
	Workloads []Workload `json:"workloads,omitempty"`
	// Findings has the errors first.
	Findings []Finding `json:"findings"`
	// Ignored counts those that were left out.
	Ignored int `json:"ignored,omitempty"`
	// Skipped says which optional checks could not run, and why.
	Skipped []string `json:"skipped,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Report is the result for one vCluster.
type Report struct {
	VCluster
	// Unread says why the vCluster could not be read, so that only its control plane was examined.
	Unread string `json:"unread,omitempty"`
	// Answers counts the replies of DNS servers that were compared.
	Answers int `json:"answers"`
	Results
}

func (r Report) String() string {
	if r.Unread != "" {
		return fmt.Sprintf("vCluster %s\n  not read: %s\n", r.Name, r.Unread) + r.text("its control plane, from the host alone", false)
	}
	var text strings.Builder
	head := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	fmt.Fprintf(head, "vCluster %s\n  inside:\t%s\n", r.Name, r.Settings[snapshot.Inside])
	if r.Mode != snapshot.Standalone {
		fmt.Fprintf(head, "  host:\t%s\n", r.Settings[snapshot.Host])
	}
	for _, w := range r.Workloads {
		fmt.Fprintf(head, "  %s:\t%s\n", w.Part, w)
	}
	_ = head.Flush() // Writing to a strings.Builder cannot fail.
	checked := plural(r.Services, "Service")
	if r.Answers > 0 {
		checked += " and " + plural(r.Answers, "DNS answer")
	}
	return text.String() + r.text(checked, false)
}

// Fleet is the result for all of a host's vClusters.
type Fleet struct {
	VClusters []VCluster `json:"vclusters"`
	Results
}

func (f Fleet) String() string {
	var text strings.Builder
	table, services := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0), 0
	fmt.Fprintln(table, "VCLUSTER\tSTATE\tSERVICES\tFINDINGS\tDNS")
	for _, v := range f.VClusters {
		state, dns := string(v.Mode), "-"
		if v.Paused {
			state = "paused"
		}
		if i := slices.IndexFunc(f.Workloads, func(w Workload) bool { return w.VCluster == v.Name && w.Part == dnsPart }); i >= 0 {
			dns = f.Workloads[i].String()
		}
		findings := f.count(func(f Finding) bool { return f.VCluster == v.Name })
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", v.Name, state, v.Services, findings, dns)
		services += v.Services
	}
	_ = table.Flush() // Writing to a strings.Builder cannot fail.
	gap := "\n"
	for _, w := range f.Workloads {
		if w.VCluster == "" {
			fmt.Fprintf(&text, "%s%s: %s\n", gap, w.Part, w)
			gap = ""
		}
	}
	return text.String() + f.text(plural(len(f.VClusters), "vCluster")+" and "+plural(services, "Service")+", from the host alone", true)
}

func (r Results) text(checked string, withVCluster bool) string {
	var paragraphs []string
	for _, group := range fold(r.Findings) {
		paragraphs = append(paragraphs, group.text(withVCluster))
	}
	for _, note := range r.Notes {
		paragraphs = append(paragraphs, "Note: "+note)
	}
	for _, skipped := range r.Skipped {
		paragraphs = append(paragraphs, "Skipped: "+skipped)
	}
	summary := fmt.Sprintf("Checked %s: %s", checked, plural(len(r.Findings), "finding"))
	if len(r.Findings) > 0 {
		errors := r.count(func(f Finding) bool { return f.Severity == Error })
		summary += fmt.Sprintf(" (%s, %s)", plural(errors, "error"), plural(len(r.Findings)-errors, "warning"))
	}
	if r.Ignored > 0 {
		summary += fmt.Sprintf(", %d ignored", r.Ignored)
	}
	if len(r.Skipped) > 0 {
		summary += ", " + plural(len(r.Skipped), "check") + " skipped"
	}
	return "\n" + strings.Join(append(paragraphs, summary), "\n\n") + ".\n"
}

func (r Results) count(fits func(Finding) bool) (n int) {
	for _, f := range r.Findings {
		if fits(f) {
			n++
		}
	}
	return n
}

func plural(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}
