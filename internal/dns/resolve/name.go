package resolve

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	maxLabelLength = 63
	maxNameLength  = 254 // with the final dot
)

// cutLast splits off the last label of a name that has no final dot.
func cutLast(name string) (before, label string) {
	for end := len(name); ; {
		dot := strings.LastIndexByte(name[:end], '.')
		if dot < 0 {
			return "", name
		}
		if !escaped(name, dot) {
			return name[:dot], name[dot+1:]
		}
		end = dot
	}
}

// escaped reports whether name[i] is part of a label, as the dot in `a\.b` is.
func escaped(name string, i int) bool {
	before := name[:i]
	return (len(before)-len(strings.TrimRight(before, `\`)))%2 == 1
}

// cutDomain returns the labels of name that come before domain, with no final dot.
func cutDomain(name, domain string) (before string, ok bool) {
	if domain == "." {
		return strings.TrimSuffix(name, "."), true
	}
	before, ok = strings.CutSuffix(name, domain)
	if !ok || before == "" {
		return "", ok
	}
	dot := len(before) - 1
	if before[dot] != '.' || escaped(before, dot) {
		return "", false
	}
	return before[:dot], true
}

func within(name, domain string) bool {
	_, ok := cutDomain(name, domain)
	return ok
}

// prefix puts labels, which may be none, in front of a name.
func prefix(labels, name string) string {
	switch {
	case labels == "":
		return name
	case name == ".":
		return labels + "."
	}
	return labels + "." + name
}

func countLabels(labels string) int {
	count := 0
	for ; labels != ""; count++ {
		labels, _ = cutLast(labels)
	}
	return count
}

// fitsMessage reports whether a name can be put on the wire. The API server does not limit the
// length of an externalName's labels, and a name that we compose can outgrow the whole.
func fitsMessage(name string) bool {
	if len(name) > maxNameLength {
		return false
	}
	for len(name) > maxLabelLength {
		label, rest, _ := strings.Cut(name, ".")
		if len(label) > maxLabelLength {
			return false
		}
		name = rest
	}
	return true
}

// clusterName is [[[subdomain.]name.]namespace.]kind, the part of a name before a cluster's domain.
type clusterName struct {
	kind string // svc or pod, if the name is well formed
	kubename.Ref
	subdomain string
}

func splitClusterName(labels string) (n clusterName) {
	labels, n.kind = cutLast(labels)
	labels, n.Namespace = cutLast(labels)
	n.subdomain, n.Name = cutLast(labels)
	return n
}
