package cli_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// syncedIngress is the host's copy of b/shop, as vCluster writes it.
func syncedIngress(twin string) string {
	return object("networking.k8s.io/v1", "Ingress", "vcluster/shop-x-b-x-vcluster",
		`labels: {vcluster.loft.sh/managed-by: vcluster, vcluster.loft.sh/namespace: b}, annotations: {vcluster.loft.sh/object-name: shop, vcluster.loft.sh/object-namespace: b}`,
		"spec: {defaultBackend: {service: {name: "+twin+", port: {number: 80}}}}")
}

func TestExplainTakesARouteByAnyOfItsNames(t *testing.T) {
	plant(t, env.Host, syncedIngress("svc-b-x-b-x-vcluster"))
	inLab(t, "explain", "ingress", "b/shop").expect(t, 1, "-n a annotate --overwrite service svc-a vclusterdns/allow-aliases-from=b\n")
	grant := func(annotation string) {
		_, err := virtual.Kubectl(t.Context(), "-n", "a", "annotate", "service", "svc-a", annotation)
		lab.Check(t, err)
		lab.Check(t, env.Settle(t.Context()))
	}
	grant("vclusterdns/allow-aliases-from=b")
	defer grant("vclusterdns/allow-aliases-from-")
	want := shownOutput(t, "vclusterdns explain ingress b/shop")
	for _, args := range [][]string{
		{"ingress", "b/shop"}, {"ing", "shop", "-n", "b"}, {"ingress/shop", "-n", "b"}, {"Ingress/b/shop"}, {"ingresses",
			"vcluster/shop-x-b-x-vcluster"},
	} {
		if diff := cmp.Diff(want, inLab(t, append([]string{"explain"}, args...)...).expect(t, 1).stdout); diff != "" {
			t.Errorf("%s: %s", args, diff)
		}
	}
	inLab(t, "explain", "ingress/controller").expect(t, 1, "controller.ingress.svc.cluster.local does not exist")
	expectFindings(t, remedies{"ingress-to-alias host vcluster/shop-x-b-x-vcluster": "Install route-webhook"})

	change(t, env.Host, syncedIngress("svc-a-x-a-x-vcluster"))
	inLab(t, "explain", "ingress", "b/shop", "-o", "json").expect(t, 0, `"served": true`, `"leadsTo": "vcluster/svc-a-x-a-x-vcluster:80"`)
}
