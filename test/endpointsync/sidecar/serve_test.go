package sidecar_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTwoVClustersAreServedFromOneFile(t *testing.T) {
	// It is not parallel, since it takes both vClusters.
	both := []*fixture{newFixture(t), newFixture(t)}
	both[1].namespace = both[0].namespace
	balancer := both[0].source(t, "balancer", "type: LoadBalancer")
	dualStack := both[0].source(t, "dual-stack", "ipFamilyPolicy: RequireDualStack")
	both[0].source(t, "alias", "type: ExternalName, externalName: www.example.org")
	list := []mapping{{"balancer", "billing"}, {"dual-stack", "dual-stack"}, {"alias", "alias"}}

	var sidecars []sidecar
	for _, f := range both {
		lab.Check(t, f.v.EnsureNamespace(t.Context(), f.namespace))
		f.startReplicator(t, list[:2]...)
		f.expect(t, "billing", "vcluster")
		s := f.start(t, f.pod(t, "0", "a"))
		lab.Check(t, s.WaitLog(t.Context(), "waiting for vCluster's config in the Secret vc-config-"+f.v.ID.Name))
		f.configure(t, vclusterYAML(list...))
		sidecars = append(sidecars, s)
	}
	for i, f := range both {
		f.expect(t, "billing", "vclusterdns "+balancer)
		f.expect(t, "dual-stack", "vclusterdns "+dualStack)
		f.expect(t, "alias", "vclusterdns www.example.org")
		sidecars[i].awaitState(t, "Serving")
		sidecars[i].awaitMetric(t, 3, "mappings", "state=ready")
		if log := sidecars[i].Log(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
			t.Errorf("nothing is wrong, but it says:\n%s", log)
		}
	}
}

func TestTheMappingsFlagAMistakeInItAndTheWayBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	billing := f.source(t, "billing", "selector: {app: billing}")
	added := f.source(t, "added", "type: ClusterIP")
	f.apply(t, f.host, backend("billing", "10.244.9.1"))
	f.apply(t, f.v.Cluster, service("web", "selector: {app: web}"), backend("web", "10.244.9.2"))
	f.configure(t, vclusterYAML(mapping{"billing", "billing"})+"    toHost: [{from: $NS/web, to: $NS-theirs}]")
	const mappings = `
fromHost:
- {from: $NS/billing, to: $NS/billing, routable: true}
- {from: $NS/added, to: $NS/added}
toHost:
- {from: $NS/web, to: $NS-web}
- {from: $NS/web, to: $NS-theirs}`
	twin := "billing-x-$NS-x-" + f.v.ID.Name
	pod := f.pod(t, "0", "a")
	expectServed := func() {
		t.Helper()
		f.expect(t, "billing", "vclusterdns "+billing)
		f.expect(t, "added", "vclusterdns "+added)
		f.expectOnHost(t, twin, "vclusterdns "+billing)
		f.expectOnHost(t, "$NS-web", "vclusterdns 10.244.9.2")
		f.expectOnHost(t, "$NS-theirs", "absent")
	}

	s := f.start(t, pod, "--mappings", mappings)
	expectServed()
	f.expectPodEvent(t, pod, "MappingLeftAlone", "$NS-theirs")
	s.awaitMetric(t, 1, "sidecar_problems", "reason=MappingLeftAlone")
	s.awaitMetric(t, 3, "mappings", "state=ready")
	lab.Check(t, s.Stop())

	t.Log("a bad entry, in either list, costs that entry alone, and nothing is removed")
	late := f.source(t, "late", "type: LoadBalancer")
	f.configure(t, vclusterYAML(mapping{"billing", "billing"}, mapping{"Billing", "upper"},
		mapping{"late", "late"}, mapping{"late", "late"}, mapping{"added", "late"}))
	s = f.start(t, pod, "--mappings", "fromHost:\n- {from: $NS/billing, to: $NS/billing, routeable: true}\n- {from: $NS/late, to: $NS/good}")
	f.expectPodEvent(t, pod, "Misconfigured", `--mappings: line 2: unknown key "routeable"`)
	f.expectPodEvent(t, pod, "Misconfigured", `got "$NS/Billing"`)
	f.expectPodEvent(t, pod, "Misconfigured", "$NS/late is already the target")
	s.awaitMetric(t, 1, "sidecar_problems", "reason=Misconfigured")
	s.awaitMetric(t, 3, "mappings", "state=ready")
	f.expect(t, "late", "vclusterdns "+late)
	f.expect(t, "good", "vclusterdns "+late)
	lab.Check(t, s.Stop())
	expectServed()

	t.Log("--release hands everything back, and idles")
	s = f.start(t, pod, "--release")
	s.awaitState(t, "Released")
	f.expectPodEvent(t, pod, "Released", "the container can be removed")
	f.expect(t, "billing", "vcluster "+billing)
	f.expectOnHost(t, twin, "absent")
	f.expectOnHost(t, "$NS-web", "vcluster 10.244.9.2")
	s.awaitState(t, "Released")
}

