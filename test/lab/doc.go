// Package lab runs a host cluster and any number of vClusters on loopback: a real etcd, and for
// each cluster a real kube-apiserver with RBAC and a real kube-controller-manager. Stand-ins play
// vCluster's syncer and the kubelet. No container runs, so pod addresses are only data;
// package node runs real ones.
//
// Share one lab between the tests of a package, with [Shared] or like this:
//
//	var env *lab.Lab
//
//	func TestMain(m *testing.M) {
//		lab.Main(m, lab.Options{VClusters: []string{lab.ScenarioVCluster}}, func(ctx context.Context, l *lab.Lab) error {
//			env = l
//			return l.LoadScenario(ctx)
//		})
//	}
//
//	func TestAlias(t *testing.T) {
//		account, err := env.VClusters[0].CoreDNSAccount(t.Context())
//		lab.Check(t, err)
//		server := lab.CoreDNS(t, lab.CoreDNSOptions{
//			Kubeconfig: account.Kubeconfig,
//			Corefile:   ".:53 {\n vclusterdns cluster.local {\n inside vcluster/vcluster\n }\n}",
//		})
//		lab.Need(t, "dig")
//		lab.Eventually(t, func() error {
//			reply, err := lab.Dig(t.Context(), server.Addr, "svc-b.b.svc.cluster.local", "A", "+tcp")
//			if err != nil {
//				return err
//			}
//			return lab.Expect(reply.Msg, "NOERROR svc-a.a.svc.cluster.local. 10.96.235.165")
//		})
//	}
//
// Tests that share a lab may run in parallel, each in namespaces of its own. What stops an API
// server or the syncer stops it for all of them.
//
// Everything returns errors, so that plain programs can use it. The few functions that take a
// testing.TB ([New], [Run], [CoreDNS], [Upstream], [Built], [Need], [Port], [Eventually], [Check])
// fail the test instead and clean up after it. A context bounds the call it is passed to, not the
// life of what that call starts.
//
//   - Clusters: [Start], [Cluster.Apply], [Cluster.NewAccount], [Cluster.Writes], and the faults
//     [Cluster.Kill], [Cluster.Freeze], [Cluster.Restart], [Cluster.ExpireWatches].
//   - The syncer and the kubelet: [VCluster], [Lab.Settle], [NewPod], [Cluster.SetPodReady].
//   - Processes: [Binary], [Program], [StartProcess], [StartCoreDNS], [FreePort].
//   - Asking: [Dig], [Query], [Summary], [Scrape], [StartUpstream], [Wait].
//
// No process outlives the one that started it, even if that one is killed.
package lab
