package cli_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func manual(t *testing.T) string {
	t.Helper()
	return strings.Join([]string{
		readFile(t, inRepository(t, "docs/reference/values.md")),
		readFile(t, inRepository(t, "docs/reference/cli.md")),
		readFile(t, inRepository(t, "docs/guides/troubleshoot.md")),
	}, "")
}

func fenced(t *testing.T, language string) []string {
	t.Helper()
	var blocks []string
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(manual(t), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no %s block", language)
	}
	return blocks
}

// shownOutput returns what the manual prints beneath a command.
func shownOutput(t *testing.T, command string) string {
	t.Helper()
	for _, block := range fenced(t, "console") {
		if output, ok := strings.CutPrefix(block, "$ "+command+"\n"); ok {
			return output
		}
	}
	t.Fatalf("the manual does not show %s", command)
	return ""
}

// An example's first line says what it is, and so which real program has to accept it.
func TestTheManualsYAMLExamplesWork(t *testing.T) {
	var rewritten string
	for _, example := range fenced(t, "yaml") {
		switch title, _, _ := strings.Cut(example, "\n"); title {
		case "# vcluster.yaml":
			rewritten = shell{stdin: example}.vclusterdns(t, "values", "-f", "-", "--vcluster", "team-a/dev", "--image", image,
				"--host-dns", "10.96.0.10").expect(t, 0).stdout
		case "# vcluster.yaml, rewritten":
			if diff := cmp.Diff(strings.Replace(example, ", rewritten", "", 1), rewritten); diff != "" {
				t.Error(diff)
			}
		case "# chart-values.yaml":
			helm(t, "-f", writeFile(t, "values.yaml", example), "--set", "endpointSync.image="+image+",resolver.image="+image).expect(t, 0, "kind: Deployment")
		case "endpointSync:":
			helm(t, "-f", writeFile(t, "values.yaml", example), "--set",
				"endpointSync.enabled=true,endpointSync.vcluster=team-a/dev,endpointSync.image="+image).expect(t, 0, "kind: Deployment")
		case "# reader.yaml":
			expectRoleIsEnough(t, example)
		default:
			t.Errorf("no check for the example %q", title)
		}
	}
}

func expectRoleIsEnough(t *testing.T, clusterRole string) {
	t.Helper()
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
	text := manual(t)
	var names []string
	for _, command := range []string{"values", "explain", "doctor"} {
		_, flags, _ := strings.Cut(shell{}.vclusterdns(t, command, "--help").expect(t, 0).stdout, "\nFlags:\n")
		names = append(names, regexp.MustCompile(`--[a-z-]+`).FindAllString(flags, -1)...)
	}
	ignorable := shell{}.vclusterdns(t, "__complete", "doctor", "--ignore", "")
	for _, match := range regexp.MustCompile(`newCheck\("(.*)"\)`).FindAllStringSubmatch(readFile(t, inRepository(t, "internal/cli/doctor/finding.go")), -1) {
		names = append(names, match[1])
		ignorable.expect(t, 0, match[1]+"\n")
	}
	for _, name := range names {
		if !regexp.MustCompile("`" + name + "[` ]").MatchString(text) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
