package endpointsync_test

import (
	"debug/buildinfo"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheBinaryDoesNotLinkCoreDNS(t *testing.T) {
	t.Parallel()
	info, err := buildinfo.ReadFile(lab.Built(t, "endpoint-sync"))
	lab.Check(t, err)
	contains(t, info.String(), "k8s.io/client-go")
	for _, module := range info.Deps {
		if strings.HasPrefix(module.Path, "github.com/coredns/") {
			t.Error("it links", module.Path)
		}
	}
}

func TestAWrongCommandLineIsExplained(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	replaceFile(t, filepath.Join(dir, "good"), "networking: {replicateServices: {fromHost: []}}")
	replaceFile(t, filepath.Join(dir, "empty"), "")
	replaceFile(t, filepath.Join(dir, "kubeconfig"),
		`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], `+
			`clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]}`)
	const valid = "--config good --vcluster a/b --virtual-kubeconfig kubeconfig --host-kubeconfig kubeconfig --listen 127.0.0.1:0 "
	for _, test := range []struct {
		args, want string
		status     int
	}{
		{"", "--config FILE is required", 2},
		{"--config good", "--vcluster HOST_NS/NAME is required", 2},
		{"--release --vcluster a/b", "--virtual-kubeconfig FILE is required", 2},
		{valid + "--vcluster b", `HOST_NS/NAME`, 2},
		{valid + "--virtual-server b.a", `--virtual-server wants https://HOST[:PORT], got "b.a"`, 2},
		{valid + "--virtual-server http://127.0.0.1:1 --listen 8080", "credentials are not sent", 1},
		{valid + "--leader-elect true", `only flags are taken, got "true"`, 2},
		{"release --vcluster a/b", "--virtual-kubeconfig FILE is required", 2},
		{"release --to-host --vcluster a/b --virtual-kubeconfig kubeconfig", "give --host-kubeconfig FILE", 1},
		{valid + "--host-domain a_b", `--host-domain wants a domain such as cluster.local, got "a_b"`, 2},
		{valid + "--virtual-domain .", `--virtual-domain wants a domain`, 2},
		{valid + "--prune", "not defined: -prune", 2},
		{valid + "--config absent", "config absent: open absent: no such file", 1},
		{valid + "--virtual-kubeconfig empty", "kubeconfig empty: the kubeconfig is empty", 1},
		{valid + "--host-kubeconfig absent", "kubeconfig absent: ", 1},
		{valid + "--host-kubeconfig=", "outside a pod, give --host-kubeconfig FILE", 1},
		{valid + "--listen 8080", "--listen: ", 1},
	} {
		t.Run(test.want, func(t *testing.T) {
			output, err := lab.RunCommand(t.Context(), lab.Command{
				Path: lab.Built(t, "endpoint-sync"), Args: strings.Fields(test.args), Dir: dir, Env: []string{"KUBERNETES_SERVICE_HOST="},
			})
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != test.status {
				t.Errorf("got %v, want status %d", err, test.status)
			}
			contains(t, output, test.want)
		})
	}
}
