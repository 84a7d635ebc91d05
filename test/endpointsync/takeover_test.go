package endpointsync_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// builtIn is the recorded replica of vCluster's.
var builtIn = shape{service: "ClusterIP None http:80", endpoints: "10.96.2.1:80", theirs: true}

// plantBuiltIn creates the recorded Service and Endpoints as vCluster does, under the given name.
func (f *fixture) plantBuiltIn(t *testing.T, name string) {
	t.Helper()
	data, err := lab.ScenarioFile("recorded/builtin-replica.json")
	lab.Check(t, err)
	var recorded struct{ Items []json.RawMessage }
	var service corev1.Service
	var endpoints corev1.Endpoints
	lab.Check(t, json.Unmarshal(data, &recorded))
	lab.Check(t, json.Unmarshal(recorded.Items[0], &service))
	lab.Check(t, json.Unmarshal(recorded.Items[1], &endpoints))
	for _, meta := range []*metav1.ObjectMeta{&service.ObjectMeta, &endpoints.ObjectMeta} {
		meta.Namespace, meta.Name, meta.UID = f.namespace, name, ""
	}
	lab.Check(t, f.inside.EnsureNamespace(t.Context(), f.namespace))
	asVCluster := metav1.CreateOptions{FieldManager: "vcluster-syncer"}
	_, err = f.inside.Client.CoreV1().Services(f.namespace).Create(t.Context(), &service, asVCluster)
	lab.Check(t, err)
	_, err = f.inside.Client.CoreV1().Endpoints(f.namespace).Create(t.Context(), &endpoints, asVCluster)
	lab.Check(t, err)
	f.expect(t, name, builtIn)
}

func (f *fixture) release(t *testing.T, flags ...string) {
	t.Helper()
	p := lab.Run(t, lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: append([]string{"release"}, f.flags(flags...)...)})
	lab.Check(t, p.Wait(t.Context()))
}

// keepsResolving asks for a name all through a change, and fails on a reply without an address.
func (f *fixture) keepsResolving(t *testing.T, server *lab.DNSServer, name string, change func()) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), lab.Patience)
	asked := make(chan int)
	go func() {
		replies := 0
		for ticks := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-ticks {
			reply, err := lab.Query(ctx, "udp", server.Addr, f.expand(name+".$NS.svc.cluster.local."), dns.TypeA)
			if err != nil {
				continue
			}
			if replies++; len(reply.Answer) == 0 {
				t.Errorf("%s did not resolve: %s", name, lab.Summary(reply))
				break
			}
		}
		asked <- replies
	}()
	defer func() {
		stop()
		if <-asked == 0 {
			t.Error("no question was answered")
		}
	}()
	f.neverEmpty(t, name, change)
}

func TestTakingOverAndHandingBack(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host,
		service("billing", "clusterIP: 10.96.2.1, "+http80),
		service("moved", "type: LoadBalancer, clusterIP: 10.96.0.60, ports: [{name: https, port: 443}]"),
		service("outside", "type: ExternalName, externalName: www.example.org"))
	lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, "moved", "192.0.2.60"))
	for _, name := range []string{"billing", "moved", "unmapped"} {
		f.plantBuiltIn(t, name)
	}
	original := f.replica(t, "billing")
	server := f.dns(t)
	f.dig(t, server, "billing", "A", "NOERROR 10.96.2.1")
	f.dig(t, server, "moved", "A", "NOERROR 10.96.2.1")

	f.configure(t, same("billing"), same("moved"), same("outside"), "from: $NS/moved, to: $NS/lb, type: LoadBalancer")
	var p process
	f.keepsResolving(t, server, "billing", func() {
		f.keepsResolving(t, server, "moved", func() {
			p = f.start(t)
			f.expect(t, "billing", headlessAt("10.96.2.1"))
			f.expect(t, "moved", shape{service: "ClusterIP None https:443", endpoints: "10.96.0.60:443"})
		})
	})
	f.expectEvent(t, "billing", "TakenOver", "$NS/billing")
	p.awaitMetric(t, 4, "mappings", "state=ready")
	lab.Check(t, p.Stop())

	f.keepsResolving(t, server, "billing", func() { f.release(t) })
	f.expect(t, "billing", builtIn)
	f.expect(t, "moved", shape{service: "ClusterIP None https:443", endpoints: "10.96.0.60:443", theirs: true})
	f.expect(t, "lb", shape{service: "ClusterIP None https:443", endpoints: "10.96.0.60:443", theirs: true})
	f.expect(t, "outside", shape{service: "ExternalName www.example.org", theirs: true})
	for _, name := range []string{"billing", "lb"} {
		released := f.replica(t, name)
		if name == "lb" {
			released.Spec.Ports, released.UID = original.Spec.Ports, original.UID
		}
		released.Name, released.ResourceVersion, released.ManagedFields = original.Name, original.ResourceVersion, original.ManagedFields
		released.CreationTimestamp, released.Generation = original.CreationTimestamp, original.Generation
		if diff := cmp.Diff(original, released); diff != "" {
			t.Errorf("%s is not in vCluster's shape:\n%s", name, diff)
		}
	}
	if writes := f.writesTo(t, "unmapped"); len(writes) > 0 {
		t.Errorf("a replica of vCluster's without a mapping was written: %v", writes)
	}

	t.Log("a second release writes nothing")
	before := len(f.writesInside(t.Context(), t))
	f.release(t)
	if writes := f.writesInside(t.Context(), t)[before:]; len(writes) > 0 {
		t.Errorf("%+v", writes)
	}

	t.Log("what vCluster also owned is removed with the source")
	f.start(t)
	f.expect(t, "billing", headlessAt("10.96.2.1"))
	f.deleteService(t, f.host, "billing")
	f.expect(t, "billing", shape{service: "ClusterIP None http:80", degraded: "SourceMissing"})
}

