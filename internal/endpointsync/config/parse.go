package config

import (
	"bytes"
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
func Parse(data []byte, vc vcluster.ID) (Config, error) { return parseLists(data, vc, false) }

// ParseWithToHost reads both lists, as --to-host does. One of them may be absent.
func ParseWithToHost(data []byte, vc vcluster.ID) (Config, error) { return parseLists(data, vc, true) }

func parseLists(data []byte, vc vcluster.ID, withToHost bool) (config Config, err error) {
	if len(data) > MaxSize {
		return Config{}, &Error{Line: 1 + bytes.Count(data[:MaxSize], []byte("\n")), Problem: "the file passes its limit of 4 MiB here"}
	}
	section, err := findSection(data)
	if err != nil {
		return Config{}, err
	}
	lists, err := decodeFields(section, "replicateServices", "fromHost", "toHost")
	if err != nil {
		return Config{}, err
	}
	p := newParser(vc)
	toHost, err := lists.entries("toHost", "from", "to", "type", "endpoints", "annotations")
	if err != nil {
		return Config{}, err
	}
	if !withToHost {
		config.SkippedToHost, toHost = len(toHost), nil
	}
	fromHost, err := lists.entries("fromHost", "from", "to", "type", "endpoints", "routable")
	if err != nil {
		return Config{}, err
	}
	if fromHost == nil && toHost == nil {
		return config, ErrNoList
	}
	if config.ToHost, err = parseEach(toHost, p.hostMapping); err != nil {
		return Config{}, err
	}
	if config.Mappings, err = parseEach(fromHost, p.mapping); err != nil {
		return Config{}, err
	}
	if err := p.checkCycles(fromHost, config.Mappings); err != nil {
		return Config{}, err
	}
	return config, nil
}

// parseEach keeps an absent list nil.
func parseEach[T any](entries []entry, parse func(entry) (T, error)) (parsed []T, err error) {
	if entries == nil {
		return nil, nil
	}
	parsed = make([]T, len(entries))
	for i, e := range entries {
		if parsed[i], err = parse(e); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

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
