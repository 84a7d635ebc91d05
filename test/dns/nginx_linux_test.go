package dns_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// An ingress controller proxies to the text of the twin's externalName, held in a variable.
const nginxConf = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen %s;
		resolver %s;
		location / {
			set $target %q;
			proxy_pass http://$target:%d;
		}
	}
}`

func throughNginx(t *testing.T, resolver *lab.DNSServer, externalName string, port int) string {
	t.Helper()
	dir := t.TempDir()
	listen, err := lab.FreeAddr()
	lab.Check(t, err)
	conf := filepath.Join(dir, "nginx.conf")
	lab.Check(t, os.WriteFile(conf, fmt.Appendf(nil, nginxConf, listen, resolver.Addr, externalName, port), 0o600))
	nginx := lab.Run(t, lab.Command{Path: lab.Need(t, "nginx"), Args: []string{"-p", dir, "-c", conf, "-e", "stderr"}})

	var page string
	lab.Check(t, nginx.WaitFor(t.Context(), func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listen, nil)
		lab.Check(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if page = response.Status; response.StatusCode == http.StatusOK {
			page = string(body)
		}
		return err
	}))
	return page
}

func TestLongNginxReachesTheBackendBehindAnAlias(t *testing.T) {
	t.Parallel()
	lab.Need(t, "nginx")
	l := lab.New(t, lab.Options{VClusters: []string{lab.ScenarioVCluster}, ServiceRange: lab.LoopbackRange, NoControllers: true})
	sides := map[string]cluster{}
	for side, c := range map[string]*lab.Cluster{"host": l.Host, "inside": l.VClusters[0].Cluster} {
		account, err := c.CoreDNSAccount(t.Context())
		lab.Check(t, err)
		sides[side] = cluster{c, account.Kubeconfig}
	}
	const backendIP, page = "127.96.0.80", "the backend's page"
	lab.Check(t, l.VClusters[0].Apply(t.Context(), strings.Join([]string{
		namespace("a"), namespace("b"), addressed("a/svc-a", backendIP),
		alias("b/virtual", "svc-a.a~"), alias("b/translated", "svc-a-x-a-x-vcluster.vcluster~"),
	}, "\n---\n")))
	lab.Check(t, l.Settle(t.Context()))

	port := lab.Port(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint(backendIP, ":", port))
	lab.Check(t, err)
	backend := &httptest.Server{Listener: listener, Config: &http.Server{ //nolint:gosec // its one client is ours
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }),
	}}
	backend.Start()
	defer backend.Close()

	exposing := readyMade(t, "host-ingress")
	stockDNS, withExpose := sides["host"].start(t, serverWith(stock)), sides["host"].start(t, exposing)
	withoutExpose := sides["host"].start(t, strings.Replace(exposing, "expose vcluster/vcluster a b", "", 1))
	inside := sides["inside"].start(t, readyMade(t, "inside"))
	for _, row := range []struct {
		name, alias string
		resolver    *lab.DNSServer
		want        string
	}{
		{"stock", "virtual", stockDNS, "502 Bad Gateway"},
		{"ours with expose", "virtual", withExpose, page},
		{"ours without expose", "virtual", withoutExpose, "502 Bad Gateway"},
		{"ours without expose", "translated", withoutExpose, page},
		{"ours inside", "translated", inside, page},
	} {
		twin, err := l.Host.Client.CoreV1().Services("vcluster").Get(t.Context(), row.alias+"-x-b-x-vcluster", metav1.GetOptions{})
		lab.Check(t, err)
		if got := throughNginx(t, row.resolver, twin.Spec.ExternalName, port); got != row.want {
			t.Errorf("%s, to %s: got %q, want %q", row.name, twin.Spec.ExternalName, got, row.want)
		}
	}
	check(t, inside, "translated.b~ A => NOERROR svc-a.a~ "+backendIP)
}
