package endpointsync_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

func manual(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("../../docs/reference/endpoint-sync.md")
	lab.Check(tb, err)
	return string(text)
}

// listed returns, sorted and once each, what a pattern's group matches in text.
func listed(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheManualsExamplesParse(t *testing.T) {
	t.Parallel()
	configs := 0
	for _, block := range yamlBlock.FindAllStringSubmatch(manual(t), -1) {
		if strings.HasPrefix(block[1], "rules:") {
			if diff := cmp.Diff(mayReplicate(t).Rules, parseRole(t, block[1]).Rules); diff != "" {
				t.Errorf("the manual's role is not the one that is tested:\n%s", diff)
			}
			continue
		}
		configs++
		if _, err := config.ParseWithToHost([]byte(block[1]), vcluster.ID{Namespace: hostNamespace, Name: "vcluster"}); err != nil {
			t.Errorf("%v in:\n%s", err, block[1])
		}
	}
	if configs == 0 {
		t.Error("the manual has no config")
	}
}

func TestTheGuidesValuesRender(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../docs/guides/publish-a-service-on-the-host.md")
	lab.Check(t, err)
	values := listed("(?s)```yaml\n(# dev-sync.yaml\n.*?)```", string(text))
	if len(values) == 0 {
		t.Error("the guide has no values")
	}
	for _, example := range values {
		_, err := render(t, "fromHost: []", "-f", lab.TempFile(t, example))
		lab.Check(t, err)
	}
	for _, example := range listed("(?s)```yaml\n(# vcluster.yaml\n.*?)```", string(text)) {
		_, err := config.ParseWithToHost([]byte(example), vcluster.ID{Namespace: "team-a", Name: "dev"})
		lab.Check(t, err)
	}
}

func TestTheManualListsEveryFlag(t *testing.T) {
	t.Parallel()
	help, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{"--help"}})
	lab.Check(t, err)
	if diff := cmp.Diff(listed(`(?m)^  (--[a-z-]+)`, help), listed("(?m)^\\| `(--[a-z-]+)", manual(t))); diff != "" {
		t.Error(diff)
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.90, "+http80))
	f.configure(t, same("s"))
	p := f.start(t)
	p.awaitMetric(t, 1, "mappings", "state=ready")
	metrics, err := lab.Get(t.Context(), "http://"+p.addr+"/metrics")
	lab.Check(t, err)
	if diff := cmp.Diff(listed(`(?m)^(endpoint_sync_\w+)`, metrics), listed("(?m)^\\| `(endpoint_sync_\\w+)", manual(t))); diff != "" {
		t.Error(diff)
	}
}
