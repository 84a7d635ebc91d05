package vcluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

var resolverValues = "resolver: {enabled: true, image: " + node.Image("coredns") + ", service: {clusterIP: 10.96.0.53}}"

var serverBlock = regexp.MustCompile(`(?ms)^  \S+:53 .*?^  }\n`)

// installResolver installs the chart, and gives the host's stock CoreDNS the server blocks from its notes.
func installResolver(t *testing.T, values ...string) lab.Release {
	t.Helper()
	release := lab.Release{Cluster: env.Host, Namespace: "vclusterdns", Name: "resolver"}
	block := strings.Join(serverBlock.FindAllString(release.Install(t, append([]string{resolverValues}, values...)...), -1), "")
	if block == "" {
		t.Fatal("the notes have no server block")
	}
	t.Cleanup(func() { lab.Check(t, env.SetHostDNS(context.WithoutCancel(t.Context()), "")) })
	lab.Check(t, env.SetHostDNS(t.Context(), block))
	return release
}

// hostClient is a tenant's pod that asks the host's DNS, as a controller on the host would.
func (v *tenant) hostClient(t *testing.T) client {
	t.Helper()
	return v.newClient(t, "host-client", "dnsPolicy: None, dnsConfig: {nameservers: ["+node.HostDNS+"]}")
}

// shortOnHost is the twin of the alias store/short, which stock cannot follow.
func (v *tenant) shortOnHost() string {
	return "http://short-x-store-x-" + v.Name + "." + v.Namespace + ".svc.cluster.local"
}

const billingBalancer = `
apiVersion: v1
kind: Service
metadata: {namespace: accounts, name: billing}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}
`

func TestEveryPartOfTheChartRunsAsPods(t *testing.T) {
	v := shared(t, dropIn)
	v.openStore(t)
	onHost := v.hostClient(t)
	onHost.wantNoName(t, v.shortOnHost())

	// vCluster's own replication fails on a LoadBalancer that already has its address.
	apply(t, env.Host, node.WebServer("accounts", "web", "the bill")+billingBalancer)
	hostKubectl(t, "-n", "accounts", "patch", "service/billing", "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}`)
	t.Cleanup(func() {
		_, err := v.Kubectl(context.WithoutCancel(t.Context()), "-n", "store", "delete", "service/billing", "--ignore-not-found")
		lab.Check(t, err)
	})
	release := installResolver(t, "deleteProtection: {enabled: true}", fmt.Sprintf(
		"endpointSync: {enabled: true, image: %s, vcluster: %s, fromHost: [{from: accounts/billing, to: store/billing}]}", node.Image("endpoint-sync"), v.id()))

	t.Run("endpoint-sync replicates a LoadBalancer", func(t *testing.T) {
		v.wantPage(t, "http://billing.store", "the bill")
	})

	t.Run("a twin can be deleted only from inside", func(t *testing.T) {
		const twin = "svc-x-store-x-dev"
		services := env.Host.Client.CoreV1().Services(v.Namespace)
		lab.Eventually(t, func() error {
			err := services.Delete(t.Context(), twin, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
			if err == nil || !strings.Contains(err.Error(), "delete the Service inside the vCluster") {
				return errors.Join(errors.New("the policy is not in force"), err)
			}
			return nil
		})
		if err := services.Delete(t.Context(), "kube-dns-x-kube-system-x-dev", metav1.DeleteOptions{}); err == nil {
			t.Fatal("the twin of kube-dns was deleted")
		}
		v.wantPage(t, "http://svc.store", storePage)
		lab.Check(t, v.Client.CoreV1().Services("store").Delete(t.Context(), "svc", metav1.DeleteOptions{}))
		hostKubectl(t, "-n", v.Namespace, "wait", "--for=delete", "service/"+twin, "--timeout", lab.Patience.String())
	})

	t.Run("the resolver serves the twins' names and no others", func(t *testing.T) {
		onHost.wantPage(t, v.shortOnHost(), storePage)

		hostKubectl(t, "-n", release.Namespace, "scale", "deployment", "-l", release.Selector(), "--replicas=0")
		onHost.wantNoName(t, v.shortOnHost())
		api, err := env.Host.Client.CoreV1().Services(v.Namespace).Get(t.Context(), "dev", metav1.GetOptions{})
		lab.Check(t, err)
		reply, err := lab.Query(t.Context(), "udp", node.HostDNS+":53", "dev.team-a.svc.cluster.local", dns.TypeA)
		lab.Check(t, err)
		lab.Check(t, lab.Expect(reply, "NOERROR "+api.Spec.ClusterIP))
	})
}

func hostKubectl(t *testing.T, args ...string) {
	t.Helper()
	_, err := env.Host.Kubectl(t.Context(), args...)
	lab.Check(t, err)
}
