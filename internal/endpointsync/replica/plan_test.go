package replica

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/plan"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const between = "ExternalName " + betweenAddresses

func TestTheStepsOfAReplica(t *testing.T) {
	moved := source(strings.ReplaceAll(clusterIP, "10.96.0.1", "10.96.0.2"))
	theirs := plan.Objects{Service: decode[corev1.Service]("{metadata: {name: r}, spec: {" + noAddress + "}}")}
	claimed := settled(config.Headless, source(clusterIP))
	claimed.Service.Labels[vcluster.LabelControlledBy] = "someone"
	selecting := vClustersReplica()
	selecting.Service.Spec.Selector = map[string]string{"app": "x"}
	selecting.Slices = []*discoveryv1.EndpointSlice{managed(vcluster.SliceController, backends("r-selected", "10.244.0.9")),
		backends("r-by-hand", "10.244.0.8")}

	for _, test := range []struct {
		name         string
		kind         config.Type
		source, have plan.Objects
		steps        string
		problem      plan.Reason
	}{
		{"a LoadBalancer source gives no status", config.Headless, source(balanced), plan.Objects{},
			"apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", ""},
		{"unless the mapping asks for it", config.LoadBalancer, source(balanced), plan.Objects{},
			"apply LoadBalancer 10.96.0.1; patch status of LoadBalancer 10.96.0.1; apply slice 10.96.0.1; apply Endpoints", ""},
		{"a source that is no LoadBalancer", config.LoadBalancer, source(clusterIP), plan.Objects{},
			"apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", plan.TypeUnavailable},
		{"an empty slice is not copied", config.Headless, source(noAddress, backends("a"), backends("b", "10.244.0.1")), plan.Objects{},
			"apply ClusterIP None; apply slice 10.244.0.1; apply Endpoints", ""},
		{"an alias has no endpoints", config.Headless, source("type: ExternalName, externalName: example.org"),
			settled(config.Headless, source(clusterIP)),
			"patch ExternalName example.org; delete slice 10.96.0.1; delete Endpoints", ""},
		{"a missing source makes nothing", config.Headless, plan.Objects{}, plan.Objects{}, "", plan.SourceMissing},
		{"a deleted source gives up the address", config.ClusterIP, plan.Objects{}, settled(config.ClusterIP, source(clusterIP)),
			"patch " + between + "; patch ClusterIP None; delete slice 10.96.0.1; apply Endpoints", plan.SourceMissing},
		{"a new address goes by way of an alias", config.ClusterIP, moved, settled(config.ClusterIP, source(clusterIP)),
			"apply slice 10.96.0.2; patch " + between + "; patch ClusterIP 10.96.0.2; apply Endpoints", ""},
		{"but not for a headless replica", config.Headless, moved, settled(config.Headless, source(clusterIP)),
			"apply slice 10.96.0.2; apply Endpoints", ""},
		{"a takeover removes the mirror last", config.Headless, source(clusterIP), vClustersReplica(),
			"apply slice 10.96.0.1; patch ClusterIP None; apply Endpoints; delete slice 10.96.0.1", ""},
		{"another manager's selector is removed, and a slice made by hand stays", config.Headless, source(clusterIP), selecting,
			"apply slice 10.96.0.1; patch ClusterIP None; apply Endpoints; delete slice 10.244.0.9", ""},
		{"a Service in the way", config.Headless, source(clusterIP), theirs, "", plan.NameTaken},
		{"a replica that someone has claimed loses only our endpoints", config.Headless, source(clusterIP), claimed,
			"delete slice 10.96.0.1; delete Endpoints", plan.NameTaken},
	} {
		t.Run(test.name, func(t *testing.T) {
			expectPlan(t, newInput(test.kind, config.Service, test.source, test.have).plan(), test.steps, test.problem)
		})
	}
}

