package install

import (
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Argo CD and Flux do not run here. Their manifests are parsed, and held to the files and objects that they name.
func TestTheFleetGuidesFilesFitTogether(t *testing.T) {
	t.Parallel()
	const page = "guides/fleet.md"
	wantText(t, adopt(t, lab.Built(t, "vclusterdns"), tempFile(t, lab.Example(t, page, "# fleet/vcluster.yaml"))), "inside team-a/dev")
	host := hostRelease.render(t, lab.Example(t, page, "# fleet/host.yaml"))

	ignored := 0
	for _, block := range lab.Blocks(t, page) {
		if !strings.HasPrefix(block.Text, "apiVersion:") {
			continue
		}
		for _, file := range regexp.MustCompile(`fleet/\w+\.yaml`).FindAllString(block.Text, -1) {
			lab.Example(t, page, "# "+file)
		}
		for document := range strings.SplitSeq(block.Text, "\n---\n") {
			lab.Check(t, yaml.UnmarshalStrict([]byte(document), &unstructured.Unstructured{}))
			var application struct {
				Spec struct{ IgnoreDifferences []struct{ Kind, Name string } }
			}
			lab.Check(t, yaml.Unmarshal([]byte(document), &application))
			for _, object := range application.Spec.IgnoreDifferences {
				ignored++
				if host[object.Kind+" /"+object.Name] == nil && host[object.Kind+" vclusterdns/"+object.Name] == nil {
					t.Errorf("the chart makes no %s %s", object.Kind, object.Name)
				}
			}
		}
	}
	if ignored == 0 {
		t.Error("Argo CD would undo the webhook's certificate")
	}
}
