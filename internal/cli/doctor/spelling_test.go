package doctor_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

func TestAMisspeltTargetGetsTheNearestName(t *testing.T) {
	const full = "orders.shop.svc.cluster.local"
	for target, nearest := range map[string]string{
		"ordres.shop.svc.cluster.local":               full,
		"orders.shpo.svc.cluster.local":               full,
		"orders.shop.scv.cluster.local":               full,
		"orders.shop.svc.clustr.local":                full,
		"orders.shop.svc.cluster.locl":                full,
		"orders.shop.svc.cluster.local2.":             full,
		"orders.shop.cluster.local":                   full,
		"order.shp.svc.cluster.local":                 full,
		"orders.default.svc.cluster.local":            full,
		"order.shop.svc":                              "orders.shop.svc",
		"orders.shop.sv":                              "orders.shop.svc",
		"order.shop":                                  "orders.shop",
		"orders.shp":                                  "orders.shop",
		"oders":                                       "orders",
		"db-0.bd.shop.svc":                            "db-0.db.shop.svc",
		"orders-x-shop-x-dve.team.svc.cluster.local":  "orders-x-shop-x-dev.team.svc.cluster.local",
		"orders.shop.svc.clusterset.local":            "",
		"orders.shop.svc.eu-west.example.com":         "",
		"orders.example.com":                          "",
		"orders.show":                                 "",
		"shoes.shop":                                  "",
		"orders.corp.internal":                        "",
		"orders.c9akciq32.eu-west-1.rds.example.com.": "",
	} {
		t.Run(target, func(t *testing.T) {
			clusters := st.Clusters{Synced: specs{"shop/orders": web, "shop/db": "clusterIP: None", "shop/front": st.AliasTo(target)}}
			report := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{})
			if nearest == "" && len(report.Findings) == 0 {
				return
			}
			patch := "`kubectl --context inside -n shop patch service front -p '{\"spec\":{\"externalName\":\"" + nearest + "\"}}'`"
			if len(report.Findings) != 1 || !strings.Contains(report.Findings[0].Remedy, patch) {
				t.Errorf("want the nearest name %q, got:\n%s", nearest, report)
			}
		})
	}
}
