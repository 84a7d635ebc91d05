package values

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The values of our chart that describe replication.
const (
	keySyncEnabled  = "endpointSync.enabled"
	keySyncVCluster = "endpointSync.vcluster"
	keySyncList     = "endpointSync.fromHost"
	keySyncImage    = "endpointSync.image"
)

// ChartValues adds the mappings of a vcluster.yaml to values for our chart, which may be empty.
// It never removes a mapping there: endpoint-sync would delete that replica.
func ChartValues(vclusterYAML, chartValues File, vc vcluster.ID) (Result, error) {
	source, err := yamledit.Parse(vclusterYAML.Name, vclusterYAML.Data)
	if err != nil {
		return Result{}, err
	}
	target, err := yamledit.Parse(chartValues.Name, chartValues.Data)
	if err != nil {
		return Result{}, err
	}
	wanted, err := readMappings(source, keyFromHost, vc)
	if err != nil {
		return Result{}, err
	}
	held, err := readMappings(target, keySyncList, vc)
	if err != nil {
		return Result{}, err
	}
	r := &reader{doc: target, written: map[string]*yaml.Node{}}
	if other := r.text(keySyncVCluster, ""); other != "" && other != vc.String() {
		r.refuse(keySyncVCluster, "is %s, not %s; use a values file for each vCluster", other, vc)
	}
	if r.node("controlPlane") != nil {
		r.refuse("controlPlane", "belongs to a vcluster.yaml; --chart-values wants a file of its own")
	}
	hasImage := r.node(keySyncImage) != nil
	if r.err != nil {
		return Result{}, r.err
	}

	var result Result
	if len(wanted) == 0 {
		result.notef("%s has no %s, so %s is left as it is", vclusterYAML.Name, keyFromHost, chartValues.Name)
		result.take(chartValues, target)
		return result, nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
	for _, entry := range held {
		list.Content = append(list.Content, entry.node)
	}
	for _, entry := range wanted {
		switch at := slices.IndexFunc(held, func(other mapping) bool { return other.To == entry.To }); {
		case at < 0:
			list.Content = append(list.Content, entry.node)
		case held[at].From != entry.From:
			return Result{}, target.Errorf(held[at].node, "%s is a copy of %s here, but of %s in %s:%d; make them agree",
				entry.To, held[at].From, entry.From, vclusterYAML.Name, entry.node.Line)
		}
	}
	err = errors.Join(
		target.Set(keySyncEnabled, yamledit.Bool(true)),
		target.Set(keySyncVCluster, yamledit.String(vc.String())),
		target.Set(keySyncList, list))
	if !hasImage {
		result.notef("set %s in %s, or with --set, before you install the chart", keySyncImage, chartValues.Name)
	}
	result.take(chartValues, target)
	return result, err
}

type mapping struct {
	config.Mapping
	node *yaml.Node
}

// readMappings checks a list with endpoint-sync's own parser, one entry at a time so that an
// error can name the entry's line in the user's file.
func readMappings(doc *yamledit.Document, key string, vc vcluster.ID) ([]mapping, error) {
	r := &reader{doc: doc, written: map[string]*yaml.Node{}}
	var mappings []mapping
	for i, node := range r.list(key) {
		parsed, err := parseMapping(node, vc)
		if err != nil {
			return nil, doc.Errorf(node, "%s[%d]: %w", key, i, err)
		}
		if at := slices.IndexFunc(mappings, func(other mapping) bool { return other.To == parsed.To }); at >= 0 {
			return nil, doc.Errorf(node, "%s[%d]: %s is already the target at line %d; a target has one source", key, i, parsed.To, mappings[at].node.Line)
		}
		mappings = append(mappings, mapping{parsed, node})
	}
	return mappings, r.err
}

func parseMapping(entry *yaml.Node, vc vcluster.ID) (config.Mapping, error) {
	data, err := yaml.Marshal(map[string]map[string]map[string][]*yaml.Node{"networking": {"replicateServices": {"fromHost": {entry}}}})
	if err != nil {
		return config.Mapping{}, fmt.Errorf("encoding the entry: %w", err)
	}
	parsed, err := config.Parse(data, vc)
	if mistake := new(config.Error); errors.As(err, &mistake) {
		return config.Mapping{}, errors.New(mistake.Problem)
	} else if err != nil {
		return config.Mapping{}, err
	}
	return parsed.Mappings[0], nil
}
