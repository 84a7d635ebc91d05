package routes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

func TestAChainStaysInItsVCluster(t *testing.T) {
	share(t)
	a, b := tenantIn(t, dev, "same", routelab.Ingresses), tenantIn(t, prod, "same", routelab.Ingresses)
	hostService(t, "team-a", "billing")
	for _, n := range []*tenant{a, b} {
		n.services("web")
		n.alias("alias", "web.same")
		n.ingress("shop", "alias:80")
	}
	a.want("shop", "web:80")
	b.want("shop", "web:80")

	b.services("only-prod")
	for _, target := range []string{
		"web-x-same-x-prod.team-a.svc.cluster.local", "alias-x-same-x-prod.team-a.svc", "web-x-same-x-prod",
		"only-prod.same.svc.cluster.local", "billing.team-a.svc.cluster.local", "billing.team-a", "billing", "prod.team-a.svc.cluster.local",
	} {
		a.alias("alias", target)
		a.want("shop", "alias:80")
		a.alias("alias", "web-x-same-x-dev.team-a.svc.cluster.local")
		a.want("shop", "web:80")
	}
}

// forge writes a record that fits a route with only a default backend.
func forge(backend, alias string) string {
	digest := sha256.Sum256([]byte("/spec/defaultBackend/service " + backend + "\n"))
	return fmt.Sprintf(`{"aliases":[{"name":%q,"backends":[0]}],"digest":"%x"}`, alias, digest[:8])
}

func TestATenantsRecordLeadsNowhereElse(t *testing.T) {
	w := start(t)
	n := newTenant(t)
	n.services("web", "other")
	n.alias("alias", "web")
	n.alias("elsewhere", "other")
	n.ingress("shop", "alias:80")
	web := n.hostName("web") + ":80"
	genuine := n.wantRecord("shop", true)
	if forged := forge(web, n.namespace+"/alias"); forged != genuine {
		t.Fatalf("the test forges %s, but a real record is %s", forged, genuine)
	}

	t.Run("it is replaced at admission", func(t *testing.T) {
		for i, record := range []string{forge(web, n.namespace+"/elsewhere"), "{", ""} {
			n.annotate("shop", annotation, record)
			n.annotate("shop", "edit", fmt.Sprint(i))
			route := n.wait("shop", func(route *unstructured.Unstructured) error {
				if route.GetAnnotations()["edit"] != fmt.Sprint(i) {
					n.annotate("shop", "edit", fmt.Sprint(i))
					return fmt.Errorf("edit %d has not synced", i)
				}
				return nil
			})
			if got := route.GetAnnotations()[annotation]; got != genuine || routelab.Backends(route) != web {
				t.Errorf("after %q, the host has %s and the record %s", record, routelab.Backends(route), got)
			}
		}
	})

	t.Run("one that was stored while the webhook was down names no one else's Service", func(t *testing.T) {
		// The name that the tenant's "taken" would have is a host Service's.
		hostService(t, "team-a", n.hostName("taken"))
		w.Kill()
		aliases := []string{n.namespace + "/taken", "team-a/billing", "default/kubernetes", "web-x-same-x-prod", "same/web"}
		for i, alias := range aliases {
			name := fmt.Sprint("forged", i)
			n.ingress(name, "web:80")
			n.want(name, "web:80")
			n.annotate(name, annotation, forge(web, alias))
			n.wantRecord(name, true)
		}
		n.stopSyncer()
		start(t)
		for i := range aliases {
			name := fmt.Sprint("forged", i)
			n.wantRecord(name, false)
			if route := n.want(name, "web:80"); route.GetGeneration() != 1 {
				t.Errorf("a record of %s changed the spec", aliases[i])
			}
		}
	})
}

func TestTheHostsOwnRoutesAreLeftAlone(t *testing.T) {
	w := start(t)
	n := newTenant(t)
	n.services("web")
	n.alias("alias", "web")
	n.ingress("shop", "alias:80")
	n.want("shop", "web:80")
	n.stopSyncer()
	t.Cleanup(func() {
		lab.Check(t, n.host().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})

	for name, labels := range map[string]string{"plain": "{}", "labelled": "{vcluster.loft.sh/managed-by: dev}"} {
		lab.Check(t, env.Host.Apply(t.Context(), fmt.Sprintf(
			"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: team-a, name: %s, labels: %s}, spec: {defaultBackend: %s}}",
			name, labels, ingressBackend(n.hostName("alias")+":80"))))
		route, err := n.host().Get(t.Context(), name, metav1.GetOptions{})
		lab.Check(t, err)
		if got := routelab.Backends(route); !strings.HasPrefix(got, "alias-") {
			t.Errorf("the host's %s Ingress has the backend %s", name, got)
		}
	}
	wantMetric(t, w, 1, "route_webhook_routes")
}
