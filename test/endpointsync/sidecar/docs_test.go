package sidecar_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheGuidesRuleIsTheOneThatIsTested(t *testing.T) {
	t.Parallel()
	var values struct {
		RBAC struct {
			ClusterRole struct{ ExtraRules []rbacv1.PolicyRule }
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(lab.ReadPage(t, "guides/replicate-a-host-service.md").Example("networking:")), &values))
	if diff := cmp.Diff([]rbacv1.PolicyRule{extraRule}, values.RBAC.ClusterRole.ExtraRules); diff != "" {
		t.Error(diff)
	}
}

func TestTheReferenceHasEveryFlagAndState(t *testing.T) {
	t.Parallel()
	var help strings.Builder
	settings.PrintFlags(&help)
	names := append(lab.Listed(`(--[a-z-]+)`, help.String()), settings.ConfigUnreadable, settings.MappingLeftAlone, settings.CannotListen)
	for _, state := range settings.States() {
		names = append(names, string(state))
	}
	lab.ReadPage(t, "reference/sidecar.md").Names(names...)
}
