package install

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var (
	firstKey      = regexp.MustCompile(`(?m)^(\w+):`)
	strictDecoder = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
)

func TestEveryYAMLExampleIsTakenByItsReader(t *testing.T) {
	t.Parallel()
	for _, page := range []string{
		"../README.md", "guides/install.md", "guides/resolve-on-the-host.md", "guides/network-policy.md", "guides/protect-twins.md",
		"reference/chart.md", "reference/images.md",
	} {
		// A page builds up host.yaml block by block.
		var hostValues []string
		for _, block := range lab.Blocks(t, page) {
			language, text := block.Language, block.Text
			if language != "yaml" {
				continue
			}
			key := firstKey.FindStringSubmatch(text)[1]
			if strings.HasPrefix(text, "# host.yaml\n") {
				hostValues = append(hostValues, text)
			}
			t.Run(page+"/"+key, func(t *testing.T) {
				switch key {
				case "apiVersion":
					_, _, err := strictDecoder.Decode([]byte(text), nil, nil)
					lab.Check(t, err)
				case "controlPlane", "networking":
					wantText(t, adopt(t, lab.Built(t, "vclusterdns"), tempFile(t, text)), "inside team-a/dev")
				case "policies":
					var values struct {
						Policies struct {
							NetworkPolicy struct {
								Enabled  bool
								Workload networkingv1.NetworkPolicySpec
							}
						}
					}
					lab.Check(t, yaml.UnmarshalStrict([]byte(text), &values))
				case "dnsPolicy":
					lab.Check(t, yaml.UnmarshalStrict([]byte(text), &corev1.PodSpec{}))
				default:
					values := append(slices.Clone(hostValues), text)
					if key == "networkPolicy" {
						values = slices.Insert(values, 0, resolverValues)
					}
					if len(hostRelease.render(t, values...)) == 0 {
						t.Error("the example installs nothing")
					}
				}
			})
		}
	}
}

func TestEveryValueIsDocumented(t *testing.T) {
	t.Parallel()
	type schema struct{ Properties map[string]json.RawMessage }
	var chart struct{ Properties map[string]schema }
	lab.Check(t, json.Unmarshal([]byte(readFile(t, root, "chart", "values.schema.json")), &chart))
	page := readFile(t, root, "docs", "reference/chart.md")
	if len(chart.Properties["resolver"].Properties) == 0 {
		t.Fatal("found no value of the resolver in the schema")
	}
	for part, keys := range chart.Properties {
		for key := range keys.Properties {
			if !strings.Contains(page, "`"+part+"."+key) && !strings.Contains(page, "`"+key+"`") {
				t.Errorf("chart.md lacks %s.%s", part, key)
			}
		}
	}
}
