package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func resolverRelease(namespace string) lab.Release {
	return lab.Release{Cluster: env.Host, Namespace: namespace, Name: "vclusterdns"}
}

func TestLongATenantIsRemovedAndComesBack(t *testing.T) {
	useLab(t, &theRelease)
	const (
		tenant = `
{apiVersion: v1, kind: Namespace, metadata: {name: leaver}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: leaver, name: web}, spec: {clusterIP: %s, ports: [{port: 80}]}}`
		leaver, stayer = "web.leaver.svc.cluster.local", "cache.team-a.svc.cluster.local"
		warning        = "so they got no Role: leaver\n"
	)
	ctx, r := t.Context(), resolverRelease("vclusterdns")
	values := []string{resolverValues + syncValues,
		"resolver: {namespaces: [team-a, leaver]}\nendpointSync: {fromHost: [{from: leaver/web, to: shop/left}]}"}
	wantRoles := func(notes string, want int) {
		t.Helper()
		roles, err := env.Host.Client.RbacV1().Roles("leaver").List(ctx, metav1.ListOptions{})
		lab.Check(t, err)
		if len(roles.Items) != want || strings.Contains(notes, warning) != (want == 0) {
			t.Fatalf("there are %d Roles, want %d; the notes are\n%s", len(roles.Items), want, notes)
		}
	}
	// This runs the chart's Corefile under the chart's account.
	startResolver := func() *lab.DNSServer {
		account, err := env.Host.Account(ctx, r.Namespace, "vclusterdns-resolver")
		lab.Check(t, err)
		config, err := env.Host.Client.CoreV1().ConfigMaps(r.Namespace).Get(ctx, "vclusterdns-resolver", metav1.GetOptions{})
		lab.Check(t, err)
		corefile := lab.WithoutLameduck(config.Data["Corefile"])
		server := lab.CoreDNS(t, lab.CoreDNSOptions{Corefile: corefile, Kubeconfig: account.Kubeconfig, Upstream: lab.Upstream(t)})
		lab.Check(t, server.WaitReady(ctx))
		return server
	}
	answer := func(server *lab.DNSServer, name, want string) error {
		reply, err := lab.Query(ctx, "udp", server.Addr, name, dns.TypeA)
		if err == nil && lab.Summary(reply) != want {
			return fmt.Errorf("%s: got %s, want %s", name, lab.Summary(reply), want)
		}
		return err
	}

	wantRoles(r.Install(t, values...), 0)
	lab.Check(t, env.Host.Apply(ctx, fmt.Sprintf(tenant, "10.96.2.11")))
	wantRoles(r.Upgrade(t, values...), 2)
	lab.Check(t, answer(startResolver(), leaver, "NOERROR 10.96.2.11"))

	_, err := env.Host.Kubectl(ctx, "delete", "namespace", "leaver", "--timeout", lab.Patience.String())
	lab.Check(t, err)
	restarted := startResolver()
	lab.Check(t, answer(restarted, stayer, "NOERROR 10.96.2.2"))
	lab.Check(t, answer(restarted, leaver, "SERVFAIL -"))
	wantRoles(r.Upgrade(t, values...), 0)
	// With no cluster to ask, leaving a Role out could take it from a namespace that is there.
	if got := strings.Count(r.Must(t, "template", values), "namespace: leaver\n"); got != 4 {
		t.Errorf("helm template puts %d objects in the namespace, want two Roles and their bindings", got)
	}

	lab.Check(t, env.Host.Apply(ctx, fmt.Sprintf(tenant, "10.96.2.12")))
	wantRoles(r.Upgrade(t, values...), 2)
	lab.Eventually(t, func() error { return answer(restarted, leaver, "NOERROR 10.96.2.12") })
}

func TestTheResolverKeepsApartFromTenantsUnderHelmTemplate(t *testing.T) {
	t.Parallel()
	for values, refused := range map[string]bool{
		"resolver: {namespaces: [team-a]}":                                         true,
		"resolver: {allowHost: [{vcluster: team-a/dev, namespaces: [databases]}]}": true,
		"resolver: {expose: [{vcluster: team-a/dev, namespaces: [shop]}]}":         true,
		syncValues:                         true,
		"resolver: {namespaces: [team-b]}": false,
		"resolver: {namespaces: [team-a, team-b], allowHost: [{vcluster: team-b/dev, namespaces: [team-a]}]}": false,
	} {
		output, err := release{"team-a", "vclusterdns"}.helm(t, "template", []string{resolverValues, values})
		if (err != nil) != refused || strings.Contains(output, "namespace team-a holds a vCluster") != refused {
			t.Errorf("%s: got %v, want a refusal: %t", values, err, refused)
		}
	}
}

func TestTheResolversServiceSelectsALabelThatNoTenantCanWear(t *testing.T) {
	t.Parallel()
	const label = "vcluster.loft.sh/controlled-by"
	r := lab.Release{Namespace: "selected", Name: "vclusterdns"}
	_, service, _ := strings.Cut(r.Must(t, "template", []string{resolverValues}), "\nkind: Service\n")
	if service, _, _ = strings.Cut(service, "\n---"); !strings.Contains(service, label+": vclusterdns") {
		t.Error("the Service would select a tenant's pod")
	}
	if output, err := r.Helm(t, "template", []string{resolverValues, "resolver: {podLabels: {" + label + ": me}}"}); err == nil ||
		!strings.Contains(output, "cannot set "+label) {
		t.Errorf("podLabels could set the label: %v", err)
	}
}

func TestLongTheNotesForwardWhatTheResolverAnswers(t *testing.T) {
	useLab(t, &theRelease)
	const view = ` { view twins { expr name() matches '(-x-[^.]+|-[0-9a-f]{10})[.][^.]+[.]svc[.]%s[.]$' } errors forward . RESOLVER_IP { max_concurrent 1000 } }`
	for values, want := range map[string]string{
		"resolver: {clusterDomain: corp.example}":  " svc.corp.example:53" + fmt.Sprintf(view, "corp[.]example") + " Or,",
		"resolver: {namespaces: [team-a, team-b]}": " team-a.svc.cluster.local:53 team-b.svc.cluster.local:53" + fmt.Sprintf(view, "cluster[.]local") + " Or,",
		"resolver: {expose: [{vcluster: team-a/dev, namespaces: [shop, api]}]}": " svc.cluster.local:53" +
			fmt.Sprintf(view, "cluster[.]local") +
			" shop.svc.cluster.local:53 api.svc.cluster.local:53 { errors forward . RESOLVER_IP { max_concurrent 1000 } } Or,",
	} {
		notes := resolverRelease("vclusterdns").Must(t, "install", []string{resolverValues, values}, "--dry-run=server")
		if !strings.Contains(strings.Join(strings.Fields(notes), " "), want) {
			t.Errorf("%s: want %q in:\n%s", values, want, notes)
		}
	}
}