// vCluster's chart gives the syncer no rule for slices if sync.toHost.endpointSlices is off.
func TestLongItServesAndReleasesWithNoPermissionForSlices(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	home := f.v.ID.Namespace
	lab.Check(t, f.account.Revoke(t.Context(), lab.Grant{Namespace: home, Rules: syncersRole[1:2]}))
	lab.Check(t, f.account.Grant(t.Context(), lab.Grant{Namespace: home, Rules: slices.Delete(slices.Clone(syncersRole), 1, 2)}))
	billing := f.source(t, "billing", "type: LoadBalancer")
	f.apply(t, f.v.Cluster, service("web", "selector: {app: web}"), backend("web", "10.244.9.6"))
	f.configure(t, vclusterYAML(mapping{"billing", "billing"}))
	pod := f.pod(t, "0", "a")
	s := f.start(t, pod, "--mappings", "toHost: [{from: $NS/web, to: $NS-web}]")
	f.expect(t, "billing", "vclusterdns "+billing)
	f.expectOnHost(t, "$NS-web", "vclusterdns 10.244.9.6")
	lab.Check(t, s.Stop())

	f.start(t, pod, "--release").awaitState(t, "Released")
	f.expect(t, "billing", "vcluster "+billing)
	f.expectOnHost(t, "$NS-web", "vcluster 10.244.9.6")
}

func TestItStandsDownWhileTheChartIsInstalled(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	address := f.source(t, "billing", "type: LoadBalancer")
	f.configure(t, vclusterYAML(mapping{"billing", "billing"}))
	chart := lab.Release{Cluster: f.host, Namespace: "default", Name: f.namespace}
	values := fmt.Sprintf("{images: {repository: r.example}, endpointSync: {enabled: true, replicas: 0, vcluster: %s, fromHost: []}}", f.v.ID)
	t.Cleanup(func() { chart.Uninstall(t) })
	chart.Must(t, "install", []string{values})
	pod := f.pod(t, "0", "a")

	var s sidecar
	f.expectOnlyEvents(t, func() {
		s = f.start(t, pod)
		f.expectPodEvent(t, pod, "StandingDown", f.v.ID.Name+"-endpoint-sync")
		s.awaitMetric(t, 0, "leader")
	})
	f.expect(t, "billing", "absent")

	chart.Uninstall(t)
	f.expect(t, "billing", "vclusterdns "+address)
	f.expectPodEvent(t, pod, "Serving", "1 fromHost")

	chart.Must(t, "install", []string{values})
	s.awaitState(t, "StandingDown")
	s.awaitMetric(t, 0, "leader")
}

func TestItNeverExitsByItself(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	lab.Check(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	for _, tc := range []struct{ args, state, log string }{
		{"sidecar", "Waiting", "waiting for a service account"},
		{"sidecar --pod a/b --host-kubeconfig absent", "Waiting", "no such file"},
		{"sidecar --prune", "Misconfigured", "not defined: -prune"},
		{"sidecar --help", "Misconfigured", "--mappings TEXT"},
		{"sidecar --version", "Misconfigured", "not defined: -version"},
		{"--release sidecar", "Misconfigured", "sidecar must be the first argument"},
		{"in a pod: sidcar", "Misconfigured", `got \"sidcar\"`},
		{"in a pod: --rescue-endpoints", "Waiting", "waiting for a service account"},
		{"sidecar --listen " + taken.Addr().String(), "", "CannotListen"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			addr, err := lab.FreeAddr()
			lab.Check(t, err)
			line, inPod := strings.CutPrefix(tc.args, "in a pod: ")
			// With no port it finds no cluster, even if the tests run in a pod.
			args, env := strings.Fields(line), []string{"KUBERNETES_SERVICE_PORT=", "KUBERNETES_SERVICE_HOST="}
			if inPod {
				env[1] += "127.0.0.1"
			}
			if tc.state != "" {
				args = append(args, "--listen", addr)
			}
			s := sidecar{lab.Run(t, lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: args, Env: env}), addr}
			lab.Check(t, s.WaitLog(t.Context(), tc.log))
			if tc.state != "" {
				s.awaitState(t, tc.state)
				_, err = lab.Get(t.Context(), "http://"+addr+"/readyz")
				lab.Check(t, err)
			}
			if s.Exited() {
				t.Fatal("it has exited")
			}
			lab.Check(t, s.Stop())
		})
	}
}

