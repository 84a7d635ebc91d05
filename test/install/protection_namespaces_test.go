package install

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Namespace syncing is closed source. These objects are written as vCluster's open code labels them.
func TestLongDeleteProtectionWithNamespaceSyncing(t *testing.T) {
	useLab(t, &theProtection)
	const (
		namespaces = `
apiVersion: v1
kind: Namespace
metadata: {name: synced-shop, labels: {vcluster.loft.sh/vcluster-name: synced, vcluster.loft.sh/vcluster-namespace: synced-home}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: not-synced}}`
		service = `
apiVersion: v1
kind: Service
metadata:
  namespace: %s
  name: %s
  labels: {vcluster.loft.sh/namespace: shop, %s}
  annotations: {vcluster.loft.sh/object-name: web, vcluster.loft.sh/object-namespace: shop}
spec: {clusterIP: None}`
		synced = "vcluster.loft.sh/managed-by: synced"
	)
	ctx := t.Context()
	protectionRelease.install(t, protectionValues)
	lab.Check(t, env.Host.Apply(ctx, namespaces))
	account := func(namespace string) kubernetes.Interface {
		a, err := env.Host.NewAccount(ctx, namespace, "vc-synced",
			lab.Grant{Namespace: "synced-shop", Rules: []rbacv1.PolicyRule{lab.Rule("", "services", "delete")}})
		lab.Check(t, err)
		return a.Client
	}
	admin := env.Host.Client
	for _, test := range []struct {
		name                       string
		client                     kubernetes.Interface
		namespace, service, labels string
		refusedAs                  string
	}{
		{"an admin", admin, "synced-shop", "web", synced, "twin of shop/web in the vCluster synced-home/synced"},
		{"an account beside the twin", account("synced-shop"), "synced-shop", "web", synced, "twin of shop/web"},
		{"the syncer", account("synced-home"), "synced-shop", "web", synced, ""},
		{"a copy under another name", admin, "synced-shop", "copy", synced, ""},
		{"a copy in another namespace", admin, "not-synced", "web", synced, ""},
		{"a copy from another vCluster", admin, "synced-shop", "web", "vcluster.loft.sh/managed-by: other", ""},
		{"the twin of a vCluster that runs there", admin, "synced-shop", "web-x-shop-x-other",
			"vcluster.loft.sh/managed-by: other", "in the vCluster synced-shop/other"},
		{"a twin that the syncer ignores", admin, "not-synced", "web-x-shop-x-synced",
			synced + ", vcluster.loft.sh/controlled-by: vclusterdns", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			lab.Check(t, env.Host.Apply(ctx, fmt.Sprintf(service, test.namespace, test.service, test.labels)))
			// The first row also waits for the policy to be in force.
			lab.Eventually(t, func() error {
				err := test.client.CoreV1().Services(test.namespace).Delete(ctx, test.service,
					metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
				if test.refusedAs == "" {
					return err
				}
				if !strings.Contains(fmt.Sprint(err), test.refusedAs) {
					return fmt.Errorf("got %q, want a refusal with %q", fmt.Sprint(err), test.refusedAs)
				}
				return nil
			})
		})
	}
}
