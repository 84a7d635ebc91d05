package endpointsync_test

import (
	"os"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// render runs `helm template` with these values of endpointSync, in flow style.
func render(tb testing.TB, values string, args ...string) (string, error) {
	tb.Helper()
	const required = "enabled: true, image: registry.example.com/endpoint-sync:v1, vcluster: " + lab.ScenarioVCluster
	file := lab.TempFile(tb, "endpointSync: {"+required+", "+values+"}")
	return lab.RunCommand(tb.Context(), lab.Command{
		Path: lab.Need(tb, "helm"), Args: append([]string{"template", "sync", "../../chart", "-f", file, "--kubeconfig",
			os.DevNull}, args...),
	})
}

// rendered holds the manifests for each set of values, since many tests ask for the same.
var rendered sync.Map

// chartGrant returns what the chart grants in a namespace, given some values. The tests grant no more.
func chartGrant(tb testing.TB, namespace, values string) lab.Grant {
	tb.Helper()
	manifests, ok := rendered.Load(values)
	if !ok {
		output, err := render(tb, values)
		lab.Check(tb, err)
		manifests, _ = rendered.LoadOrStore(values, output)
	}
	grant := lab.Grant{Namespace: namespace}
	for document := range strings.SplitSeq(manifests.(string), "\n---\n") {
		if strings.Contains(document, "\nkind: Role\n") {
			if role := parseRole(tb, document); role.Namespace == namespace {
				grant.Rules = append(grant.Rules, role.Rules...)
			}
		}
	}
	return grant
}

func parseRole(tb testing.TB, manifest string) (role rbacv1.Role) {
	tb.Helper()
	lab.Check(tb, yaml.UnmarshalStrict([]byte(manifest), &role))
	return role
}

func mayWatch(tb testing.TB, namespace string) lab.Grant {
	return lab.Grant{Namespace: namespace, Rules: chartGrant(tb, "source", "fromHost: [{from: source/s, to: a/s}]").Rules}
}

func mayLead(tb testing.TB) lab.Grant { return chartGrant(tb, hostNamespace, "fromHost: []") }

// mayReplicate is the least that endpoint-sync needs in a vCluster, where the chart grants nothing.
func mayReplicate(tb testing.TB) lab.Grant {
	tb.Helper()
	manifest, err := os.ReadFile("testdata/virtual-role.yaml")
	lab.Check(tb, err)
	return lab.Grant{Rules: parseRole(tb, string(manifest)).Rules}
}
