package config

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/internal/yamlnode"
)

// entry reads the values of one item of a list of mappings.
type entry struct {
	fields
	node *yaml.Node
	// mistake is the first one found. The values that are read after it do not count.
	mistake error
}

func (e *entry) fail(node *yaml.Node, format string, args ...any) {
	if e.mistake == nil {
		e.mistake = errorAt(node, format, args...)
	}
}

// ref reads a Service's name. Without a default namespace, the name must have one of its own.
func (e *entry) ref(key, defaultNamespace string) kubename.Ref {
	form := "NS/NAME"
	if defaultNamespace != "" {
		form = "NS/NAME or NAME"
	}
	value := e.get(key)
	namespace, name, qualified := strings.Cut(value.Value, "/")
	if !qualified {
		namespace, name = defaultNamespace, value.Value
	}
	switch {
	case isNull(value):
		e.fail(e.node, "the mapping has no %q; it wants %s: %s", key, key, form)
	case !isString(value) || !kubename.IsLabel(namespace) || !kubename.IsLabel(name):
		e.fail(value, "%s wants %s, each at most 63 lower-case letters, digits and inner dashes, got %s", key, form, describe(value))
	}
	return kubename.Ref{Namespace: namespace, Name: name}
}

// boolean reads a switch that is off if it is absent.
func (e *entry) boolean(key string) bool {
	var on bool
	value := e.get(key)
	if !isNull(value) && value.Decode(&on) != nil {
		e.fail(value, "%s wants true or false, got %s", key, describe(value))
	}
	return on
}

// oneOf reads a word that must be among the choices. It returns absent if the key is not set.
func oneOf[T ~string](e *entry, key string, absent T, choices ...T) T {
	value := e.get(key)
	if isNull(value) {
		return absent
	}
	if !isString(value) || !slices.Contains(choices, T(value.Value)) {
		var words []string
		for _, choice := range choices {
			words = append(words, string(choice))
		}
		e.fail(value, "%s wants one of %s, got %s", key, strings.Join(words, ", "), describe(value))
	}
	return T(value.Value)
}

func (e *entry) qualifiedName(key string) string {
	value := e.get(key)
	if isNull(value) {
		return ""
	}
	if !isString(value) || len(validation.IsQualifiedName(value.Value)) > 0 {
		e.fail(value, "%s wants a name such as example.com/internal, got %s", key, describe(value))
	}
	return value.Value
}

func (e *entry) ranges(key string) []string {
	list := e.get(key)
	if !isNull(list) && list.Kind != yaml.SequenceNode {
		e.fail(list, "%s wants a list such as [192.0.2.0/24], got %s", key, describe(list))
	}
	var ranges []string
	for _, item := range list.Content {
		item = yamlnode.Unalias(item)
		prefix, err := netip.ParsePrefix(item.Value)
		if err != nil || prefix != prefix.Masked() {
			e.fail(item, "%s wants ranges such as 192.0.2.0/24, with no bit set past the prefix, got %s", key, describe(item))
		}
		ranges = append(ranges, prefix.String())
	}
	return ranges
}

func (e *entry) annotations() map[string]string {
	node := e.get("annotations")
	given, err := decodeFields(node, "annotations")
	e.mistake = cmp.Or(e.mistake, err)
	if len(given) == 0 {
		return nil
	}
	annotations := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given.get(key)
		problems := validation.IsQualifiedName(strings.ToLower(key))
		switch {
		case strings.HasPrefix(key, keyPrefix) || strings.HasPrefix(key, vcluster.KeyPrefix):
			e.fail(keyNode(node, key), "the annotation %.140q has a prefix that is reserved for endpoint-sync or vCluster", key)
		case len(problems) > 0:
			e.fail(keyNode(node, key), "the annotation %.140q is no valid key: %s", key, problems[0])
		case !isString(value):
			e.fail(value, "the annotation %q wants text, got %s; put it in quotes", key, describe(value))
		}
		annotations[key] = value.Value
	}
	return annotations
}
