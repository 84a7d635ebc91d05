package plan

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

var dev = vcluster.ID{Namespace: "team", Name: "dev"}

// hostService is a Service that someone applied as "vclusterdns", whatever its labels.
func hostService(labels, spec string) Objects {
	return Objects{VCluster: dev.Name, Service: decode[corev1.Service](
		"{metadata: {name: r, uid: u, labels: {" + labels + "}, managedFields: [{manager: vclusterdns, operation: Apply}]}, " +
			"spec: {" + spec + "}}")}
}

const (
	ours      = "vcluster.loft.sh/controlled-by: vclusterdns, vclusterdns/vcluster: dev"
	vClusters = "vcluster.loft.sh/controlled-by: vcluster"
	twin      = "vcluster.loft.sh/managed-by: dev"
)

func TestWhichHostServiceAMappingMayWriteOrPrune(t *testing.T) {
	for _, test := range []struct {
		name, labels, spec string
		write, prune       bool
	}{
		{"ours", ours, "", true, true},
		{"a user's", "", "", false, false},
		{"a twin with the labels that a tenant can give it", twin + ", vclusterdns/vcluster: dev", "", false, false},
		{"a twin that someone labelled as vCluster's", twin + ", " + vClusters, "", false, false},
		{"that of another vCluster's endpoint-sync", strings.Replace(ours, "dev", "other", 1), "", false, false},
		{"a replica, where the host is itself a vCluster", "vcluster.loft.sh/controlled-by: vclusterdns", "", false, false},
		{"vCluster's", vClusters, ", selector: {" + twin + "}", true, false},
		{"another vCluster's", vClusters, ", selector: {vcluster.loft.sh/managed-by: other}", false, false},
	} {
		have := hostService(test.labels, clusterIP+test.spec)
		p := Published(config.HostMapping{From: from, To: to}, HostInput{VCluster: dev, Source: source(clusterIP), Have: have}, "")
		if writes, prunes := len(p.Steps) > 0, len(Prune(have).Steps) > 0; writes != test.write || prunes != test.prune ||
			(p.Problem.Reason == NameTaken) == writes {
			t.Errorf("%s: writes %t, prunes %t, %v", test.name, writes, prunes, p.Problem)
		}
	}
}

func TestATwinExistsOnlyBesideOurReplica(t *testing.T) {
	m := config.Mapping{From: from, To: to, Routable: true}
	present, none, existing := source(clusterIP, backends("a", "10.244.0.1")), Objects{VCluster: dev.Name},
		hostService(ours+", "+twin, clusterIP)
	replica, tenants := settled(config.Headless, present), Objects{Service: decode[corev1.Service]("{metadata: {name: r}}")}
	const update, remove = "apply slice 10.244.0.1; apply ClusterIP", "delete ClusterIP 10.96.0.1"
	for _, test := range []struct {
		name         string
		source, have Objects
		inside       *Objects
		steps        string
		problem      Reason
	}{
		{"it is made after the replica", present, none, &replica, "apply ClusterIP; apply slice 10.244.0.1", ""},
		{"not before", present, none, &Objects{}, "", ""},
		{"nor before a takeover", present, none, new(vClustersReplica()), "", ""},
		{"nor while the vCluster is unknown", present, none, nil, "", ""},
		{"but it is kept up then", present, existing, nil, update, ""},
		{"and while the replica is made again", present, existing, &Objects{}, update, ""},
		{"it outlasts its source", Objects{}, existing, &replica, "apply ClusterIP", SourceMissing},
		{"but not its source and its replica", Objects{}, existing, &Objects{}, remove, ""},
		{"it gives way to the tenant's Service", present, existing, &tenants, remove, ""},
		{"whose twin is left alone", present, hostService(twin, clusterIP), &tenants, "", ""},
		{"as is one that vCluster left behind", present, hostService(twin, clusterIP), &replica, "", NameTaken},
	} {
		t.Run(test.name, func(t *testing.T) {
			expectPlan(t, Twin(m, HostInput{VCluster: dev, Source: test.source, Have: test.have}, Names{}, test.inside), test.steps,
				test.problem)
		})
	}
}

func TestACacheKeepsNoAnnotationThatItDoesNotNeed(t *testing.T) {
	const annotations = "annotations: {large: x, mine: z, vclusterdns/annotations: mine}"
	for labels, want := range map[string]int{twin: 1, ours: 2} {
		service := decode[corev1.Service]("{metadata: {labels: {" + labels + "}, " + annotations + "}}")
		if TransformHostService(service); len(service.Annotations) != want {
			t.Errorf("%s: kept %v", labels, service.Annotations)
		}
	}
	slice := decode[discoveryv1.EndpointSlice]("{metadata: {" + annotations + "}}")
	if TransformHostSlice(slice); slice.Annotations != nil {
		t.Errorf("a slice kept %v", slice.Annotations)
	}
}
