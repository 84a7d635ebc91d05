package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// parser reads entries, and knows the line that has taken each name inside and on the host.
type parser struct {
	vc             vcluster.ID
	inside, onHost map[kubename.Ref]int
}

func newParser(vc vcluster.ID) parser {
	return parser{vc: vc, inside: map[kubename.Ref]int{}, onHost: map[kubename.Ref]int{}}
}

func (p parser) mapping(e entry) (m Mapping, err error) {
	if m.From, err = e.ref("from", p.vc.Namespace); err != nil {
		return m, err
	}
	if m.To, err = e.ref("to", ""); err != nil {
		return m, err
	}
	if m.Type, err = oneOf(e, "type", Headless, Headless, ClusterIP, LoadBalancer); err != nil {
		return m, err
	}
	if m.Endpoints, err = oneOf(e, "endpoints", Service, Service, Backends); err != nil {
		return m, err
	}
	if value := e.get("routable"); !isNull(value) && value.Decode(&m.Routable) != nil {
		return m, errorAt(value, "routable wants true or false, got %s", describe(value))
	}
	if err := e.take(p.inside, m.To); err != nil || !m.Routable {
		return m, err
	}
	if m.To == vcluster.APIService() {
		return m, errorAt(e.node, "%s cannot be routable, since it has no twin", m.To)
	}
	return m, e.take(p.onHost, p.vc.HostService(m.To))
}

func (p parser) hostMapping(e entry) (m HostMapping, err error) {
	if m.From, err = e.ref("from", ""); err != nil {
		return m, err
	}
	if m.To, err = e.ref("to", p.vc.Namespace); err != nil {
		return m, err
	}
	switch {
	case m.To.Namespace != p.vc.Namespace:
		return m, errorAt(e.get("to"), "to wants a NAME in the vCluster's host namespace %s, got %s", p.vc.Namespace, m.To)
	case m.To == p.vc.HostService(m.From):
		return m, errorAt(e.get("to"), "%s is vCluster's own copy of %s; choose another name", m.To, m.From)
	}
	if m.Type, err = oneOf(e, "type", "", ClusterIP, Headless, NodePort, LoadBalancer); err != nil {
		return m, err
	}
	if m.Endpoints, err = oneOf(e, "endpoints", "", Pods); err != nil {
		return m, err
	}
	if m.Annotations, err = e.annotations(); err != nil {
		return m, err
	}
	return m, e.take(p.onHost, m.To)
}

// checkCycles refuses a twin that copies one of our own host Services, which an alias could lead back to that twin.
func (p parser) checkCycles(entries []entry, mappings []Mapping) error {
	for i, m := range mappings {
		if line, ours := p.onHost[m.From]; ours && m.Routable {
			return errorAt(entries[i].node, "%s is made by the mapping at line %d, so a replica of it cannot be routable", m.From, line)
		}
	}
	return nil
}

func (e entry) take(lines map[kubename.Ref]int, target kubename.Ref) error {
	if line, taken := lines[target]; taken {
		return errorAt(e.node, "%s is already the target of the mapping at line %d; a target has one source", target, line)
	}
	lines[target] = e.node.Line
	return nil
}

func (e entry) ref(key, defaultNamespace string) (kubename.Ref, error) {
	value, form := e.get(key), "NS/NAME"
	if defaultNamespace != "" {
		form = "NS/NAME or NAME"
	}
	if isNull(value) {
		return kubename.Ref{}, errorAt(e.node, "the mapping has no %q; it wants %s: %s", key, key, form)
	}
	namespace, name, qualified := strings.Cut(value.Value, "/")
	if !qualified {
		namespace, name = defaultNamespace, namespace
	}
	if !isString(value) || !kubename.IsLabel(namespace) || !kubename.IsLabel(name) {
		return kubename.Ref{}, errorAt(value, "%s wants %s, each at most 63 lower-case letters, digits and inner dashes, got %s", key, form, describe(value))
	}
	return kubename.Ref{Namespace: namespace, Name: name}, nil
}

func (e entry) annotations() (map[string]string, error) {
	node := e.get("annotations")
	given, err := decodeFields(node, "annotations")
	if len(given) == 0 {
		return nil, err
	}
	annotations := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given.get(key)
		if err := checkAnnotationKey(key); err != nil {
			return nil, errorAt(keyNode(node, key), "the annotation %.140q %v", key, err)
		}
		if !isString(value) {
			return nil, errorAt(value, "the annotation %q wants text, got %s; put it in quotes", key, describe(value))
		}
		annotations[key] = value.Value
	}
	return annotations, nil
}

func checkAnnotationKey(key string) error {
	if strings.HasPrefix(key, keyPrefix) || strings.HasPrefix(key, vcluster.KeyPrefix) {
		return errors.New("has a prefix that is reserved for endpoint-sync or vCluster")
	}
	if problems := validation.IsQualifiedName(strings.ToLower(key)); len(problems) > 0 {
		return errors.New("is no valid key: " + problems[0])
	}
	return nil
}

// oneOf reads an optional word.
func oneOf[T ~string](e entry, key string, absent T, choices ...T) (T, error) {
	value := e.get(key)
	if isNull(value) {
		return absent, nil
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		if isString(value) && value.Value == string(choice) {
			return choice, nil
		}
		words[i] = string(choice)
	}
	return "", errorAt(value, "%s wants one of %s, got %s", key, strings.Join(words, ", "), describe(value))
}
