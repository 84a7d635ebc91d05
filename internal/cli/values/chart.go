package values

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The values of our chart that describe replication.
const (
	keySync         = "endpointSync"
	keySyncEnabled  = keySync + ".enabled"
	keySyncVCluster = keySync + ".vcluster"
	keySyncImage    = keySync + ".image"
)

// The lists of mappings have these names in both charts.
const (
	fromHost = "fromHost"
	toHost   = "toHost"
)

func (o Options) lists() []string {
	if o.ToHost {
		return []string{fromHost, toHost}
	}
	return []string{fromHost}
}

// ChartValues adds the mappings of a vcluster.yaml to values for our chart, which may be empty.
// It never removes a mapping there: endpoint-sync would delete that replica.
func ChartValues(vclusterYAML, chartValues File, options Options) (Result, error) {
	if !options.hasVCluster() {
		return Result{}, errors.New("--chart-values needs --vcluster, since a release of the chart serves one vCluster")
	}
	vclusterDoc, err := locate(vclusterYAML, options, new(Result)) // Rewrite gives that file's notes and warnings.
	if err != nil {
		return Result{}, err
	}
	chartDoc, err := yamledit.Parse(chartValues.Name, chartValues.Data)
	if err != nil {
		return Result{}, err
	}
	vc := options.VCluster
	r := newReader(chartDoc)
	if other := r.text(keySyncVCluster, ""); other != "" && other != vc.String() {
		r.refuse(keySyncVCluster, "is %s, not %s; use a values file for each vCluster", other, vc)
	}
	for _, key := range []string{"controlPlane", "networking", "sync", parentKey, "vclusterdns", "apiVersion"} {
		if r.node(key) != nil {
			r.refuse(key, "is no value of the vclusterdns chart; "+
				"--chart-values wants a file of its own, with that chart's values at the top")
		}
	}
	hasImage := r.node(keySyncImage) != nil
	if r.err != nil {
		return Result{}, r.err
	}

	var result Result
	for _, name := range options.lists() {
		list, err := mergeMappings(vclusterYAML.Name, vclusterDoc, chartDoc, name, vc)
		if err != nil {
			return Result{}, err
		}
		if list == nil {
			result.notef("%s has no %s.%s, so there is none to add to %s", vclusterYAML.Name, keyReplicate, name, chartValues.Name)
			continue
		}
		if err := errors.Join(
			chartDoc.Set(keySyncEnabled, yamledit.Literal("true")),
			chartDoc.Set(keySyncVCluster, yamledit.String(vc.String())),
			chartDoc.Set(keySync+"."+name, list),
		); err != nil {
			return Result{}, err
		}
		if !hasImage {
			result.notef("set %s in %s, or with --set, before you install the chart", keySyncImage, chartValues.Name)
		}
	}
	result.setDocument(chartValues, chartDoc)
	return result, nil
}

// mergeMappings returns the chart's list with vCluster's added, or nil if vCluster has none.
func mergeMappings(fileName string, vclusterDoc, chartDoc *yamledit.Document, name string, vc vcluster.ID) (*yaml.Node, error) {
	wanted, _, err := readMappings(vclusterDoc, keyReplicate, name, vc)
	if err != nil {
		return nil, err
	}
	existing, byTarget, err := readMappings(chartDoc, keySync, name, vc)
	if err != nil || len(wanted) == 0 {
		return nil, err
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
	for _, entry := range existing {
		list.Content = append(list.Content, entry.node)
	}
	for _, entry := range wanted {
		other, found := byTarget[entry.to]
		switch {
		case !found:
			list.Content = append(list.Content, entry.node)
		case other.from != entry.from:
			return nil, chartDoc.Errorf(other.node, "%s is a copy of %s here, but of %s in %s:%d; make them agree",
				entry.to, other.from, entry.from, fileName, entry.node.Line)
		}
	}
	return list, nil
}

func removeReplication(doc *yamledit.Document, options Options, result *Result) error {
	r := newReader(doc)
	for _, name := range options.lists() {
		key := keyReplicate + "." + name
		if len(r.list(key)) == 0 {
			continue
		}
		if err := doc.Delete(key); err != nil {
			return err
		}
		if name == fromHost {
			result.warnf("%s is removed: vCluster will delete every replica that endpoint-sync has not taken over, "+
				"and `vclusterdns doctor` lists those", key)
		} else {
			result.warnf("%s is removed: a host Service that endpoint-sync has not taken over stays, with nothing to update it", key)
		}
	}
	return r.err
}

type mapping struct {
	from, to kubename.Ref
	node     *yaml.Node
}

// readMappings checks a list with endpoint-sync's own parser, one entry at a time so that an
// error can name the entry's line in the user's file.
func readMappings(doc *yamledit.Document, section, name string, vc vcluster.ID) ([]mapping, map[kubename.Ref]mapping, error) {
	r, key := newReader(doc), section+"."+name
	var mappings []mapping
	byTarget := map[kubename.Ref]mapping{}
	for i, node := range r.list(key) {
		parsed, err := parseMapping(node, name, vc)
		if err != nil {
			return nil, nil, doc.Errorf(node, "%s[%d]: %w", key, i, err)
		}
		if other, found := byTarget[parsed.to]; found {
			return nil, nil, doc.Errorf(node, "%s[%d]: %s is already the target at line %d; a target has one source",
				key, i, parsed.to, other.node.Line)
		}
		mappings = append(mappings, parsed)
		byTarget[parsed.to] = parsed
	}
	return mappings, byTarget, r.err
}

func parseMapping(entry *yaml.Node, name string, vc vcluster.ID) (mapping, error) {
	lists := map[string][]*yaml.Node{name: {entry}}
	data, err := yaml.Marshal(map[string]map[string]map[string][]*yaml.Node{"networking": {"replicateServices": lists}})
	if err != nil {
		return mapping{}, fmt.Errorf("encoding the entry: %w", err)
	}
	parsed, err := config.ParseWithToHost(data, vc)
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		return mapping{}, errors.New(mistake.Problem) // Its line number is not the one in the user's file.
	}
	if err != nil {
		return mapping{}, err
	}
	if name == toHost {
		return mapping{parsed.ToHost[0].From, parsed.ToHost[0].To, entry}, nil
	}
	return mapping{parsed.Mappings[0].From, parsed.Mappings[0].To, entry}, nil
}
