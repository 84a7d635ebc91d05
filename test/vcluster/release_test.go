//go:build release

package vcluster

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// It uses only a copy of what `make release` wrote, as someone who downloaded it would.
func TestAReleaseInstallsAndResolvesAnAlias(t *testing.T) {
	root, err := lab.Root()
	lab.Check(t, err)
	version, dir := os.Getenv("VERSION"), t.TempDir()
	lab.Check(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "dist", "release"))))
	run := func(path string, args ...string) string {
		t.Helper()
		output, err := lab.RunCommand(t.Context(), lab.Command{Path: path, Args: args, Dir: dir})
		lab.Check(t, err)
		return output
	}

	files, err := os.ReadDir(dir)
	lab.Check(t, err)
	if checked := strings.Count(run("sha256sum", "--check", "checksums.txt"), ": OK"); checked != len(files)-1 {
		t.Errorf("%d of %d files have a checksum", checked, len(files)-1)
	}
	archive := fmt.Sprintf("vclusterdns_%s_linux_%s.tar.gz", version, runtime.GOARCH)
	run("grep", "-q", "k8s.io/client-go", archive+".spdx.json")
	run("grep", "-q", "github.com/coredns/coredns", fmt.Sprintf("images_%s_linux_%s.spdx.json", version, runtime.GOARCH))
	run("tar", "-xf", archive)
	if got := run("./vclusterdns", "version"); !strings.Contains(got, version) {
		t.Errorf("the CLI of %s says %q", version, got)
	}

	image := func(name string) string {
		reference, layout := node.Registry+"/release/"+name+":"+version, t.TempDir()
		run("tar", "-xf", name+"_"+version+".oci.tar", "-C", layout)
		lab.Check(t, node.PushLayout(t.Context(), reference, layout))
		return reference
	}
	v := shared(t, "controlPlane: {coredns: {deployment: {image: "+image("vcluster-coredns")+"}}}")
	apply(t, v.Cluster, node.WebServer("released", "web", "released")+
		"{apiVersion: v1, kind: Service, metadata: {namespace: released, name: short}, spec: {type: ExternalName, externalName: web}}")
	v.wantPage(t, "http://short.released", "released")

	chart := filepath.Join(dir, "vclusterdns-"+strings.TrimPrefix(version, "v")+".tgz")
	lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "vclusterdns", Chart: chart}.Install(t, fmt.Sprintf(`
resolver: {enabled: true, image: %s, service: {clusterIP: 10.96.0.53}}
routes: {enabled: true, image: %s}
endpointSync: {enabled: true, image: %s, vcluster: team-a/dev, fromHost: []}`, image("coredns"), image("route-webhook"), image("endpoint-sync")))
	address, err := v.Kubectl(t.Context(), "-n", "released", "get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	lab.Check(t, err)
	lab.Eventually(t, func() error {
		reply, err := lab.Query(t.Context(), "udp", "10.96.0.53:53", "short-x-released-x-dev.team-a.svc.cluster.local", dns.TypeA)
		if err != nil {
			return err
		}
		return lab.Expect(reply, "NOERROR web-x-released-x-dev.team-a.svc.cluster.local. "+address)
	})

	explained := run("./vclusterdns", "explain", "released/short", "--kubeconfig", env.Host.Kubeconfig, "--virtual-kubeconfig", v.Kubeconfig)
	if strings.Count(explained, "=> A "+address) != 2 {
		t.Errorf("want %s on both sides:\n%s", address, explained)
	}
}
