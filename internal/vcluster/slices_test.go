package vcluster

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func TestWhoseSliceItIs(t *testing.T) {
	dev := ID{Namespace: "team-a", Name: "dev"}
	long := strings.Repeat("d", 60)
	longTwin := dev.ObjectName(kubename.Ref{Namespace: "shop", Name: long})
	// Every other Service, such as admin, dev and web-x-shop-x-dev, is the host's or has a selector.
	selectorless := map[string]*Origin{
		"db-x-shop-x-dev":  {dev, kubename.Ref{Namespace: "shop", Name: "db"}},
		"db-x-bank-x-dev":  {dev, kubename.Ref{Namespace: "bank", Name: "db"}},
		"db-x-shop-x-prod": {ID{Namespace: "team-a", Name: "prod"}, kubename.Ref{Namespace: "shop", Name: "db"}},
		longTwin:           {dev, kubename.Ref{Namespace: "shop", Name: long}},
	}
	const nobody = ""
	for _, row := range []struct {
		name, label, managedBy string
		twinLabels, annotated  bool
		want                   string
	}{
		{"a host's own slice", "admin", "", false, false, "admin"},
		{"the controller's slice of a twin", "web-x-shop-x-dev", SliceController, true, false, "web-x-shop-x-dev"},
		{"a translated label", "db-x-shop-x-dev", "", true, true, "db-x-shop-x-dev"},
		{"an untranslated label", "db", "", true, true, "db-x-shop-x-dev"},
		{"an untranslated label and no annotation", "db", "", true, false, "db-x-shop-x-dev"},
		{"an untranslated label whose twin's name is hashed", long, "", true, true, longTwin},
		{"a host Service's name", "admin", "", true, true, nobody},
		{"a host Service's name and the controller's label", "admin", SliceController, true, true, nobody},
		{"the vCluster's API", "dev", "", true, true, nobody},
		{"a twin with a selector", "web-x-shop-x-dev", SliceController, true, true, nobody},
		{"a twin of another namespace", "db-x-bank-x-dev", "", true, true, nobody},
		{"a twin of another vCluster", "db-x-shop-x-prod", "", true, true, nobody},
	} {
		t.Run(row.name, func(t *testing.T) {
			labels := map[string]string{labelServiceName: row.label, labelSliceManagedBy: row.managedBy}
			annotations := map[string]string{}
			if row.twinLabels {
				labels[LabelManagedBy], labels[LabelNamespace] = "dev", "shop"
			}
			if row.annotated {
				annotations[AnnotationName] = "hand-made"
			}
			claim := ReadSliceClaim("team-a", labels, annotations)
			owner, ok := claim.Owner(func(host kubename.Ref) *Origin { return selectorless[host.Name] })
			if owner.Name != row.want || ok != (row.want != nobody) {
				t.Errorf("it belongs to %q (%v), want %q", owner.Name, ok, row.want)
			}
		})
	}
}
