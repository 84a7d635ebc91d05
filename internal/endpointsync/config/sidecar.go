package config

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// ParseOwnLists reads the whole config that vCluster itself runs with. Unlike Parse it takes no list
// for an empty list, as vCluster does. The toHost list stays vCluster's job, so only its targets are read.
func ParseOwnLists(data []byte, vc vcluster.ID) (Config, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return Config{}, errors.New("it is empty")
	}
	found, err := findLists(data)
	if err != nil {
		return Config{}, err
	}
	config, err := lists{fromHost: found.fromHost}.parse(vc)
	if err != nil {
		return Config{}, err
	}
	for _, e := range found.toHost {
		// A name that we could not write cannot be in our way either.
		if target, err := e.ref("to", vc.Namespace); err == nil {
			config.VCluster.ToHost = append(config.VCluster.ToHost, target)
		}
	}
	return config, nil
}

// ParseMappings reads the value of a sidecar's --mappings, which has the two lists at its top level.
func ParseMappings(text string, vc vcluster.ID) (Config, error) {
	documents, err := parseDocuments([]byte(text))
	if err != nil {
		return Config{}, err
	}
	var found lists
	for _, document := range documents {
		if isNull(document) {
			continue
		}
		if found.fromHost != nil || found.toHost != nil {
			return Config{}, errorAt(document, "a second YAML document begins; put both lists in one")
		}
		found, err = decodeLists(document, "the text")
		if err != nil {
			return Config{}, err
		}
	}
	if found.fromHost == nil && found.toHost == nil {
		return Config{}, fmt.Errorf("no fromHost or toHost list in %.140q; for no mappings, leave the flag out", text)
	}
	return found.parse(vc)
}
