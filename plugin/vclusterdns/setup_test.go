package vclusterdns

import (
	"os"
	"strings"
	"testing"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
)

func TestSetup(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"empty": "",
		"good":  "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, test := range map[string]struct{ block, wantErr string }{
		"inside":             {"inside team/dev\nkubeconfig good", ""},
		"inside, unnamed":    {"inside\nkubeconfig good", ""},
		"on the host":        {"host a b\nkubeconfig good c", ""},
		"no side":            {"kubeconfig good", "Testfile:1: vclusterdns wants either inside"},
		"a malformed option": {"host\nttl never", "Testfile:3: ttl wants SECONDS"},
		"outside a pod":      {"host", "Testfile:1: outside a pod, give kubeconfig FILE [CONTEXT]"},
		"a missing file":     {"host\nkubeconfig absent", `Testfile:3: kubeconfig FILE [CONTEXT] cannot use "absent"`},
		"an empty file":      {"host\nkubeconfig empty", `cannot use "empty": the kubeconfig is empty`},
		"an unknown context": {"host\nkubeconfig good other", "other"},
	} {
		t.Run(name, func(t *testing.T) {
			c := caddy.NewTestController("dns", "vclusterdns cluster.local {\n"+test.block+"\n}")
			err := setup(c)
			plugins := dnsserver.GetConfig(c).Plugin
			switch {
			case test.wantErr != "":
				if err == nil || !strings.HasPrefix(err.Error(), "plugin/vclusterdns: ") || !strings.Contains(err.Error(), test.wantErr) || len(plugins) > 0 {
					t.Errorf("got %v and %d plugins, want none and an error with %q", err, len(plugins), test.wantErr)
				}
			case err != nil || len(plugins) != 1 || plugins[0](nil).Name() != "vclusterdns":
				t.Errorf("got %v and %d plugins, want ours", err, len(plugins))
			case len(watchers.users()) > 0:
				t.Error("it watches before the server starts")
			}
		})
	}
}
