package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"golang.org/x/net/publicsuffix"

	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// maxTypos is the most slips of the finger that one target may have.
const maxTypos = 2

// spelling knows the names that an alias's target may have been meant to be.
type spelling struct {
	// names has the Services of each virtual namespace and, under the host namespace, their translated names.
	names      map[string][]spelled
	namespaces []string
	// homes are the namespaces that have a Service of each name.
	homes   map[string][]string
	domains []string
}

type spelled struct {
	label   string
	service *index.Service
}

func (e *exam) spell() *spelling {
	if e.spelling != nil {
		return e.spelling
	}
	s := &spelling{names: map[string][]spelled{}, homes: map[string][]string{}}
	for _, object := range e.Inside.Services {
		service := e.Inside.Index.Service(kubename.Of(object))
		s.names[service.Namespace] = append(s.names[service.Namespace], spelled{service.Name, service})
		s.homes[service.Name] = append(s.homes[service.Name], service.Namespace)
		if service.HostLabel != "" {
			s.names[e.VCluster.Namespace] = append(s.names[e.VCluster.Namespace], spelled{service.HostLabel, service})
		}
	}
	s.namespaces = slices.Sorted(maps.Keys(s.names))
	for _, zone := range append(e.Inside.Settings.Domains(), e.Host.Settings.Domain()) {
		s.domains = appendOnce(s.domains, strings.TrimSuffix(zone, "."))
	}
	e.spelling = s
	return s
}

// nearest returns the name of a Service that is a typo or two away from an alias's target, or "".
func (s *spelling) nearest(alias *index.Service) string {
	target := strings.TrimSuffix(alias.Target, ".")
	labels := strings.Split(target, ".")
	// Under a real top-level domain, only a name that is nearly all a Service's is suspect.
	_, public := publicsuffix.PublicSuffix(labels[len(labels)-1])
	public = public && len(labels) > 1

	best, fewest := "", maxTypos+1
	// consider tries each Service of a namespace for name. The labels around it have sofar typos.
	consider := func(pod []string, name, namespace string, written, suffix []string, sofar int) {
		for _, candidate := range s.names[namespace] {
			total := sofar + typos(name, candidate.label)
			nearer := total > 0 && total < fewest && (total == 1 || !public)
			if nearer && candidate.service != alias && (len(pod) == 0 || candidate.service.IsHeadless()) {
				best, fewest = strings.Join(slices.Concat(pod, []string{candidate.label}, written, suffix), "."), total
			}
		}
	}
	if suffix, n := s.nearestSuffix(labels[1:]); n == 0 || n <= maxTypos && len(labels) > 2 {
		consider(nil, labels[0], alias.Namespace, nil, suffix, n)
	}
	for at := 0; at < 2 && at+2 <= len(labels); at++ { // A pod's name may come before the Service's.
		suffix, n := s.nearestSuffix(labels[at+2:])
		if n > maxTypos {
			continue
		}
		for _, namespace := range s.namespaces {
			if m := typos(labels[at+1], namespace); n+m <= maxTypos && (m == 0 || !public || len(suffix) > 0) {
				consider(labels[:at], labels[at], namespace, []string{namespace}, suffix, n+m)
			}
		}
	}
	return best
}

// elsewhere returns the full name of the only Service that has the target's first label as its name, or "".
func (s *spelling) elsewhere(alias *index.Service) string {
	name, _, _ := strings.Cut(alias.Target, ".")
	homes := slices.DeleteFunc(slices.Clone(s.homes[name]), func(namespace string) bool {
		return alias.Ref == kubename.Ref{Namespace: namespace, Name: name}
	})
	if len(homes) != 1 {
		return ""
	}
	return name + "." + homes[0] + ".svc." + s.domains[0]
}

// nearestSuffix corrects the labels after a namespace: none, svc, or svc.DOMAIN.
func (s *spelling) nearestSuffix(labels []string) (suffix []string, fewest int) {
	if len(labels) == 0 {
		return nil, 0
	}
	written := strings.Join(labels, ".")
	suffix, fewest = []string{"svc"}, typos(written, "svc")
	for _, domain := range s.domains {
		n := typos(written, "svc."+domain)
		if written == domain {
			n = 1
		}
		if n < fewest {
			suffix, fewest = []string{"svc", domain}, n
		}
	}
	return suffix, fewest
}

// typos is the distance between two words, or more than maxTypos if that is too much for their length.
func typos(written, meant string) int {
	if written == meant {
		return 0
	}
	allowed := 1
	if len(meant) >= 8 {
		allowed = maxTypos
	}
	if gap := len(written) - len(meant); -allowed <= gap && gap <= allowed {
		if n := distance(written, meant); n <= allowed && n < len(meant) {
			return n
		}
	}
	return maxTypos + 1
}

// distance counts two swapped letters as one edit.
func distance(a, b string) int { return edlib.OSADamerauLevenshteinDistance(a, b) }

// nearestService returns a sentence with the name that a missing one is a typo or two from, or "".
func nearestService(cluster *snapshot.Cluster, missing kubename.Ref) string {
	sentence, fewest := "", maxTypos+1
	for _, service := range cluster.Services {
		if n := typos(missing.Namespace, service.Namespace) + typos(missing.Name, service.Name); n < fewest {
			sentence, fewest = fmt.Sprintf("The nearest name is %s.", kubename.Of(service)), n
		}
	}
	return sentence
}
