package endpointsync_test

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func twinOf(name string) string { return name + "-x-$NS-x-vcluster" }

func TestARoutableReplicaHasATwin(t *testing.T) {
	f := newHostFixture(t, routableValues)
	f.apply(t, f.host, selecting("s", "web", "type: LoadBalancer", "clusterIP: 10.96.0.110"), selecting("web", "web", "clusterIP: None"),
		pod("web-0", "web", "10.244.13.1"), alias("named", "s.$NS.svc.cluster.local"))
	f.apply(t, f.inside.Cluster, alias("short", "s"))
	all := []string{same("s", "routable: true"), same("web", "routable: true"), same("named", "routable: true"),
		same("nothing", "routable: true"), "from: $NS/s, to: $NS/hidden"}
	f.configure(t, all...)
	p := f.start(t)
	f.expectOnHost(t, twinOf("s"), headlessAt("10.96.0.110"))
	f.expectOnHost(t, twinOf("web"), shape{service: "ClusterIP None http:80", endpoints: "web-0=10.244.13.1:8080"})
	f.expectOnHost(t, twinOf("named"), shape{service: "ExternalName s.$NS.svc.cluster.local"})
	p.awaitMetric(t, 4, "mappings", "state=ready")
	p.awaitMetric(t, 1, "mappings", "state=degraded")
	f.expectOnHost(t, twinOf("nothing"), absent)
	f.expectOnHost(t, twinOf("hidden"), absent)
	p = f.expectQuietRestart(t, p, 4)

	t.Log("an alias to it resolves on the host")
	account, err := f.host.CoreDNSAccount(t.Context())
	lab.Check(t, err)
	server := lab.CoreDNS(t, lab.CoreDNSOptions{Kubeconfig: account.Kubeconfig,
		Corefile: ".:53 {\n vclusterdns cluster.local {\n host\n }\n}"})
	original := f.hostService(t, twinOf("s"))
	lab.Eventually(t, func() error {
		reply, err := lab.Dig(t.Context(), server.Addr, f.inside.HostName(f.namespace, "short"), "A")
		if err != nil {
			return err
		}
		return lab.Expect(reply.Msg, f.expand("NOERROR "+twinOf("s")+".vcluster.svc.cluster.local. 10.96.0.110"))
	})

	t.Log("it follows the source, whatever the tenant does to the replica")
	f.editService(t, "s", `{"spec": {"type": "ExternalName", "externalName": "www.example.org"}}`)
	f.deleteService(t, f.inside.Cluster, "s")
	f.expect(t, "s", headlessAt("10.96.0.110"))
	f.deleteService(t, f.host, "s")
	f.expectOnHost(t, twinOf("s"), shape{service: "ClusterIP None http:80", degraded: "SourceMissing"})
	f.apply(t, f.host, selecting("s", "web", "clusterIP: 10.96.0.111", "sessionAffinity: ClientIP"))
	f.expectOnHost(t, twinOf("s"), headlessAt("10.96.0.111"))
	if now := f.expectSpec(t, twinOf("s"), `"sessionAffinity":"ClientIP"`); now.UID != original.UID {
		t.Errorf("the twin was made anew: %v", now)
	}

	t.Log("but for a grant, which is the tenant's to give")
	f.editService(t, "s", `{"metadata": {"annotations": {"vclusterdns/allow-aliases-from": "front"}}}`)
	f.onHost(t, "wait", "service", twinOf("s"), "--for", "jsonpath={.metadata.annotations.vclusterdns/allow-aliases-from}=front")

	t.Log("endpoints: backends gives it an address, and the source's pods")
	f.configure(t, append([]string{same("s", "routable: true", "endpoints: backends")}, all[1:]...)...)
	f.expectOnHost(t, twinOf("s"), shape{service: "ClusterIP v4 http:80", endpoints: "10.244.13.1:8080"})

	t.Log("turning routable off removes it")
	f.configure(t, append([]string{same("s")}, all[1:]...)...)
	f.expectOnHost(t, twinOf("s"), absent)

	t.Log("also the last, while nothing runs, and with no right but to delete")
	lab.Check(t, p.Stop())
	lab.Check(t, f.account.Grant(t.Context(), chartGrant(t, hostNamespace, "fromHost: [{from: a/b, to: a/b, routable: false}]")))
	f.configure(t, same("s"), same("web", "routable: false"))
	f.start(t)
	f.expectOnHost(t, twinOf("web"), absent)
	f.expectOnHost(t, twinOf("named"), absent)
}

func TestARoutableTwinGivesWayToTheTenantsOwnService(t *testing.T) {
	f := newHostFixture(t, routableValues)
	f.apply(t, f.host, selecting("s", "web"), pod("web-0", "web", "10.244.14.1"))
	f.apply(t, f.inside.Cluster, selecting("first", "own"), pod("own-0", "own", "10.244.14.2"))
	tenants := shape{service: "ClusterIP v4 http:80 selector", endpoints: "10.244.14.2:8080", theirs: true}
	f.expectOnHost(t, twinOf("first"), tenants)
	f.configure(t, "from: $NS/s, to: $NS/first, routable: true", "from: $NS/s, to: $NS/later, routable: true", same("s", "routable: true"))
	p := f.start(t)
	p.awaitMetric(t, 2, "mappings", "state=ready")
	p.awaitMetric(t, 1, "mappings", "state=blocked")

	t.Log("the tenant puts a Service of its own in a replica's place")
	lab.Check(t, p.Stop())
	f.deleteService(t, f.inside.Cluster, "later")
	f.apply(t, f.inside.Cluster, selecting("later", "own"))
	own := f.replica(t, "later").UID
	p = f.start(t)
	f.expectOnHost(t, twinOf("later"), tenants)
	if f.replica(t, "later").UID != own {
		t.Error("the tenant's Service was deleted")
	}

	t.Log("a release removes our twins alone")
	lab.Check(t, p.Stop())
	f.release(t)
	f.expectOnHost(t, twinOf("s"), absent)
	f.expectOnHost(t, twinOf("first"), tenants)
	f.expectOnHost(t, twinOf("later"), tenants)
}
