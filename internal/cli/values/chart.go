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
	vclusterDoc, err := yamledit.Parse(vclusterYAML.Name, vclusterYAML.Data)
	if err != nil {
		return Result{}, err
	}
	chartDoc, err := yamledit.Parse(chartValues.Name, chartValues.Data)
	if err != nil {
		return Result{}, err
	}
	wanted, err := readMappings(vclusterDoc, keyFromHost, vc)
	if err != nil {
		return Result{}, err
	}
	existing, err := readMappings(chartDoc, keySyncList, vc)
	if err != nil {
		return Result{}, err
	}
	r := &reader{doc: chartDoc, written: map[string]*yaml.Node{}}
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
		result.setDocument(chartValues, chartDoc)
		return result, nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
	for _, entry := range existing {
		list.Content = append(list.Content, entry.node)
	}
	for _, entry := range wanted {
		switch found := slices.IndexFunc(existing, func(other mapping) bool { return other.To == entry.To }); {
		case found < 0:
			list.Content = append(list.Content, entry.node)
		case existing[found].From != entry.From:
			return Result{}, chartDoc.Errorf(existing[found].node, "%s is a copy of %s here, but of %s in %s:%d; make them agree",
				entry.To, existing[found].From, entry.From, vclusterYAML.Name, entry.node.Line)
		}
	}
	err = errors.Join(
		chartDoc.Set(keySyncEnabled, yamledit.Bool(true)),
		chartDoc.Set(keySyncVCluster, yamledit.String(vc.String())),
		chartDoc.Set(keySyncList, list))
	if !hasImage {
		result.notef("set %s in %s, or with --set, before you install the chart", keySyncImage, chartValues.Name)
	}
	result.setDocument(chartValues, chartDoc)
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
		if found := slices.IndexFunc(mappings, func(other mapping) bool { return other.To == parsed.To }); found >= 0 {
			return nil, doc.Errorf(node, "%s[%d]: %s is already the target at line %d; a target has one source", key, i, parsed.To, mappings[found].node.Line)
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
