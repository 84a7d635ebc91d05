package config

import (
	"errors"
	"io"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// MaxSize is the size of the largest config, in bytes.
const MaxSize = 4 << 20

// ErrNoList means that a file has no list to serve. That is never read as an empty list, which
// would remove every replica.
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

// Parse reads the fromHost list of a vcluster.yaml, or of any part of one, as YAML or JSON. Of
// toHost it checks only the keys. With ErrNoList, the Config still has its SkippedToHost.
func Parse(data []byte, vc vcluster.ID) (Config, error) {
	found, err := findLists(data)
	if err != nil {
		return Config{}, err
	}
	skipped := len(found.toHost)
	if found.fromHost == nil {
		return Config{SkippedToHost: skipped}, ErrNoList
	}
	config, err := lists{fromHost: found.fromHost}.parse(vc)
	if err != nil {
		return Config{}, err
	}
	config.SkippedToHost = skipped
	return config, nil
}

// ParseWithToHost reads both lists, as --to-host does. One of them may be absent.
func ParseWithToHost(data []byte, vc vcluster.ID) (Config, error) {
	found, err := findLists(data)
	if err != nil {
		return Config{}, err
	}
	if found.fromHost == nil && found.toHost == nil {
		return Config{}, ErrNoList
	}
	return found.parse(vc)
}

// lists has the entries of replicateServices. A list that is absent is nil.
type lists struct{ fromHost, toHost []entry }

func findLists(data []byte) (lists, error) {
	section, err := findSection(data)
	if err != nil {
		return lists{}, err
	}
	return decodeLists(section, "replicateServices")
}

// decodeLists checks the keys of a section and of its entries. what names the section in errors.
func decodeLists(section *yaml.Node, what string) (lists, error) {
	found, err := decodeFields(section, what, "fromHost", "toHost")
	if err != nil {
		return lists{}, err
	}
	toHost, err := found.entries("toHost", "from", "to", "type", "endpoints", "annotations")
	if err != nil {
		return lists{}, err
	}
	fromHost, err := found.entries("fromHost", "from", "to", "type", "endpoints", "routable")
	if err != nil {
		return lists{}, err
	}
	return lists{fromHost: fromHost, toHost: toHost}, nil
}

// parse checks the values of the entries, and that the mappings fit together.
func (l lists) parse(vc vcluster.ID) (Config, error) {
	p := newParser(vc)
	toHost, err := parseEach(l.toHost, p.hostMapping)
	if err != nil {
		return Config{}, err
	}
	fromHost, err := parseEach(l.fromHost, p.mapping)
	if err != nil {
		return Config{}, err
	}
	if err := p.checkCycles(l.fromHost, fromHost); err != nil {
		return Config{}, err
	}
	return Config{Mappings: fromHost, ToHost: toHost}, nil
}

// parseEach keeps an absent list nil.
func parseEach[T any](entries []entry, parse func(entry) (T, error)) ([]T, error) {
	if entries == nil {
		return nil, nil
	}
	parsed := make([]T, 0, len(entries))
	for _, e := range entries {
		mapping, err := parse(e)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, mapping)
	}
	return parsed, nil
}

// findSection returns networking.replicateServices from the one document that has it.
func findSection(data []byte) (*yaml.Node, error) {
	documents, err := parseDocuments(data)
	if err != nil {
		return nil, err
	}
	section := &yaml.Node{}
	line := 0 // of the key replicateServices, once it has been seen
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
		section = networking.get("replicateServices")
		line = key.Line
	}
	return section, nil
}
