package dns_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// With an hour's TTL and cache, a change can show only if no answer was cached.
func TestChangesShowInTheNextAnswers(t *testing.T) {
	t.Parallel()
	longCache := func(mode string) string {
		return strings.Replace(serverWith(ours(mode, "ttl 3600")), "cache 30", "cache 3600", 1)
	}
	inside, onHost := one.start(t, longCache(insideOne)), host.start(t, longCache("host"))
	toHostNames := strings.NewReplacer(".live~", "-x-live-x-vcluster.vcluster~")
	expect := func(rows ...string) {
		t.Helper()
		for _, row := range rows {
			await(t, inside, row)
			await(t, onHost, toHostNames.Replace(row))
		}
	}

	expect("link.live~ A => NXDOMAIN -")
	one.apply(t, namespace("live"), alias("live/link", "web.live~"))
	expect("link.live~ A => NXDOMAIN web.live~")

	one.apply(t, addressed("live/web", "10.96.4.1"))
	expect("link.live~ A => NOERROR web.live~ 10.96.4.1")

	one.apply(t, headless("live/db"), alias("live/link", "db"),
		statefulPod("live/db", "db-0", "10.244.4.1"), statefulPod("live/db", "db-1", "10.244.4.2"))
	expect("link.live~ A => NOERROR db.live~ 10.244.4.1 10.244.4.2", "db-1.db.live~ A => NOERROR 10.244.4.2")

	lab.Check(t, one.SetPodReady(t.Context(), "live", "db-1", false))
	expect("link.live~ A => NOERROR db.live~ 10.244.4.1", "db-1.db.live~ A => NXDOMAIN -")

	one.apply(t, alias("live/web", "db-0.db"), service("live/link", "type: ClusterIP, clusterIP: 10.96.4.2, ports: [{port: 80}]"))
	expect("web.live~ A => NOERROR db-0.db.live~ 10.244.4.1", "link.live~ A => NOERROR 10.96.4.2")

	lab.Check(t, one.Client.CoreV1().Services("live").Delete(t.Context(), "link", metav1.DeleteOptions{}))
	expect("link.live~ A => NXDOMAIN -")
}

func TestALargeAnswerIsTruncatedOverUDPAndWholeOverTCP(t *testing.T) {
	t.Parallel()
	const backends = 1000
	var endpoints []string
	for i := range backends {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [10.250.%d.%d]}", i/250, 1+i%250))
	}
	two.apply(t, namespace("large"), service("large/many", "clusterIP: None, ports: [{port: 80}]"), alias("large/link", "many"), `
kind: EndpointSlice
apiVersion: discovery.k8s.io/v1
metadata: {namespace: large, name: many-1, labels: {kubernetes.io/service-name: many}}
addressType: IPv4
ports: [{port: 80}]
endpoints: [`+strings.Join(endpoints, ", ")+"]")
	withAndWithoutUDPBatch(t, func(t *testing.T, batch bool) {
		server := two.startWith(t, lab.CoreDNSOptions{Corefile: serverWith(ours(insideTwo), "loadbalance"), NoUDPBatch: !batch})
		const name = "link.large.svc.cluster.local."
		short, err := lab.Query(t.Context(), "udp", server.Addr, name, dns.TypeA)
		lab.Check(t, err)
		if !short.Truncated {
			t.Errorf("over UDP there are %d records and no TC", len(short.Answer))
		}
		if whole := query(t, server, name, dns.TypeA); whole.Truncated || len(whole.Answer) != 1+backends {
			t.Errorf("over TCP there are %d records and TC is %v, want a CNAME and %d addresses",
				len(whole.Answer), whole.Truncated, backends)
		}
	})
}
