package vcluster

import (
	"maps"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func TestHostService(t *testing.T) {
	vc := ID{Namespace: "tenants", Name: "vcluster"}
	for virtual, want := range map[kubename.Ref]string{
		{Namespace: "a", Name: "svc-a"}:            "svc-a-x-a-x-vcluster",
		{Namespace: "a", Name: "pay-x-b"}:          "pay-x-b-x-a-x-vcluster",
		{Namespace: "b-x-a", Name: "pay"}:          "pay-x-b-x-a-x-vcluster",
		{Namespace: "default", Name: "kubernetes"}: "vcluster",
		// The longest that is not hashed, and one recorded from a real vCluster that is.
		{Namespace: "a", Name: strings.Repeat("s", 48)}:                                    strings.Repeat("s", 48) + "-x-a-x-vcluster",
		{Namespace: "a", Name: "a-very-long-service-name-for-the-payments-team-reporting"}: "a-very-long-service-name-for-the-payments-team-repor-90149b2cbe",
	} {
		if got := vc.HostService(virtual); got != (kubename.Ref{Namespace: "tenants", Name: want}) {
			t.Errorf("%s becomes %s, want tenants/%s", virtual, got, want)
		}
	}
}

func TestParseIDWantsTwoLabels(t *testing.T) {
	if got, err := ParseID("team-1/dev"); err != nil || got != (ID{"team-1", "dev"}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "dev", "/dev", "team/", "a/b/c", "Team/dev", "team/-dev", "team/dev-", "a.b/dev", "team/" + strings.Repeat("d", 64)} {
		if _, err := ParseID(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestATwinsMarksMustTranslateToItsName(t *testing.T) {
	genuine := map[string]string{LabelManagedBy: "vc", LabelNamespace: "a", AnnotationNamespace: "a", AnnotationName: "web"}
	host := kubename.Ref{Namespace: "tenants", Name: "web-x-a-x-vc"}
	if got, ok := TwinOrigin(host, genuine, genuine); !ok || got != (Origin{ID{"tenants", "vc"}, kubename.Ref{Namespace: "a", Name: "web"}}) {
		t.Errorf("got %v, %v", got, ok)
	}
	for key := range genuine {
		for _, value := range []string{"", "other"} {
			forged := maps.Clone(genuine)
			forged[key] = value
			if got, ok := TwinOrigin(host, forged, forged); ok {
				t.Errorf("with %s=%q it is a twin of %v", key, value, got)
			}
		}
	}
	api := map[string]string{LabelManagedBy: "vc", LabelNamespace: "default", AnnotationNamespace: "default", AnnotationName: "kubernetes"}
	for _, name := range []string{"vc", "kubernetes-x-default-x-vc"} {
		if _, ok := TwinOrigin(kubename.Ref{Namespace: "tenants", Name: name}, api, api); ok {
			t.Errorf("%s is a twin of default/kubernetes, which has none", name)
		}
	}
}

func TestAMappedTwinKeepsItsNameAndBelongsToItsNamespacesOwner(t *testing.T) {
	genuine := map[string]string{LabelManagedBy: "vc", LabelNamespace: "a", AnnotationNamespace: "a", AnnotationName: "web"}
	host := kubename.Ref{Namespace: "vc-a", Name: "web"}
	for key := range genuine {
		partial := maps.Clone(genuine)
		delete(partial, key)
		if _, ok := AnyTwinOrigin(host, partial, partial); ok {
			t.Errorf("without %s it is a twin", key)
		}
	}
	if _, ok := AnyTwinOrigin(kubename.Ref{Namespace: "vc-a", Name: "other"}, genuine, genuine); ok {
		t.Error("a Service of another name is a twin")
	}
	origin, ok := AnyTwinOrigin(host, genuine, genuine)
	for labelled, want := range map[ID]ID{{"team", "vc"}: {"team", "vc"}, {"team", "other"}: {"vc-a", "vc"}, {"", "vc"}: {"vc-a", "vc"}, {}: {"vc-a", "vc"}} {
		owner := NamespaceOwner(map[string]string{"vcluster.loft.sh/vcluster-namespace": labelled.Namespace, "vcluster.loft.sh/vcluster-name": labelled.Name})
		if got := origin.InNamespace(host.Namespace, owner).VCluster; !ok || got != want {
			t.Errorf("in a namespace of %v it belongs to %v, want %v", labelled, got, want)
		}
	}
}

func TestAControlledServiceIsNotSynced(t *testing.T) {
	controlled := map[string]string{LabelControlledBy: "vclusterdns"}
	if !Synced(nil, nil) || Synced(controlled, nil) || Synced(nil, controlled) {
		t.Error("only a Service with no controlled-by mark is synced")
	}
}
