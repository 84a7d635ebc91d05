package vcluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/guide"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

var guidePatience = flag.Duration("guide-patience", 3*time.Minute, "how long a guide's command is repeated until it prints what the guide shows")

const (
	guideVersion = "v0.4.0"
	preparePage  = "docs/guides/prepare.md"
	installPage  = "docs/guides/install.md"
)

// journeys are the orders in which readers take the pages. Each begins with preparePage, on a host
// that has no vCluster.
var journeys = []struct {
	name  string
	pages []string
}{
	{name: "readme", pages: []string{"README.md"}},
	{name: "inside", pages: []string{installPage, "docs/guides/own-corefile.md", "docs/guides/network-policy.md"}},
	{name: "host", pages: []string{
		"docs/guides/map-a-name.md",
		"docs/guides/resolve-on-the-host.md", "docs/guides/protect-twins.md", "docs/guides/troubleshoot.md",
		"docs/guides/monitor.md", "docs/guides/upgrade-and-remove.md",
	}},
	{name: "ingress", pages: []string{"docs/guides/ingress-to-an-alias.md", "docs/guides/reach-a-statefulset.md"}},
	{name: "replicate", pages: []string{"docs/guides/replicate-a-host-service.md"}},
	{name: "publish", pages: []string{"docs/guides/publish-a-service-on-the-host.md"}},
	{name: "fleet", pages: []string{"docs/guides/fleet.md"}},
}

// TestGuides takes the pages' own blocks in order. Package guide says how a page is read.
func TestGuides(t *testing.T) {
	if v, ok := tenants["team-a/dev"]; ok {
		v.remove(t)
	}
	pushGuideImages(t)
	for _, journey := range journeys {
		t.Run(journey.name, func(t *testing.T) {
			d := newDesk(t)
			if d.follow(t, preparePage); t.Failed() {
				return
			}
			for _, page := range journey.pages {
				if page == installPage {
					d.followUnderLoad(t, page)
				} else {
					d.follow(t, page)
				}
			}
		})
	}
}

func TestEveryGuideIsInAJourney(t *testing.T) {
	followed := []string{preparePage}
	for _, journey := range journeys {
		followed = append(followed, journey.pages...)
	}
	files, err := os.ReadDir(inRepository(t, "docs/guides"))
	lab.Check(t, err)
	for _, file := range files {
		if !slices.Contains(followed, "docs/guides/"+file.Name()) {
			t.Errorf("no journey has %s", file.Name())
		}
	}
}

func inRepository(t *testing.T, path string) string {
	t.Helper()
	root, err := lab.Root()
	lab.Check(t, err)
	return filepath.Join(root, path)
}

// pushGuideImages gives our images the tags that the guides use, and makes stand-ins for the public ones.
func pushGuideImages(t *testing.T) {
	t.Helper()
	for _, name := range []string{"vcluster-coredns", "coredns", "endpoint-sync", "route-webhook"} {
		for _, tag := range []string{guideVersion, "v0.4.1"} {
			lab.Check(t, node.Copy(t.Context(), node.Image(name), strings.Replace(node.Image(name), node.Version, tag, 1)))
		}
	}
	lab.Check(t, node.PushScript(t.Context(), "docker.io/library/nginx:latest", "echo nginx >/tmp/index.html; httpd -f -p 80 -h /tmp"))
	lab.Check(t, node.PushScript(t.Context(), "registry.k8s.io/e2e-test-images/agnhost:2.39", "sleep 2147483647"))
}

// standIns replace the two things that a reader downloads: vCluster's chart, and its CLI. A command
// that is not spelled as here goes to the real Helm, which can reach no repository, or fails.
const standIns = `
helm() {
	local remote=' vcluster --repo https://charts.loft.sh --version 0.36.1 ' words="$*"
	[[ $words == *"$remote"* ]] || { command helm "$@"; return; }
	command helm ${words%%"$remote"*} "$VCLUSTER_CHART" -f "$LAB_VALUES" ${words#*"$remote"} || return
	# A reader's connection comes back by itself. Here kube-proxy has to learn of the new pod.
	if kubectl config get-contexts dev &>/dev/null; then
		until kubectl --context dev --request-timeout 5s get --raw /readyz &>/dev/null; do sleep 1; done
	fi
}

vcluster() {
	[[ $* == 'connect dev -n team-a' ]] || { echo "the stand-in for vcluster does not know: $*"; return 1; }
	local context=vcluster_dev_team-a_$(kubectl config current-context)
	kubectl -n team-a wait secret/vc-dev --for create --timeout 2m
	secret() { kubectl -n team-a get secret vc-dev -o "jsonpath={.data.$1}"; }
	kubectl config set-cluster "$context" --server "https://$(kubectl -n team-a get service dev -o 'jsonpath={.spec.clusterIP}')"
	kubectl config set "clusters.$context.certificate-authority-data" "$(secret certificate-authority)"
	kubectl config set "users.$context.client-certificate-data" "$(secret client-certificate)"
	kubectl config set "users.$context.client-key-data" "$(secret client-key)"
	kubectl config set-context "$context" --cluster "$context" --user "$context"
	kubectl config use-context "$context"
	until kubectl --request-timeout 5s get serviceaccount default &>/dev/null; do sleep 1; done
}
`

