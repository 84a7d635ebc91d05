package dns_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// writtenSlice is the slice NAME-1 that a user writes for the Service NS/NAME.
func writtenSlice(serviceRef, address string) string {
	ns, name, _ := strings.Cut(serviceRef, "/")
	return fmt.Sprintf(`kind: EndpointSlice
apiVersion: discovery.k8s.io/v1
metadata: {namespace: %s, name: %s-1, labels: {kubernetes.io/service-name: %[2]s}}
addressType: IPv4
ports: [{name: pg, port: 5432}]
endpoints: [{addresses: [%q]}]`, ns, name, address)
}

func TestATenantsSliceAnswersForItsTwinAndForNoOtherName(t *testing.T) {
	t.Parallel()
	const noSelector = "clusterIP: None, ports: [{name: pg, port: 5432}]"
	host.apply(t, service("team-b/admin", noSelector), writtenSlice("team-b/admin", "10.244.19.1"))
	two.apply(t, namespace("claims"), service("claims/admin", noSelector), writtenSlice("claims/admin", "10.244.19.2"))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		lab.Check(t, two.Client.DiscoveryV1().EndpointSlices("claims").Delete(ctx, "admin-1", metav1.DeleteOptions{}))
		lab.Check(t, host.Client.DiscoveryV1().EndpointSlices("team-b").Delete(ctx, "admin-1", metav1.DeleteOptions{}))
	})
	start := func(blocks ...string) *lab.DNSServer {
		return host.start(t, strings.Replace(serverWith(blocks...), "cache 30", "", 1))
	}
	servers := []*lab.DNSServer{start(ours("host")), start(ours("host"), stock)}
	for _, server := range servers {
		await(t, server, "admin-x-claims-x-two.team-b~ A => NOERROR 10.244.19.2")
	}

	// After a restart, the copy has the label that the tenant gave: admin. Stock shows what that does.
	two.apply(t, writtenSlice("claims/admin", "10.244.19.3"))
	lab.Check(t, env.VClusters[1].RestartSyncer(t.Context(), "claims"))
	await(t, start(stock), "admin.team-b~ A => NOERROR 10.244.19.1 10.244.19.3", "admin-x-claims-x-two.team-b~ A => NXDOMAIN -")
	servers = append(servers, start(ours("host")))
	for _, server := range servers {
		await(t, server, "admin-x-claims-x-two.team-b~ A => NOERROR 10.244.19.3", "admin.team-b~ A => NOERROR 10.244.19.1")
		check(t, server,
			"_pg._tcp.admin-x-claims-x-two.team-b~ SRV => NOERROR 5432:10-244-19-3.admin-x-claims-x-two.team-b~",
			"_pg._tcp.admin.team-b~ SRV => NOERROR 5432:10-244-19-1.admin.team-b~",
			"10-244-19-3.admin.team-b~ A => NXDOMAIN -",
			"3.19.244.10.in-addr.arpa. PTR => NOERROR 10-244-19-3.admin-x-claims-x-two.team-b~")
	}

	two.apply(t, headless("claims/admin"))
	for _, server := range servers {
		await(t, server, "admin-x-claims-x-two.team-b~ A => NXDOMAIN -", "3.19.244.10.in-addr.arpa. PTR => NXDOMAIN -")
		check(t, server, "admin.team-b~ A => NOERROR 10.244.19.1")
	}
}
