// Package config reads endpoint-sync's list of mappings and names the labels and annotations of what it writes.
// It links no Kubernetes client, so that the CLI can share it.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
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

// Type is the kind of Service that a mapping asks for.
type Type string

// The values of a mapping's type.
const (
	Headless     Type = "Headless"
	ClusterIP    Type = "ClusterIP"
	LoadBalancer Type = "LoadBalancer"
)

// Endpoints says what a replica's endpoints point at.
type Endpoints string

// The values of a mapping's endpoints.
const (
	Service  Endpoints = "service"
	Backends Endpoints = "backends"
)

// Mapping asks for one replica. Its defaults are filled in.
type Mapping struct {
	From      kubename.Ref
	To        kubename.Ref
	Type      Type
	Endpoints Endpoints
}

// Config is what endpoint-sync takes from a vcluster.yaml.
type Config struct {
	// Mappings are in the file's order.
	Mappings []Mapping
	// ToHost counts the toHost entries, which stay vCluster's job.
	ToHost int
}

// SourceNamespaces lists the host namespaces that the mappings read, sorted.
func (c Config) SourceNamespaces() []string {
	namespaces := make([]string, 0, len(c.Mappings))
	for _, m := range c.Mappings {
		namespaces = append(namespaces, m.From.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// Error is a mistake at a known line.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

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
	lists, err := knownFields(section, "replicateServices", "fromHost", "toHost")
	if err != nil {
		return Config{}, err
	}
	var config Config
	if config.ToHost, err = countToHost(lists["toHost"].value); err != nil {
		return Config{}, err
	}
	if isNull(lists["fromHost"].value) {
		return config, ErrNoList
	}
	if config.Mappings, err = parseMappings(lists["fromHost"].value, vc); err != nil {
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
	var found field
	for _, document := range documents {
		top, err := fields(document, "the file")
		if err != nil {
			return nil, err
		}
		networking, err := fields(top["networking"].value, "networking")
		if err != nil {
			return nil, err
		}
		section, ok := networking["replicateServices"]
		if !ok {
			continue
		}
		if found.key != nil {
			return nil, errorAt(section.key, "replicateServices is also in the document at line %d; keep one", found.key.Line)
		}
		found = section
	}
	return found.value, nil
}

func countToHost(list *yaml.Node) (int, error) {
	entries, err := items(list, "toHost")
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		if _, err := knownFields(entry, "a toHost entry", "from", "to"); err != nil {
			return 0, err
		}
	}
	return len(entries), nil
}

func parseMappings(list *yaml.Node, vc vcluster.ID) ([]Mapping, error) {
	entries, err := items(list, "fromHost")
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
	keys, err := knownFields(entry, "a fromHost entry", "from", "to", "type", "endpoints")
	if err != nil {
		return Mapping{}, err
	}
	for _, required := range []string{"from", "to"} {
		if isNull(keys[required].value) {
			return Mapping{}, errorAt(entry, "the mapping has no %q; it wants from: NS/NAME and to: NS/NAME", required)
		}
	}
	var m Mapping
	if m.From, err = parseRef(keys["from"], vc.Namespace); err != nil {
		return Mapping{}, err
	}
	if m.To, err = parseRef(keys["to"], ""); err != nil {
		return Mapping{}, err
	}
	if m.Type, err = oneOf(keys["type"], Headless, ClusterIP, LoadBalancer); err != nil {
		return Mapping{}, err
	}
	m.Endpoints, err = oneOf(keys["endpoints"], Service, Backends)
	return m, err
}

func parseRef(f field, defaultNamespace string) (kubename.Ref, error) {
	namespace, name, qualified := strings.Cut(f.value.Value, "/")
	if !qualified {
		namespace, name = defaultNamespace, namespace
	}
	if isString(f.value) && kubename.IsLabel(namespace) && kubename.IsLabel(name) {
		return kubename.Ref{Namespace: namespace, Name: name}, nil
	}
	form := "NS/NAME"
	if defaultNamespace != "" {
		form = "NS/NAME or NAME"
	}
	return kubename.Ref{}, errorAt(f.key, "%s wants %s, each at most 63 lower-case letters, digits and inner dashes, got %s",
		f.key.Value, form, describe(f.value))
}

// oneOf reads an optional word. The first choice is the default.
func oneOf[T ~string](f field, choices ...T) (T, error) {
	if isNull(f.value) {
		return choices[0], nil
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		if isString(f.value) && f.value.Value == string(choice) {
			return choice, nil
		}
		words[i] = string(choice)
	}
	return "", errorAt(f.key, "%s wants one of %s, got %s", f.key.Value, strings.Join(words, ", "), describe(f.value))
}