// desk is a reader's machine: a folder with the chart, a home with a kubeconfig, and the programs.
type desk struct {
	dir string
	env []string
}

func newDesk(t *testing.T) desk {
	t.Helper()
	dir, home := t.TempDir(), t.TempDir()
	lab.Check(t, os.CopyFS(filepath.Join(dir, "chart"), os.DirFS(inRepository(t, "chart"))))
	lab.Check(t, os.Symlink(inRepository(t, "README.md"), filepath.Join(dir, "README.md")))

	kubeconfig := filepath.Join(home, ".kube", "config")
	admin, err := os.ReadFile(env.Host.Kubeconfig)
	lab.Check(t, err)
	lab.Check(t, os.Mkdir(filepath.Dir(kubeconfig), 0o700))
	lab.Check(t, os.WriteFile(kubeconfig, admin, 0o600))
	_, err = lab.RunCommand(t.Context(), lab.Command{
		Path: lab.Need(t, "kubectl"), Args: []string{"--kubeconfig", kubeconfig, "config", "rename-context", "host", "my-cluster"},
	})
	lab.Check(t, err)

	var path []string
	for _, program := range []string{lab.Built(t, "vclusterdns"), lab.Built(t, "endpoint-sync"), lab.Need(t, "kubectl"), lab.Need(t, "helm")} {
		path = append(path, filepath.Dir(program))
	}
	restoreHostAfter(t)
	provideLoadBalancers(t)
	return desk{dir: dir, env: []string{
		"HOME=" + home, "KUBECONFIG=" + kubeconfig, "PATH=" + strings.Join(append(path, os.Getenv("PATH")), ":"),
		"BASH_ENV=" + lab.TempFile(t, standIns), "LAB_VALUES=" + lab.TempFile(t, labValues()),
	}}
}

// follow goes on after a step has failed, so that one run shows as much as it can.
func (d desk) follow(t *testing.T, page string) {
	t.Helper()
	text, err := os.ReadFile(inRepository(t, page))
	lab.Check(t, err)
	steps, err := guide.Parse(string(text))
	lab.Check(t, err)
	if strings.Contains(string(text), "traefik.edge") {
		lab.Check(t, pushTraefik())
		apply(t, env.Host, traefikObjects)
	}

	reader := guide.Reader{Dir: d.dir, Env: d.env, Patience: *guidePatience}
	for _, step := range steps {
		ctx, cancel := context.WithTimeout(t.Context(), 2*lab.Patience)
		begin := time.Now()
		output, err := reader.Do(ctx, step)
		cancel()
		where := fmt.Sprintf("%s:%d, %s", page, step.Line, time.Since(begin).Round(time.Second))
		if err != nil {
			t.Errorf("%s: FAILED\n$ %s%s%v", where, step.Text, output, err)
			// What follows may depend on this step, and is not worth a long wait.
			reader.Patience = *guidePatience / 3
		} else if step.File == "" {
			t.Logf("%s\n$ %s%s", where, step.Text, output)
		}
	}
}

// followUnderLoad wants a page to lose none of the requests that a pod in the vCluster makes meanwhile.
func (d desk) followUnderLoad(t *testing.T, page string) {
	t.Helper()
	v := &tenant{Namespace: "team-a", Name: "dev"}
	lab.Check(t, v.connect(t.Context()))
	wantNoLoss(t, page, v.newClient(t, "counter", "dnsPolicy: ClusterFirst").during(t, "http://web.shop", func() {
		d.follow(t, page)
		v.waitForDNS(t)
	}))
}

// restoreHostAfter removes what a journey leaves: its releases, its namespaces, its client and its
// changes to the host's DNS.
func restoreHostAfter(t *testing.T) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	namespaces := func() []corev1.Namespace {
		list, err := env.Host.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		lab.Check(t, err)
		return list.Items
	}
	kubectl := func(args ...string) string {
		output, err := env.Host.Kubectl(ctx, args...)
		lab.Check(t, err)
		return output
	}
	before := namespaces()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl("get", "pods,services", "-A"))
			env.Host.LogPods(t, "app=vcluster")
		}
		remove := []string{"delete", "--ignore-not-found", "--timeout", lab.Patience.String(), "pod/client"}
		for _, namespace := range namespaces() {
			if slices.ContainsFunc(before, func(old corev1.Namespace) bool { return old.UID == namespace.UID }) {
				continue
			}
			releases, err := env.Host.Helm(ctx, "list", "--short", "--namespace", namespace.Name)
			lab.Check(t, err)
			for name := range strings.FieldsSeq(releases) {
				lab.Release{Cluster: env.Host, Namespace: namespace.Name, Name: name}.Must(t, "uninstall", nil)
			}
			kubectl("delete", "pods", "--all", "--namespace", namespace.Name, "--now", "--wait=false")
			remove = append(remove, "namespace/"+namespace.Name)
		}
		kubectl(remove...)
		lab.Check(t, env.SetHostDNS(ctx, ""))
	})
}