// everyWish is each kind of source under each kind of mapping.
func everyWish() map[string]input {
	pods := []*discoveryv1.EndpointSlice{backends("a", "10.244.0.1"), backends("b", "!10.244.0.2")}
	wishes := map[string]input{}
	for name, source := range map[string]plan.Objects{
		"ClusterIP":    source(clusterIP, pods...),
		"moved":        source(strings.NewReplacer("10.96.0.1", "10.96.0.2", "80", "81").Replace(clusterIP), backends("c", "10.244.0.3")),
		"dual-stack":   source(strings.Replace(clusterIP, "[10.96.0.1]", `[10.96.0.1, "fd00::1"]`, 1), pods...),
		"LoadBalancer": source(balanced, pods...),
		"headless":     source(noAddress, backends("a", "!10.244.0.1"), backends("b", "10.244.0.2")),
		"alias":        source("type: ExternalName, externalName: example.org"),
		"missing":      {},
	} {
		for _, kind := range []config.Type{config.Headless, config.ClusterIP, config.LoadBalancer} {
			for _, endpoints := range []config.Endpoints{config.Service, config.Backends} {
				wishes[fmt.Sprint(name, "/", kind, "/", endpoints)] = newInput(kind, endpoints, source, plan.Objects{})
			}
		}
	}
	return wishes
}

func TestEveryChangeMayBeBrokenOffAnywhere(t *testing.T) {
	wishes := everyWish()
	starts := map[string]plan.Objects{"vCluster's": vClustersReplica()}
	for name, wish := range wishes {
		starts[name] = after(plan.Objects{Name: to}, wish.plan().Steps)
	}
	resolves := func(have plan.Objects) bool { return slices.ContainsFunc(have.Slices, plan.HasReady) }
	for startName, start := range starts {
		for wishName, wish := range wishes {
			planFrom := func(have plan.Objects) plan.Plan {
				wish.have, wish.before = have, have.Service
				return wish.plan()
			}
			steps := planFrom(start).Steps
			end := after(start, steps)
			for cut := range len(steps) + 1 {
				where := fmt.Sprintf("from %s to %s, after %q", startName, wishName, brief(steps[:cut]))
				halfway := after(start, steps[:cut])
				if resolves(start) && resolves(end) && !resolves(halfway) {
					t.Fatalf("%s: the name is empty", where)
				}
				resumed := after(halfway, planFrom(halfway).Steps)
				if again := planFrom(resumed); len(again.Steps)+len(again.Events) > 0 {
					t.Fatalf("%s: it does not settle: %q, %v", where, brief(again.Steps), again.Events)
				}
			}
		}
	}
}

func TestAPlanLeavesItsInputAlone(t *testing.T) {
	for name, wish := range everyWish() {
		wish.have = vClustersReplica()
		wish.plan()
		if diff := cmp.Diff([]plan.Objects{everyWish()[name].source, vClustersReplica()}, []plan.Objects{wish.source, wish.have}); diff != "" {
			t.Fatalf("%s:\n%s", name, diff)
		}
	}
}

func TestARefusedAddressIsAskedForAgainOnlyWhenTheCauseChanges(t *testing.T) {
	in := newInput(config.ClusterIP, config.Service, source(clusterIP), plan.Objects{})
	in.refusal = errors.New("out of range")
	refused := in.plan()
	expectPlan(t, refused, "apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", plan.AddressRefused)

	in.have, in.refusal = after(plan.Objects{Name: to}, refused.Steps), nil
	if again := in.plan(); len(again.Steps) > 0 || again.Problem != refused.Problem {
		t.Errorf("got %q, %q", brief(again.Steps), again.Problem)
	}

	moved := in
	moved.source = source(strings.ReplaceAll(clusterIP, "10.96.0.1", "10.96.0.2"))
	expectPlan(t, moved.plan(), "apply slice 10.96.0.2; patch "+between+"; patch ClusterIP 10.96.0.2; apply Endpoints", "")

	in.holder = decode[corev1.Service]("{metadata: {namespace: a, name: holder}}")
	in.have, in.holder = after(in.have, in.plan().Steps), nil
	expectPlan(t, in.plan(), "patch "+between+"; patch ClusterIP 10.96.0.1", "")
}

