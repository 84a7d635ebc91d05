package config

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MaxSize is the size of the largest config, in bytes.
const MaxSize = 4 << 20

// ErrNoList means that a file has no fromHost list at all. That is never read as an empty list,
// which would remove every replica.
var ErrNoList = errors.New("no networking.replicateServices.fromHost list; to remove every replica, write `fromHost: []`")

// Read returns a file's bytes, but no more than Parse needs to refuse it as too large.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Parse reads a vcluster.yaml, or any part of one that holds the list, as YAML or JSON.
// With ErrNoList, the Config still has its ToHost count.
func Parse(data []byte, vc vcluster.ID) (Config, error) {
	if len(data) > MaxSize {
		return Config{}, &Error{Line: lineAt(data, MaxSize), Problem: "the file passes its limit of 4 MiB here"}
	}
	section, err := findSection(data)
	if err != nil {
		return Config{}, err
	}
	lists, err := decodeFields(section, "replicateServices", "fromHost", "toHost")
	if err != nil {
		return Config{}, err
	}
	var config Config
	if config.ToHost, err = countToHost(lists); err != nil {
		return Config{}, err
	}
	if isNull(lists.get("fromHost")) {
		return config, ErrNoList
	}
	if config.Mappings, err = parseMappings(lists, vc); err != nil {
		return Config{}, err
	}
	return config, nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

// findSection returns networking.replicateServices from the one document that has it.
func findSection(data []byte) (*yaml.Node, error) {
	documents, err := parseDocuments(data)
	if err != nil {
		return nil, err
	}
	found, line := &yaml.Node{}, 0
	for _, document := range documents {
		top, err := decodeFields(document, "the file")
		if err != nil {
			return nil, err
		}
		networking, err := decodeFields(top.get("networking"), "networking")
		if err != nil {
			return nil, err
		}
		if _, ok := networking["replicateServices"]; !ok {
			continue
		}
		key := keyNode(top.get("networking"), "replicateServices")
		if line != 0 {
			return nil, errorAt(key, "replicateServices is also in the document at line %d; keep one", line)
		}
		found, line = networking.get("replicateServices"), key.Line
	}
	return found, nil
}

func countToHost(lists fields) (int, error) {
	entries, err := lists.list("toHost")
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		if _, err := decodeFields(entry, "a toHost entry", "from", "to"); err != nil {
			return 0, err
		}
	}
	return len(entries), nil
}

func parseMappings(lists fields, vc vcluster.ID) ([]Mapping, error) {
	entries, err := lists.list("fromHost")
	if err != nil {
		return nil, err
	}
	var mappings []Mapping
	targetLines := map[kubename.Ref]int{}
	for _, entry := range entries {
		mapping, err := parseMapping(entry, vc)
		if err != nil {
			return nil, err
		}
		if line, taken := targetLines[mapping.To]; taken {
			return nil, errorAt(entry, "%s is already the target of the mapping at line %d; a target has one source", mapping.To, line)
		}
		targetLines[mapping.To] = entry.Line
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

func parseMapping(entry *yaml.Node, vc vcluster.ID) (Mapping, error) {
	keys, err := decodeFields(entry, "a fromHost entry", "from", "to", "type", "endpoints")
	if err != nil {
		return Mapping{}, err
	}
	for _, required := range []string{"from", "to"} {
		if isNull(keys.get(required)) {
			return Mapping{}, errorAt(entry, "the mapping has no %q; it wants from: NS/NAME and to: NS/NAME", required)
		}
	}
	var m Mapping
	if m.From, err = parseRef(keys, "from", vc.Namespace); err != nil {
		return Mapping{}, err
	}
	if m.To, err = parseRef(keys, "to", ""); err != nil {
		return Mapping{}, err
	}
	if m.Type, err = oneOf(keys, "type", Headless, ClusterIP, LoadBalancer); err != nil {
		return Mapping{}, err
	}
	m.Endpoints, err = oneOf(keys, "endpoints", Service, Backends)
	return m, err
}

func parseRef(keys fields, key string, defaultNamespace string) (kubename.Ref, error) {
	value := keys.get(key)
	namespace, name, qualified := strings.Cut(value.Value, "/")
	if !qualified {
		namespace, name = defaultNamespace, namespace
	}
	if isString(value) && kubename.IsLabel(namespace) && kubename.IsLabel(name) {
		return kubename.Ref{Namespace: namespace, Name: name}, nil
	}
	form := "NS/NAME"
	if defaultNamespace != "" {
		form = "NS/NAME or NAME"
	}
	return kubename.Ref{}, errorAt(value, "%s wants %s, each at most 63 lower-case letters, digits and inner dashes, got %s",
		key, form, describe(value))
}

// oneOf reads an optional word. The first choice is the default.
func oneOf[T ~string](keys fields, key string, choices ...T) (T, error) {
	value := keys.get(key)
	if isNull(value) {
		return choices[0], nil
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
