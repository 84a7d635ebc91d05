package config

import (
	"cmp"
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
	for _, e := range found.toHost {
		if e.mistake != nil {
			return Config{}, e.mistake
		}
	}
	config, err := lists{fromHost: found.fromHost}.parseWhole(vc)
	config.SkippedToHost = len(found.toHost)
	return config, err
}

// ParseWithToHost reads both lists, as --to-host does. One of them may be absent.
func ParseWithToHost(data []byte, vc vcluster.ID) (Config, error) {
	found, err := findLists(data)
	if err != nil {
		return Config{}, err
	}
	return found.parseWhole(vc)
}

// parseWhole refuses a file for one mistake, since the last good one can stay in use.
func (l lists) parseWhole(vc vcluster.ID) (Config, error) {
	if l.fromHost == nil && l.toHost == nil {
		return Config{}, ErrNoList
	}
	config, err := l.parse(vc)
	if err != nil {
		return Config{}, err
	}
	return config, nil
}

func findLists(data []byte) (lists, error) {
	section, err := findSection(data)
	if err != nil {
		return lists{}, err
	}
	return decodeLists(section, "replicateServices")
}

// decodeLists checks the keys of a section and of its entries. what names the section in errors.
// Beside an error it returns whichever list could be read.
func decodeLists(section *yaml.Node, what string) (lists, error) {
	found, keyErr := decodeFields(section, what, "fromHost", "toHost")
	fromHost, fromErr := found.entries("fromHost", "from", "to", "type", "endpoints", "routable")
	toHost, toErr := found.entries("toHost", "from", "to", "type", "endpoints", "annotations",
		"loadBalancerSourceRanges", "loadBalancerClass", "externalTrafficPolicy")
	return lists{fromHost: fromHost, toHost: toHost}, cmp.Or(keyErr, fromErr, toErr)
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
