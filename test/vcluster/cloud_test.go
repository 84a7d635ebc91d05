package vcluster

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hostPathVolume lies in the node's own /var/lib.
const hostPathVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/volumes/%[1]s}
  claimRef: {namespace: %[2]s, name: %[3]s}
`

// provideVolumes does a storage provisioner's part, for the claim in which a vCluster keeps its SQLite file.
func provideVolumes(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		claims, err := env.Host.Client.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, claim := range claims.Items {
			if claim.Spec.VolumeName != "" {
				continue
			}
			name := "pvc-" + string(claim.UID)
			dir := "/var/lib/volumes/" + name
			// The kubelet applies no fsGroup to such a volume.
			err := errors.Join(os.MkdirAll(dir, 0o750), os.Chmod(dir, os.ModePerm))
			if err := errors.Join(err, env.Host.Apply(ctx, fmt.Sprintf(hostPathVolume, name, claim.Namespace, claim.Name))); err != nil {
				log.Print(err)
			}
		}
	}
}

// provideLoadBalancers does a cloud's part until the test ends. The addresses are not routed.
func provideLoadBalancers(t *testing.T) {
	t.Helper()
	var cloud sync.WaitGroup
	t.Cleanup(cloud.Wait)
	cloud.Go(func() {
		for ctx, given := t.Context(), 0; ctx.Err() == nil; time.Sleep(time.Second) {
			services, err := env.Host.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
			if err != nil {
				continue
			}
			for _, service := range services.Items {
				if len(service.Status.LoadBalancer.Ingress) > 0 {
					continue
				}
				// After an error, the next round tries again.
				if env.Host.SetLoadBalancerIP(ctx, service.Namespace, service.Name, fmt.Sprint("192.0.2.", 10+given)) == nil {
					given++
				}
			}
		}
	})
}
