package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/miekg/dns"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The clone holds the last commit, so this also finds a file that was never added.
func TestLongGoInstallFromAClone(t *testing.T) {
	useLab(t)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		lab.CannotRun(t, "there is no git repository to clone")
	}
	repository, err := filepath.Abs(root)
	lab.Check(t, err)
	clone, bin := filepath.Join(t.TempDir(), "another folder"), t.TempDir()
	run(t, lab.Command{Path: lab.Need(t, "git"), Args: []string{"clone", "--quiet", "--depth=1", "file://" + repository, clone}})

	var module struct{ Replace []json.RawMessage }
	lab.Check(t, json.Unmarshal([]byte(run(t, lab.Command{Path: "go", Args: []string{"mod", "edit", "-json"}, Dir: clone})), &module))
	if len(module.Replace) > 0 {
		t.Errorf("go.mod replaces %s", module.Replace)
	}
	// With -trimpath and no cgo, the build shares the cache of `make build`.
	run(t, lab.Command{Path: "go", Args: []string{"install", "-trimpath", "./cmd/..."}, Dir: clone,
		Env: []string{"GOBIN=" + bin, "CGO_ENABLED=0", "GOWORK=off"}})

	// Each program's work is the next one's input.
	values := tempFile(t, "networking: {replicateServices: {fromHost: [{from: databases/postgres, to: shop/postgres}]}}")
	corefile := adopt(t, filepath.Join(bin, "vclusterdns"), values)

	removeReplicasAfter(t)
	listen, err := lab.FreeAddr()
	lab.Check(t, err)
	lab.Run(t, lab.Command{Path: filepath.Join(bin, "endpoint-sync"), Args: []string{
		"--config", values, "--vcluster", "team-a/dev", "--listen", listen, "--host-kubeconfig", env.Host.Kubeconfig, "--virtual-kubeconfig", dev.Kubeconfig,
	}})

	server := lab.CoreDNS(t, lab.CoreDNSOptions{Binary: filepath.Join(bin, "coredns"), Corefile: corefile,
		Kubeconfig: dev.Kubeconfig, Upstream: lab.Upstream(t)})
	lab.Eventually(t, func() error {
		reply, err := lab.Query(t.Context(), "udp", server.Addr, "postgres.shop.svc.cluster.local", dns.TypeA)
		if err != nil {
			return err
		}
		return lab.Expect(reply, "NOERROR 10.96.2.1")
	})
}

// adopt runs `vclusterdns values` on a vcluster.yaml in place, and returns the Corefile in it.
func adopt(t *testing.T, program, file string) string {
	t.Helper()
	run(t, lab.Command{Path: program, Args: []string{"values", "--in-place", "-f", file, "--vcluster",
		"team-a/dev", "--image", "registry.example.com/coredns:v1"}})
	var values struct {
		ControlPlane struct {
			CoreDNS struct{ OverwriteConfig string }
		}
	}
	lab.Check(t, yaml.Unmarshal([]byte(readFile(t, file)), &values))
	return values.ControlPlane.CoreDNS.OverwriteConfig
}
