package sidecar_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheDocsExamplesAreTakenByTheirReaders(t *testing.T) {
	t.Parallel()
	dev := vcluster.ID{Namespace: "team-a", Name: "dev"}
	for _, page := range []string{"reference/sidecar.md", "guides/replicate-a-host-service.md", "guides/fleet.md"} {
		sidecars := 0
		for _, block := range lab.Blocks(t, page) {
			if block.Language != "yaml" || strings.HasPrefix(block.Text, "apiVersion:") {
				continue
			}
			if strings.Contains(block.Text, "\nendpointSync:") {
				lab.Release{Namespace: dev.Namespace, Name: "dev-sync"}.Must(t, "template", []string{block.Text})
				continue
			}
			var values struct {
				ControlPlane struct {
					StatefulSet struct{ SidecarContainers []corev1.Container }
				}
				RBAC struct {
					ClusterRole struct{ ExtraRules []rbacv1.PolicyRule }
				}
			}
			lab.Check(t, yaml.Unmarshal([]byte(block.Text), &values))
			for _, rule := range values.RBAC.ClusterRole.ExtraRules {
				if diff := cmp.Diff(extraRule, rule); diff != "" {
					t.Errorf("%s has another rule than the tests:\n%s", page, diff)
				}
			}
			own, err := settings.ParseVClusterConfig([]byte(block.Text), dev)
			lab.Check(t, err)
			if flags, _, found := settings.Find(corev1.PodSpec{Containers: values.ControlPlane.StatefulSet.SidecarContainers}); found {
				sidecars++
				if _, err := settings.Merge(dev, own, flags); err != nil {
					t.Errorf("%s: %v in:\n%s", page, err, block.Text)
				}
			}
		}
		if sidecars == 0 {
			t.Errorf("%s shows no sidecar", page)
		}
	}
}

func TestTheReferenceHasEveryFlagAndState(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/reference/sidecar.md")
	lab.Check(t, err)
	var help strings.Builder
	settings.PrintFlags(&help)
	names := regexp.MustCompile(`--[a-z-]+`).FindAllString(help.String(), -1)
	for _, state := range settings.States() {
		names = append(names, string(state))
	}
	for _, name := range slices.Concat(names, []string{settings.ConfigUnreadable, settings.MappingLeftAlone, settings.CannotListen}) {
		if !regexp.MustCompile("`" + name + "[` ]").Match(page) {
			t.Errorf("sidecar.md lacks %s", name)
		}
	}
}