func TestLongASourceThatNeedsSlicesIsVClustersUntilTheRuleIsPasted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	balancer := f.source(t, "balancer", "type: LoadBalancer")
	f.apply(t, f.host, service("db", "clusterIP: None, selector: {app: db}"), backend("db", "10.244.9.3"))
	list := []mapping{{"balancer", "balancer"}, {"db", "db"}}
	f.configure(t, vclusterYAML(list...))
	f.startReplicator(t, list...)
	pod := f.pod(t, "0", "a")
	s := f.start(t, pod)

	f.expect(t, "balancer", "vclusterdns "+balancer)
	const key = "rbac.clusterRole.extraRules: "
	_, pasted, _ := strings.Cut(expectEvent(t, f.v.Cluster, f.namespace, "db", "SourceUnreadable", key), key)
	f.expect(t, "db", "vcluster 10.244.9.3")
	var rules []rbacv1.PolicyRule
	lab.Check(t, yaml.UnmarshalStrict([]byte(pasted), &rules))
	lab.Check(t, f.account.Grant(t.Context(), lab.Grant{Rules: append(rules, withFromHost)}))
	f.expect(t, "db", "vclusterdns 10.244.9.3")
	lab.Check(t, s.Stop())

	t.Log("without the rule again, the replica goes back to vCluster rather than go stale")
	lab.Check(t, f.account.Revoke(t.Context(), lab.Grant{Rules: rules}))
	lab.Check(t, f.account.Grant(t.Context(), lab.Grant{Rules: []rbacv1.PolicyRule{withFromHost}}))
	f.start(t, pod)
	f.expect(t, "db", "vcluster 10.244.9.3")
	f.expectQuiet(t)
}

func TestLongAPublishedServiceThatMovesToVClustersListIsHandedBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.apply(t, f.v.Cluster, service("web", "selector: {app: web}"), backend("web", "10.244.9.5"))
	const entry = "[{from: $NS/web, to: $NS-web}]"
	f.configure(t, vclusterYAML())
	pod := f.pod(t, "0", "a")
	s := f.start(t, pod, "--mappings", "toHost: "+entry)
	f.expectOnHost(t, "$NS-web", "vclusterdns 10.244.9.5")
	lab.Check(t, s.Stop())

	t.Log("while it is in both lists, it is left alone")
	f.configure(t, vclusterYAML()+"    toHost: "+entry)
	s = f.start(t, pod, "--mappings", "toHost: "+entry)
	f.expectPodEvent(t, pod, "MappingLeftAlone", "$NS-web")
	lab.Check(t, s.WaitLog(t.Context(), "both clusters are listed"))
	f.expectQuiet(t)
	f.expectOnHost(t, "$NS-web", "vclusterdns 10.244.9.5")
	lab.Check(t, s.Stop())

	f.start(t, pod)
	f.expectOnHost(t, "$NS-web", "vcluster 10.244.9.5")
}

func TestLongASecretThatCannotBeReadChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	secrets := f.host.Client.CoreV1().Secrets(f.v.ID.Namespace)
	kubeconfig, err := secrets.Get(t.Context(), "vc-"+f.v.ID.Name, metav1.GetOptions{})
	lab.Check(t, err)
	lab.Check(t, secrets.Delete(t.Context(), kubeconfig.Name, metav1.DeleteOptions{}))
	first := f.source(t, "first", "type: ClusterIP")
	f.configure(t, vclusterYAML(mapping{"first", "first"}, mapping{"second", "second"}))
	pod := f.pod(t, "0", "")
	s := f.start(t, pod)
	lab.Check(t, s.WaitLog(t.Context(), "waiting for the kubeconfig in the Secret "+kubeconfig.Name))
	kubeconfig.ResourceVersion = ""
	_, err = secrets.Create(t.Context(), kubeconfig, metav1.CreateOptions{})
	lab.Check(t, err)
	f.expect(t, "first", "vclusterdns "+first)

	t.Log("the last good config stays in use")
	f.configure(t, "networking: [")
	f.expectPodEvent(t, pod, "ConfigUnreadable", "not valid YAML")
	s.awaitMetric(t, 1, "sidecar_problems", "reason=ConfigUnreadable")
	second := f.source(t, "second", "type: ClusterIP")
	f.expect(t, "second", "vclusterdns "+second)
	lab.Check(t, s.Stop())

	t.Log("after a restart there is none, which is not an empty list")
	f.expectOnlyEvents(t, func() {
		s = f.start(t, pod)
		lab.Check(t, s.WaitLog(t.Context(), "not valid YAML"))
		s.awaitState(t, "Waiting")
	})
	f.expect(t, "first", "vclusterdns "+first)

	t.Log("a pod that the chart will not replace follows the Secret, and no list is an empty list")
	f.configure(t, vclusterYAML(mapping{"first", "first"}))
	f.expect(t, "second", "absent")
	f.configure(t, "sync: {}")
	f.expect(t, "first", "absent")
}