func TestAnUnreadableSourceChangesOnlyTheAnnotation(t *testing.T) {
	have := settled(config.LoadBalancer, source(balanced))
	held := unread(have, plan.Unread("services", ""))
	expectPlan(t, held, "patch LoadBalancer 10.96.0.1", plan.SourceUnreadable)
	want := maps.Clone(have.Service.Annotations)
	want[config.AnnotationDegraded] = "SourceUnreadable: endpoint-sync needs permission to list and watch services, " +
		"or that namespace is missing"
	if diff := cmp.Diff(want, held.Steps[0].Object.GetAnnotations()); diff != "" {
		t.Error(diff)
	}
	for _, have := range []plan.Objects{after(have, held.Steps), vClustersReplica(), {}} {
		expectPlan(t, unread(have, plan.Unread("services", "")), "", plan.SourceUnreadable)
	}
}

func TestPruneRemovesOnlyWhatWeMade(t *testing.T) {
	ours := settled(config.Headless, source(clusterIP))
	ours.Slices = append(ours.Slices, backends("r-by-hand", "10.244.0.8"))
	expectPlan(t, ours.Prune(), "delete ClusterIP None; delete slice 10.96.0.1; delete Endpoints", "")
	expectPlan(t, vClustersReplica().Prune(), "", "")
	copied := plan.Objects{Service: ours.Service.DeepCopy()}
	copied.Service.ManagedFields = vClustersReplica().Service.ManagedFields
	expectPlan(t, copied.Prune(), "", "")
}

func TestReleaseWaitsForTheMirrorAndMayBeResumed(t *testing.T) {
	have := settled(config.ClusterIP, source(clusterIP))
	first := release(have)
	expectPlan(t, first, "patch "+between+"; patch ClusterIP None; apply Endpoints", "")
	waiting := after(have, first.Steps)
	for cut := range len(first.Steps) + 1 {
		halfway := after(have, first.Steps[:cut])
		resumed := release(halfway)
		if diff := cmp.Diff(waiting, after(halfway, resumed.Steps)); diff != "" || !resumed.Waiting {
			t.Errorf("after %d steps, waiting is %t:\n%s", cut, resumed.Waiting, diff)
		}
	}
	waiting.Slices = append(waiting.Slices, vClustersReplica().Slices...)
	last := release(waiting)
	expectPlan(t, last, "delete slice 10.96.0.1", "")
	expectPlan(t, release(after(waiting, last.Steps)), "", "")
}

