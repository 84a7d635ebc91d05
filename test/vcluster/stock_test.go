package vcluster

import (
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

func TestStockFollowsAFullTarget(t *testing.T) {
	v := shared(t)
	apply(t, v.Cluster, node.WebServer("stock", "web", "stock")+
		"{apiVersion: v1, kind: Service, metadata: {namespace: stock, name: full}, spec: {type: ExternalName, externalName: web.stock.svc.cluster.local}}")
	v.wantPage(t, "http://full.stock", "stock")
}
