package vcluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// client is a pod with busybox, dig and curl.
type client struct{ hostNamespace, selector string }

const clientDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {%[2]s, terminationGracePeriodSeconds: 1, containers: [{name: client, image: ` + node.ToolsImage + `}]}
`

func (v *tenant) newClient(t *testing.T, name, dnsSettings string) client {
	t.Helper()
	apply(t, v.Cluster, fmt.Sprintf(clientDeployment, name, dnsSettings))
	_, err := v.ReadyPods(t.Context(), "default", "app="+name, 1)
	lab.Check(t, err)
	return client{hostNamespace: v.Namespace, selector: "vcluster.loft.sh/namespace=default,app=" + name}
}

func podOnHost(t *testing.T) client {
	t.Helper()
	apply(t, env.Host, fmt.Sprintf(clientDeployment, "on-host", "dnsPolicy: ClusterFirst"))
	return client{hostNamespace: "default", selector: "app=on-host"}
}

// exec goes by way of the host, which stays up while the vCluster restarts.
func (c client) exec(t *testing.T, command ...string) (string, error) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	pods, err := env.Host.ReadyPods(ctx, c.hostNamespace, c.selector, 1)
	if err != nil {
		return "", err
	}
	output, err := env.Host.Kubectl(ctx, append([]string{"exec", "-n", c.hostNamespace, pods[0].Name, "--"}, command...)...)
	return strings.TrimSpace(output), err
}

// wantPage waits until curl gets a page.
func (c client) wantPage(t *testing.T, url, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		page, err := c.exec(t, "curl", "-fs", "-m", "10", "--retry", "3", "--retry-delay", "1", "--retry-all-errors", url)
		if err == nil && page != want {
			return fmt.Errorf("%s serves %q, want %q", url, page, want)
		}
		return err
	})
}

// wantEveryPage wants thirty requests in a row to work, with no second try.
func (c client) wantEveryPage(t *testing.T, url string) {
	t.Helper()
	c.mustExec(t, "sh", "-ec", `for i in $(seq 30); do curl -fsS -m 20 -o /dev/null "$0"; done`, url)
}

// wantNoName waits until curl cannot resolve a URL's host.
func (c client) wantNoName(t *testing.T, url string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if output, _ := c.exec(t, "curl", "-fsS", "-m", "10", url); !strings.Contains(output, "Could not resolve host") {
			return fmt.Errorf("%s: got %q, want no such name", url, output)
		}
		return nil
	})
}

// losses sums up a request loop. A lost DNS packet shows as a slow request, since the C library
// asks again after five seconds.
type losses struct {
	requests, failed int
	gap              float64 // the longest time between two pages, in seconds
}

func (l losses) String() string {
	return fmt.Sprintf("%d of %d requests failed; the longest gap between two pages was %.1f s", l.failed, l.requests, l.gap)
}

const requestLoop = `
for i in $(seq 10000); do
	curl -fs -m 20 -o /dev/null "$0"; status=$?
	read -r now _ </proc/uptime; echo "$status $now"; touch /tmp/started
	[ -e /tmp/stop ] && exec rm /tmp/stop /tmp/started
	sleep 0.1
done
exit 1`

// during requests a URL about ten times a second, with a new lookup each time, while change runs.
func (c client) during(t *testing.T, url string, change func()) (l losses) {
	t.Helper()
	c.mustExec(t, "curl", "-fs", "-m", "10", "--retry", "60", "--retry-delay", "1", "--retry-all-errors", url)
	var (
		loop   sync.WaitGroup
		output string
		err    error
	)
	loop.Go(func() { output, err = c.exec(t, "sh", "-c", requestLoop, url) })
	func() {
		defer loop.Wait()
		defer c.mustExec(t, "touch", "/tmp/stop")
		c.mustExec(t, "timeout", "60", "sh", "-c", "until [ -e /tmp/started ]; do sleep 0.1; done")
		change()
	}()
	lab.Check(t, err)

	var lastPage float64
	for line := range strings.Lines(output) {
		var status int
		var now float64
		_, err := fmt.Sscan(line, &status, &now)
		lab.Check(t, err)
		l.requests++
		if lastPage > 0 {
			l.gap = max(l.gap, now-lastPage)
		}
		if status == 0 {
			lastPage = now
		} else {
			l.failed++
		}
	}
	return l
}

func (c client) mustExec(t *testing.T, command ...string) {
	t.Helper()
	_, err := c.exec(t, command...)
	lab.Check(t, err)
}

func wantNoLoss(t *testing.T, what string, l losses) {
	t.Helper()
	if l.failed > 0 {
		t.Errorf("%s: %s", what, l)
	} else {
		t.Logf("%s: %s", what, l)
	}
}