func TestATwinExistsOnlyBesideOurReplica(t *testing.T) {
	m := config.Mapping{From: from, To: to, Routable: true}
	present, none := source(clusterIP), plan.Objects{Name: dev.HostService(to), VCluster: dev.Name}
	owner := decode[corev1.Service]("{metadata: {name: dev, uid: o}}")
	replica, tenants := settled(config.Headless, present), plan.Objects{Service: decode[corev1.Service]("{metadata: {name: r}}")}
	existing := after(none, twinInput{vc: dev, mapping: m, source: present, have: none, inside: &replica, owner: owner}.plan().Steps)
	moved, addressed, theirs := source(strings.ReplaceAll(clusterIP, "10.96.0.1", "10.96.0.2")), existing, none
	addressed.Service = existing.Service.DeepCopy()
	addressed.Service.Spec.ClusterIP, addressed.Service.Spec.ClusterIPs = "10.96.9.9", []string{"10.96.9.9"}
	theirs.Service = decode[corev1.Service]("{metadata: {labels: {vcluster.loft.sh/managed-by: dev}}}")
	const create, remove = "apply ClusterIP None; apply slice 10.96.0.1", "delete ClusterIP None; delete slice 10.96.0.1"
	for _, test := range []struct {
		name         string
		source, have plan.Objects
		inside       *plan.Objects
		owner        *corev1.Service
		steps        string
		problem      plan.Reason
	}{
		{"it is made after the replica", present, none, &replica, owner, create, ""},
		{"not before", present, none, &plan.Objects{}, owner, "", ""},
		{"nor before a takeover", present, none, new(vClustersReplica()), owner, "", ""},
		{"nor while the vCluster is unknown", present, none, nil, owner, "", ""},
		{"nor without its owner", present, none, &replica, nil, "", plan.OwnerMissing},
		{"but it is kept up then", moved, existing, nil, nil, "apply slice 10.96.0.2", ""},
		{"and while the replica is made again", moved, existing, &plan.Objects{}, owner, "apply slice 10.96.0.2", ""},
		{"it is made again to change its address", present, addressed, &replica, owner, "delete ClusterIP 10.96.9.9; " + create, ""},
		{"it outlasts its source", plan.Objects{}, existing, &replica, owner, "delete slice 10.96.0.1; patch ClusterIP None", plan.SourceMissing},
		{"but not its source and its replica", plan.Objects{}, existing, &plan.Objects{}, owner, remove, ""},
		{"it gives way to the tenant's Service", present, existing, &tenants, owner, remove, ""},
		{"whose twin is left alone", present, theirs, &tenants, owner, "", ""},
		{"as is one that vCluster left behind", present, theirs, &replica, owner, "", plan.NameTaken},
	} {
		t.Run(test.name, func(t *testing.T) {
			in := twinInput{vc: dev, mapping: m, source: test.source, have: test.have, inside: test.inside, owner: test.owner}
			expectPlan(t, in.plan(), test.steps, test.problem)
		})
	}
}

func TestAnAliasTargetInside(t *testing.T) {
	names := namesOf(config.Mapping{From: from, To: kubename.Ref{Namespace: "first", Name: "a"}},
		config.Mapping{From: from, To: kubename.Ref{Namespace: "own", Name: "b"}})
	for _, test := range []struct{ target, namespace, want string }{
		{"www.example.org", "own", "www.example.org"},
		{"www.svc.example.org.", "own", "www.svc.example.org."},
		{"source.prod.svc.cluster.local", "own", "b.own.svc.cluster.local"},
		{"source.prod.svc.cluster.local.", "other", "a.first.svc.cluster.local"},
		{"source.prod.svc", "own", "b.own.svc.cluster.local"},
		{"db-0.source.prod.svc.cluster.local", "own", "db-0.b.own.svc.cluster.local"},
		{"hidden.prod.svc.cluster.local", "own", ""},
		{"source.svc.cluster.local", "own", ""},
	} {
		if got, ok := names.inside(test.target, test.namespace); got != test.want || ok != (test.want != "") {
			t.Errorf("%s in %s: got %q, %t, want %q", test.target, test.namespace, got, ok, test.want)
		}
	}
}

func TestFullEndpointsKeepTheReadyAddresses(t *testing.T) {
	const endpointsCapacity = 1000
	var unready []string
	for i := range endpointsCapacity {
		unready = append(unready, fmt.Sprintf("!10.244.%d.%d", i/250, i%250+1))
	}
	got := plan.Objects{}.NewEndpoints(
		[]*discoveryv1.EndpointSlice{backends("a", unready...), backends("b", "10.245.0.1"), backends("c", "10.245.0.1")})
	subset := got.Subsets[0]
	if len(subset.Addresses) != 1 || len(subset.NotReadyAddresses) != endpointsCapacity-1 ||
		got.Annotations[corev1.EndpointsOverCapacity] != "truncated" {
		t.Errorf("%d ready and %d other addresses, annotations %v", len(subset.Addresses), len(subset.NotReadyAddresses), got.Annotations)
	}
}
