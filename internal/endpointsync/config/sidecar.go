package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// A sidecar has no last good config to go back to. So here a mistake costs its entry alone, and goes
// into Config.Mistakes.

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
	config, _ := lists{fromHost: found.fromHost}.parse(vc)
	config.VCluster.FromHost = map[kubename.Ref][]kubename.Ref{}
	for _, m := range config.Mappings {
		config.VCluster.FromHost[m.To] = []kubename.Ref{m.From}
	}
	// An entry that is there twice means what it would once.
	config.Mistakes = slices.DeleteFunc(config.Mistakes, func(m Mistake) bool {
		return slices.Contains(config.VCluster.FromHost[m.To], m.From)
	})
	for _, m := range config.Mistakes {
		config.VCluster.FromHost[m.To] = append(config.VCluster.FromHost[m.To], m.From)
	}
	for _, e := range found.toHost {
		config.VCluster.ToHost = append(config.VCluster.ToHost, e.ref("to", vc.Namespace))
	}
	return config, nil
}

// ParseMappings reads the value of a sidecar's --mappings, which has the two lists at its top level.
func ParseMappings(text string, vc vcluster.ID) (Config, error) {
	documents, err := parseDocuments([]byte(text))
	if err != nil {
		return Config{}, err
	}
	documents = slices.DeleteFunc(documents, isNull)
	if len(documents) > 1 {
		return Config{}, errorAt(documents[1], "a second YAML document begins; put both lists in one")
	}
	var found lists
	if len(documents) == 1 {
		found, err = decodeLists(documents[0], "the text")
	}
	if err == nil && found.fromHost == nil && found.toHost == nil {
		return Config{}, fmt.Errorf("no fromHost or toHost list in %.140q; for no mappings, leave the flag out", text)
	}
	config, _ := found.parse(vc)
	if err != nil {
		config.Mistakes = append(config.Mistakes, Mistake{Problem: err.Error()})
	}
	return config, nil
}
