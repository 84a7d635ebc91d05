package faults

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The drop-in and endpoint-sync both read a store that goes back to a snapshot, with each kind of list.
func TestAStoreThatGoesBackIsFollowed(t *testing.T) {
	for list, recent := range map[string]bool{"streamed": true, "paged": false} {
		t.Run(list, func(t *testing.T) {
			l, err := lab.Start(t.Context(), lab.Options{VClusters: []string{"team/dev"}, NoControllers: true, NoSyncer: true, RecentEtcd: recent})
			lab.Check(t, err)
			t.Cleanup(l.Close)
			v := l.VClusters[0]
			const service = "{apiVersion: v1, kind: Service, metadata: {namespace: default, name: %s}, spec: {clusterIP: %s, ports: [{port: 80}]}}"
			replace := func(c *lab.Cluster, name, ip string) {
				_ = c.Client.CoreV1().Services("default").Delete(t.Context(), name, metav1.DeleteOptions{}) // It may be new.
				lab.Check(t, c.Apply(t.Context(), fmt.Sprintf(service, name, ip)))
			}
			replace(l.Host, "source", "10.96.5.1")
			replace(v.Cluster, "own", "10.96.5.2")
			restore, err := l.Snapshot(t.Context())
			lab.Check(t, err)

			s := lab.CoreDNS(t, lab.CoreDNSOptions{
				Corefile: ".:53 {\nready\nprometheus\nkubernetes cluster.local\n}", Args: []string{"-drop-in"}, Kubeconfig: v.Kubeconfig,
			})
			lab.Run(t, lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{
				"--vcluster", "team/dev", "--host-kubeconfig", l.Host.Kubeconfig, "--virtual-kubeconfig", v.Kubeconfig, "--listen", fmt.Sprint("127.0.0.1:", lab.Port(t)),
				"--config", lab.TempFile(t, "networking: {replicateServices: {fromHost: [{from: default/source, to: default/replica}]}}"),
			}})
			want := func(answers map[string]string) {
				t.Helper()
				for name, answer := range answers {
					lab.Eventually(t, func() error {
						if got := summary(t.Context(), s.Addr, a(name+".default.svc.cluster.local.")); got != answer {
							return fmt.Errorf("%s: got %q, want %q", name, got, answer)
						}
						return nil
					})
				}
			}
			// The revision has to move on by more than the API servers add to it as they start.
			for i := range 50 {
				replace(v.Cluster, "later", fmt.Sprint("10.96.6.", i+1))
			}
			replace(l.Host, "source", "10.96.5.3")
			replace(v.Cluster, "own", "10.96.5.4")
			want(map[string]string{"replica": "NOERROR 10.96.5.3", "own": "NOERROR 10.96.5.4", "later": "NOERROR 10.96.6.50"})

			lab.Check(t, restore())
			want(map[string]string{"replica": "NOERROR 10.96.5.1", "own": "NOERROR 10.96.5.2", "later": noName})
		})
	}
}
