package vclusterdns

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

func TestOnlyTheSameConnectionSharesAIndex(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	identify := func(cluster, user string, namespaces ...string) connectionID {
		options := &config.Options{Kubeconfig: write("kubeconfig", fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {%s}}]
users: [{name: u, user: {%s}}]`, cluster, user))}
		options.Namespaces = namespaces
		c, err := loadConnection(options)
		if err != nil {
			t.Fatal(err)
		}
		return c.id
	}
	const server = `server: "https://127.0.0.1:1"`
	user := "tokenFile: " + write("token", "old")
	before := identify(server, user)

	write("token", "new")
	if identify(server, user) != before {
		t.Error("a rotated token file makes a new connection")
	}
	for change, id := range map[string]connectionID{
		"server": identify(`server: "https://127.0.0.1:2"`, user),
		"proxy":  identify(server+`, proxy-url: "http://127.0.0.1:3"`, user),
		"TLS":    identify(server+", tls-server-name: other", user),
		"token":  identify(server, "token: other"),
		"scope":  identify(server, user, "team"),
	} {
		if id == before {
			t.Errorf("a reload would ignore a changed %s", change)
		}
	}
}
