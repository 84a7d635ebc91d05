package dns_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Go takes its search path from /etc/resolv.conf alone, so the client gets a root of its own.
func TestGosResolverFollowsAChainAlongAPodsSearchPath(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	_, err := lab.RunCommand(t.Context(), lab.Command{
		Path: "go", Args: []string{"build", "-trimpath", "-o", filepath.Join(root, "lookup"), "./lookup"}, Env: []string{"CGO_ENABLED=0"},
	})
	lab.Check(t, err)
	lab.Check(t, os.Mkdir(filepath.Join(root, "etc"), 0o700))

	for _, pod := range []struct {
		server    *lab.DNSServer
		namespace string
		want      []string
	}{
		{one.start(t, readyMade(t, "inside")), "b", []string{
			"chain [10.96.235.165]", "bare-pod.a [10.244.0.21]", "to-dual.b.svc [10.96.1.2 fd00:96::102]",
			"translated [10.96.235.165]", "outside [192.0.2.80]", "dangling [no such host]",
		}},
		{host.start(t, readyMade(t, "host-ingress")), "prod", []string{
			"chain-x-b-x-vcluster.vcluster [10.96.235.165]", "chain.b [10.96.235.165]", "invoices [10.96.2.1]",
			"escape-x-b-x-vcluster.vcluster [no such host]",
		}},
	} {
		resolvConf := "nameserver 127.0.0.1\nsearch " + pod.namespace + ".svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
		lab.Check(t, os.WriteFile(filepath.Join(root, "etc", "resolv.conf"), []byte(resolvConf), 0o600))
		client := exec.CommandContext(t.Context(), "/lookup", pod.server.Addr)
		for _, line := range pod.want {
			client.Args = append(client.Args, strings.Fields(line)[0])
		}
		client.Dir, client.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
		if os.Geteuid() != 0 {
			client.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			client.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		}
		out, err := client.CombinedOutput()
		if errors.Is(err, os.ErrPermission) {
			lab.CannotRun(t, "a resolv.conf of its own takes root, or unprivileged user namespaces: "+err.Error())
		}
		if got, want := string(out), strings.Join(pod.want, "\n")+"\n"; err != nil || got != want {
			t.Errorf("a pod in %s got (%v)\n%swant\n%s", pod.namespace, err, got, want)
		}
	}
}
