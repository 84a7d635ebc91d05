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

func (p parser) mapping(e entry) (Mapping, error) {
	from, err := e.ref("from", p.vc.Namespace)
	if err != nil {
		return Mapping{}, err
	}
	to, err := e.ref("to", "")
	if err != nil {
		return Mapping{}, err
	}
	serviceType, err := oneOf(e, "type", Headless, Headless, ClusterIP, LoadBalancer)
	if err != nil {
		return Mapping{}, err
	}
	endpoints, err := oneOf(e, "endpoints", Service, Service, Backends)
	if err != nil {
		return Mapping{}, err
	}
	routable, err := e.boolean("routable")
	if err != nil {
		return Mapping{}, err
	}

	if err := e.claim(p.inside, to); err != nil {
		return Mapping{}, err
	}
	if routable {
		if to == vcluster.APIService() {
			return Mapping{}, errorAt(e.node, "%s cannot be routable, since it has no twin", to)
		}
		if err := e.claim(p.onHost, p.vc.HostService(to)); err != nil {
			return Mapping{}, err
		}
	}
	return Mapping{From: from, To: to, Type: serviceType, Endpoints: endpoints, Routable: routable}, nil
}

func (p parser) hostMapping(e entry) (HostMapping, error) {
	from, err := e.ref("from", "")
	if err != nil {
		return HostMapping{}, err
	}
	to, err := e.ref("to", p.vc.Namespace)
	if err != nil {
		return HostMapping{}, err
	}
	if to.Namespace != p.vc.Namespace {
		return HostMapping{}, errorAt(e.get("to"), "to wants a NAME in the vCluster's host namespace %s, got %s", p.vc.Namespace, to)
	}
	if to == p.vc.HostService(from) {
		return HostMapping{}, errorAt(e.get("to"), "%s is vCluster's own copy of %s; choose another name", to, from)
	}
	serviceType, err := oneOf(e, "type", "", ClusterIP, Headless, NodePort, LoadBalancer)
	if err != nil {
		return HostMapping{}, err
	}
	endpoints, err := oneOf(e, "endpoints", "", Pods)
	if err != nil {
		return HostMapping{}, err
	}
	annotations, err := e.annotations()
	if err != nil {
		return HostMapping{}, err
	}

	if err := e.claim(p.onHost, to); err != nil {
		return HostMapping{}, err
	}
	return HostMapping{From: from, To: to, Type: serviceType, Endpoints: endpoints, Annotations: annotations}, nil
}

// checkCycles refuses a routable replica of a host Service that another mapping makes. That Service
// could take its backends from the replica's twin, and the twin from that Service.
func (p parser) checkCycles(entries []entry, mappings []Mapping) error {
	for i, m := range mappings {
		line, made := p.onHost[m.From]
		if made && m.Routable {
			return errorAt(entries[i].node, "%s is made by the mapping at line %d, so a replica of it cannot be routable", m.From, line)
		}
	}
	return nil
}

// claim records that the entry writes target, and fails if an earlier one does.
func (e entry) claim(lines map[kubename.Ref]int, target kubename.Ref) error {
	if line, taken := lines[target]; taken {
		return errorAt(e.node, "%s is already the target of the mapping at line %d; a target has one source", target, line)
	}
	lines[target] = e.node.Line
	return nil
}

// ref reads a Service's name. Without a default namespace, the name must have one of its own.
func (e entry) ref(key, defaultNamespace string) (kubename.Ref, error) {
	form := "NS/NAME"
	if defaultNamespace != "" {
		form = "NS/NAME or NAME"
	}
	value := e.get(key)
	if isNull(value) {
		return kubename.Ref{}, errorAt(e.node, "the mapping has no %q; it wants %s: %s", key, key, form)
	}
	namespace, name, qualified := strings.Cut(value.Value, "/")
	if !qualified {
		namespace, name = defaultNamespace, value.Value
	}
	if !isString(value) || !kubename.IsLabel(namespace) || !kubename.IsLabel(name) {
		return kubename.Ref{}, errorAt(value,
			"%s wants %s, each at most 63 lower-case letters, digits and inner dashes, got %s", key, form, describe(value))
	}
	return kubename.Ref{Namespace: namespace, Name: name}, nil
}

// boolean reads a switch that is off if it is absent.
func (e entry) boolean(key string) (bool, error) {
	value := e.get(key)
	if isNull(value) {
		return false, nil
	}
	var on bool
	if err := value.Decode(&on); err != nil {
		return false, errorAt(value, "%s wants true or false, got %s", key, describe(value))
	}
	return on, nil
}

func (e entry) annotations() (map[string]string, error) {
	node := e.get("annotations")
	given, err := decodeFields(node, "annotations")
	if err != nil || len(given) == 0 {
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

// oneOf reads a word that must be among the choices. It returns absent if the key is not set.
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
