package install

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Argo CD and Flux do not run here. Their manifests are held to the objects that they name.
func TestTheFleetGuidesFilesFitTogether(t *testing.T) {
	t.Parallel()
	page := lab.ReadPage(t, "guides/fleet.md")
	host := hostRelease.render(t, page.Example("# fleet/host.yaml"))

	ignored := 0
	for _, block := range page.Blocks("yaml") {
		for document := range strings.SplitSeq(block, "\n---\n") {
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
