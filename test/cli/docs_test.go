package cli_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// shownOutput returns what the manual prints beneath a command.
func shownOutput(t *testing.T, command string) string {
	t.Helper()
	prompt := "$ " + command + "\n"
	return strings.TrimPrefix(lab.ReadPage(t, "reference/cli.md").Example(prompt), prompt)
}

func TestValuesPrintsWhatTheManualShows(t *testing.T) {
	page := lab.ReadPage(t, "reference/values.md")
	got := shell{stdin: page.Example("# vcluster.yaml\n")}.vclusterdns(t, "values", "-f", "-", "--vcluster", "team-a/dev", "--image", image,
		"--host-dns", "10.96.0.10").expect(t, 0).stdout
	if diff := cmp.Diff(strings.Replace(page.Example("# vcluster.yaml, rewritten"), ", rewritten", "", 1), got); diff != "" {
		t.Error(diff)
	}
}

func TestTheManualsRoleIsEnough(t *testing.T) {
	clusterRole := lab.ReadPage(t, "reference/cli.md").Example("# reader.yaml")
	// These make doctor read all that it ever reads.
	plant(t, virtual.Cluster, replica("shared/web", ours, "10.96.235.165"))
	plant(t, env.Host, workloadPolicy())
	var kubeconfigs []string
	for _, cluster := range []*lab.Cluster{env.Host, virtual.Cluster} {
		account, err := cluster.NewAccount(t.Context(), "default", "reader")
		lab.Check(t, err)
		plant(t, cluster, clusterRole, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
  roleRef: {kind: ClusterRole, name: vclusterdns-reader}, subjects: [{kind: ServiceAccount, namespace: default, name: reader}]}`)
		kubeconfigs = append(kubeconfigs, account.Kubeconfig)
	}
	lab.Eventually(t, func() error {
		if ran := (shell{kubeconfig: kubeconfigs[0]}).vclusterdns(t, "doctor", "--virtual-kubeconfig", kubeconfigs[1]); ran.code != 0 || strings.Contains(ran.stdout, "Skipped") {
			return errors.New(ran.String())
		}
		return nil
	})
}

func TestTheManualHasEveryFlagAndCheck(t *testing.T) {
	for command, page := range map[string]string{"values": "values.md", "explain": "cli.md", "doctor": "cli.md"} {
		_, flags, _ := strings.Cut(shell{}.vclusterdns(t, command, "--help").expect(t, 0).stdout, "\nFlags:\n")
		lab.ReadPage(t, "reference/"+page).Names(slices.DeleteFunc(lab.Listed(`(--[a-z-]+)`, flags), func(flag string) bool { return flag == "--help" })...)
	}
	checks := shell{}.vclusterdns(t, "__complete", "doctor", "--ignore", "").expect(t, 0).stdout
	lab.ReadPage(t, "guides/troubleshoot.md").Names(lab.Listed(`(?m)^([a-z-]+)$`, checks)...)
}
