package values

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
)

// rule is an entry of networking.resolveDNS as a `map` line.
type rule struct {
	words []string // map SOURCE_KIND SOURCE TARGET_KIND TARGET
	// origin is the entry's place, as errors name it.
	origin string
	entry  *yaml.Node
}

// needsHostDNS reports whether the words of a `map` line lead to the host.
func needsHostDNS(words []string) bool {
	return len(words) > 3 && words[0] == "map" && words[3] != "hostname" && words[3] != "ip"
}

// These are the keys of an entry, and of its target.
var (
	sourceKeys = []string{"service", "hostname", "namespace"}
	targetKeys = []string{"hostService", "vClusterService", "hostNamespace", "hostname", "ip"}
)

// wordFor has the keys that a `map` line spells differently.
var wordFor = map[string]string{"hostService": "host-service", "vClusterService": "vcluster-service", "hostNamespace": "host-namespace"}

func readRules(doc *yamledit.Document, entries []*yaml.Node) ([]rule, error) {
	var rules []rule
	for i, entry := range entries {
		origin := fmt.Sprintf("%s[%d]", keyResolveDNS, i)
		sources, target := entry, &yaml.Node{Kind: yaml.MappingNode, Line: entry.Line}
		if entry.Kind == yaml.MappingNode {
			sources = &yaml.Node{Kind: yaml.MappingNode, Line: entry.Line}
			for pair := range slices.Chunk(entry.Content, 2) {
				if pair[0].Value == "target" {
					target = pair[1]
				} else {
					sources.Content = append(sources.Content, pair...)
				}
			}
		}
		from, err := readChoice(doc, sources, origin, sourceKeys)
		if err != nil {
			return nil, err
		}
		to, err := readChoice(doc, target, origin+".target", targetKeys)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule{words: slices.Concat([]string{"map"}, from, to), origin: origin, entry: entry})
	}
	return rules, nil
}

// readChoice returns our word and the value for the one of keys that a mapping sets.
func readChoice(doc *yamledit.Document, mapping *yaml.Node, origin string, keys []string) ([]string, error) {
	var words []string
	wants := "wants exactly one of " + strings.Join(keys, ", ")
	if mapping.Kind != yaml.MappingNode {
		return nil, doc.Errorf(mapping, "%s %s", origin, wants)
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case !slices.Contains(keys, key.Value):
			return nil, doc.Errorf(key, "%s has the unknown key %q; it %s", origin, key.Value, wants)
		case value.Kind == yaml.ScalarNode && (value.Value == "" || value.ShortTag() == "!!null"):
			continue // vCluster's own tools write the unused keys as "".
		case value.Kind != yaml.ScalarNode || strings.ContainsFunc(value.Value, isNotInName):
			return nil, doc.Errorf(value, "%s.%s wants one name or address, got %q", origin, key.Value, value.Value)
		case words != nil:
			return nil, doc.Errorf(key, "%s %s", origin, wants)
		}
		words = []string{cmp.Or(wordFor[key.Value], key.Value), value.Value}
	}
	if words == nil {
		return nil, doc.Errorf(mapping, "%s %s", origin, wants)
	}
	return words, nil
}

// isNotInName keeps out whatever a Corefile would read as more than one plain word.
func isNotInName(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("-_.:/*", c)
}