func TestAServiceThatIsNotOursIsLeftAlone(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("s", "clusterIP: 10.96.0.65, "+http80))
	// The second is a user's copy of a replica's manifest.
	f.apply(t, f.inside.Cluster, service("taken", "clusterIP: None, ports: [{name: theirs, port: 1}]"),
		slice("taken", "taken", "10.244.4.1"),
		`{apiVersion: v1, kind: Service, spec: {clusterIP: None}, metadata: {namespace: $NS, name: copy,
  labels: {vcluster.loft.sh/controlled-by: vclusterdns}, annotations: {vclusterdns/source: $NS/s}}}`)
	f.configure(t, "from: $NS/s, to: $NS/taken", same("s"))
	for range 2 {
		p := f.start(t)
		p.awaitMetric(t, 1, "mappings", "state=blocked")
		p.awaitMetric(t, 1, "mappings", "state=ready")
		lab.Check(t, p.Stop())
	}
	f.release(t)
	f.expectEvent(t, "taken", "NameTaken", "is left alone")
	if writes := fmt.Sprint(f.writesTo(t, "taken"), f.writesTo(t, "copy")); writes != "[create events] []" {
		t.Errorf("want one Event and nothing else, got %s", writes)
	}

	t.Log("once it is out of the way the replica is made, but not before its owner has had 3 s to create it again")
	f.start(t).awaitMetric(t, 1, "mappings", "state=blocked")
	f.kubectl(t, f.inside.Cluster, "delete", "endpointslice/taken")
	deletedAt := time.Now()
	f.deleteService(t, f.inside.Cluster, "taken")
	f.expect(t, "taken", headlessAt("10.96.0.65"))
	if waited := time.Since(deletedAt); waited < 3*time.Second {
		t.Errorf("the name was taken after only %s", waited)
	}
}

func TestASliceIsNotOursForItsNameAlone(t *testing.T) {
	f := newParallelFixture(t)
	f.apply(t, f.host, service("web", "clusterIP: 10.96.0.66, "+http80), service("db", "clusterIP: 10.96.0.67, "+http80))
	users := func(name, service string) string {
		return strings.Replace(slice(name, service, "10.244.4.2"), "labels: {", "labels: {endpointslice.kubernetes.io/managed-by: me, ", 1)
	}
	theirs := []string{"web.vclusterdns-backup", "web.vclusterdns-rescue-ipv4", "db.vclusterdns-ipv4", "unmapped.vclusterdns-ipv4"}
	f.apply(t, f.inside.Cluster, users(theirs[0], "web"), users(theirs[1], "web"), users(theirs[2], "db"),
		slice(theirs[3], "unmapped", "10.244.4.2"))
	f.configure(t, same("web"), same("db"))
	p := f.start(t)
	p.awaitMetric(t, 1, "mappings", "state=ready")
	f.expectEvent(t, "db", "NameTaken", "the EndpointSlice db.vclusterdns-ipv4")
	f.configure(t)
	p.awaitLog(t, "delete EndpointSlice web.vclusterdns-ipv4")
	p.awaitLog(t, "delete Service db")
	lab.Check(t, p.Stop())
	f.release(t)
	for _, write := range f.writesInside(t.Context(), t) {
		if write.Namespace == f.namespace && slices.Contains(theirs, write.Name) {
			t.Errorf("this is not ours: %+v", write)
		}
	}
}
