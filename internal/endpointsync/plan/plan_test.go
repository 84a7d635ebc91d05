package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const between = "ExternalName " + betweenAddresses

func TestTheStepsOfAReplica(t *testing.T) {
	moved := source(strings.ReplaceAll(clusterIP, "10.96.0.1", "10.96.0.2"))
	theirs := Objects{Service: decode[corev1.Service]("{metadata: {name: r}, spec: {" + noAddress + "}}")}
	claimed := settled(config.Headless, source(clusterIP))
	claimed.Service.Labels[vcluster.LabelControlledBy] = "someone"
	selecting := vClustersReplica()
	selecting.Service.Spec.Selector = map[string]string{"app": "x"}
	selecting.Slices = []*discoveryv1.EndpointSlice{managed(sliceController, backends("r-selected", "10.244.0.9")),
		backends("r-by-hand", "10.244.0.8")}

	for _, test := range []struct {
		name         string
		kind         config.Type
		source, have Objects
		steps        string
		problem      Reason
	}{
		{"a LoadBalancer source gives no status", config.Headless, source(balanced), Objects{},
			"apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", ""},
		{"unless the mapping asks for it", config.LoadBalancer, source(balanced), Objects{},
			"apply LoadBalancer 10.96.0.1; apply status of LoadBalancer 10.96.0.1; apply slice 10.96.0.1; apply Endpoints", ""},
		{"a source that is no LoadBalancer", config.LoadBalancer, source(clusterIP), Objects{},
			"apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", TypeUnavailable},
		{"an empty slice is not copied", config.Headless, source(noAddress, backends("a"), backends("b", "10.244.0.1")), Objects{},
			"apply ClusterIP None; apply slice 10.244.0.1; apply Endpoints", ""},
		{"an alias has no endpoints", config.Headless, source("type: ExternalName, externalName: example.org"),
			settled(config.Headless, source(clusterIP)),
			"apply ExternalName example.org; delete slice 10.96.0.1; delete Endpoints", ""},
		{"a missing source makes nothing", config.Headless, Objects{}, Objects{}, "", SourceMissing},
		{"a deleted source gives up the address", config.ClusterIP, Objects{}, settled(config.ClusterIP, source(clusterIP)),
			"apply " + between + "; apply ClusterIP None; delete slice 10.96.0.1; apply Endpoints", SourceMissing},
		{"a new address goes by way of an alias", config.ClusterIP, moved, settled(config.ClusterIP, source(clusterIP)),
			"apply slice 10.96.0.2; apply " + between + "; apply ClusterIP 10.96.0.2; apply Endpoints", ""},
		{"but not for a headless replica", config.Headless, moved, settled(config.Headless, source(clusterIP)),
			"apply slice 10.96.0.2; apply Endpoints", ""},
		{"a takeover removes the mirror last", config.Headless, source(clusterIP), vClustersReplica(),
			"apply slice 10.96.0.1; apply ClusterIP None; apply Endpoints; delete slice 10.96.0.1", ""},
		{"another manager's selector is reset, and a slice made by hand stays", config.Headless, source(clusterIP), selecting,
			"apply slice 10.96.0.1; reset ClusterIP None; apply ClusterIP None; apply Endpoints; delete slice 10.244.0.9", ""},
		{"a Service in the way", config.Headless, source(clusterIP), theirs, "", NameTaken},
		{"a replica that someone has claimed loses only our endpoints", config.Headless, source(clusterIP), claimed,
			"delete slice 10.96.0.1; delete Endpoints", NameTaken},
	} {
		t.Run(test.name, func(t *testing.T) {
			expectPlan(t, Replica(input(test.kind, config.Service, test.source, test.have)), test.steps, test.problem)
		})
	}
}

// everyWish is each kind of source under each kind of mapping.
func everyWish() map[string]Input {
	pods := []*discoveryv1.EndpointSlice{backends("a", "10.244.0.1"), backends("b", "!10.244.0.2")}
	wishes := map[string]Input{}
	for name, source := range map[string]Objects{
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
				wishes[fmt.Sprint(name, "/", kind, "/", endpoints)] = input(kind, endpoints, source, Objects{})
			}
		}
	}
	return wishes
}

func TestEveryChangeMayBeBrokenOffAnywhere(t *testing.T) {
	wishes := everyWish()
	starts := map[string]Objects{"vCluster's": vClustersReplica()}
	for name, wish := range wishes {
		starts[name] = after(Objects{}, Replica(wish).Steps)
	}
	resolves := func(have Objects) bool { return slices.ContainsFunc(have.Slices, HasReady) }
	for startName, start := range starts {
		for wishName, wish := range wishes {
			plan := func(have Objects) Plan {
				wish.Have = have
				return Replica(wish)
			}
			steps := plan(start).Steps
			end := after(start, steps)
			for cut := range len(steps) + 1 {
				where := fmt.Sprintf("from %s to %s, after %q", startName, wishName, brief(steps[:cut]))
				halfway := after(start, steps[:cut])
				if resolves(start) && resolves(end) && !resolves(halfway) {
					t.Fatalf("%s: the name is empty", where)
				}
				resumed := after(halfway, plan(halfway).Steps)
				if again := plan(resumed); len(again.Steps)+len(again.Events) > 0 {
					t.Fatalf("%s: it does not settle: %q, %v", where, brief(again.Steps), again.Events)
				}
			}
		}
	}
}

func TestAPlanLeavesItsInputAlone(t *testing.T) {
	for name, wish := range everyWish() {
		wish.Have = vClustersReplica()
		Replica(wish)
		if diff := cmp.Diff([]Objects{everyWish()[name].Source, vClustersReplica()}, []Objects{wish.Source, wish.Have}); diff != "" {
			t.Fatalf("%s:\n%s", name, diff)
		}
	}
}

func TestARefusedAddressIsAskedForAgainOnlyWhenTheCauseChanges(t *testing.T) {
	in := input(config.ClusterIP, config.Service, source(clusterIP), Objects{})
	in.Refusal = "out of range"
	refused := Replica(in)
	expectPlan(t, refused, "apply ClusterIP None; apply slice 10.96.0.1; apply Endpoints", AddressRefused)

	in.Have, in.Refusal = after(Objects{}, refused.Steps), ""
	if again := Replica(in); len(again.Steps) > 0 || again.Problem != refused.Problem {
		t.Errorf("got %q, %q", brief(again.Steps), again.Problem)
	}

	moved := in
	moved.Source = source(strings.ReplaceAll(clusterIP, "10.96.0.1", "10.96.0.2"))
	expectPlan(t, Replica(moved), "apply slice 10.96.0.2; apply "+between+"; apply ClusterIP 10.96.0.2; apply Endpoints", "")

	in.Holder = decode[corev1.Service]("{metadata: {namespace: a, name: holder}}")
	in.Have, in.Holder = after(in.Have, Replica(in).Steps), nil
	expectPlan(t, Replica(in), "apply "+between+"; apply ClusterIP 10.96.0.1", "")
}

func TestAnUnreadableSourceChangesOnlyTheAnnotation(t *testing.T) {
	have := settled(config.LoadBalancer, source(balanced))
	held := Unreadable(have, "services", "")
	expectPlan(t, held, "apply LoadBalancer 10.96.0.1", SourceUnreadable)
	want := maps.Clone(have.Service.Annotations)
	want[config.AnnotationDegraded] = "SourceUnreadable: endpoint-sync needs permission to list and watch services, " +
		"or that namespace is missing"
	if diff := cmp.Diff(want, held.Steps[0].Object.GetAnnotations()); diff != "" {
		t.Error(diff)
	}
	for _, have := range []Objects{after(have, held.Steps), vClustersReplica(), {}} {
		expectPlan(t, Unreadable(have, "services", ""), "", SourceUnreadable)
	}
}

func TestPruneRemovesOnlyWhatWeMade(t *testing.T) {
	ours := settled(config.Headless, source(clusterIP))
	ours.Slices = append(ours.Slices, backends("r-by-hand", "10.244.0.8"))
	expectPlan(t, Prune(ours), "delete ClusterIP None; delete slice 10.96.0.1; delete Endpoints", "")
	expectPlan(t, Prune(vClustersReplica()), "", "")
	copied := Objects{Service: ours.Service.DeepCopy()}
	copied.Service.ManagedFields = vClustersReplica().Service.ManagedFields
	expectPlan(t, Prune(copied), "", "")
}

func TestReleaseWaitsForTheMirrorAndMayBeResumed(t *testing.T) {
	have := settled(config.ClusterIP, source(clusterIP))
	plan := Release(have)
	expectPlan(t, plan, "apply "+between+"; apply ClusterIP None; apply Endpoints; await the mirror of Endpoints; "+
		"delete slice 10.96.0.1", "")
	end := after(have, plan.Steps)
	for cut := range len(plan.Steps) {
		halfway := after(have, plan.Steps[:cut])
		if diff := cmp.Diff(end, after(halfway, Release(halfway).Steps)); diff != "" {
			t.Errorf("after %d steps:\n%s", cut, diff)
		}
	}
	expectPlan(t, Release(end), "", "")
	expectPlan(t, Release(vClustersReplica()), "", "")
	if Mirrored(end.Endpoints, have.Slices) || !Mirrored(end.Endpoints, vClustersReplica().Slices) {
		t.Error("only Kubernetes' own slice is the mirror")
	}
}

func TestRescue(t *testing.T) {
	virtual := func(spec string, own ...*discoveryv1.EndpointSlice) Objects {
		return Objects{Service: decode[corev1.Service]("{metadata: {namespace: a, name: s, uid: u}, spec: {" + spec + "}}"), Slices: own}
	}
	const selector = "selector: {app: s}"
	twin := []*discoveryv1.EndpointSlice{backends("t", "10.244.0.1")}
	rescued := after(virtual(selector), Rescue(virtual(selector), twin).Steps).Slices
	for _, test := range []struct {
		name  string
		have  Objects
		twin  []*discoveryv1.EndpointSlice
		steps string
		news  Reason
	}{
		{"its own are not ready", virtual(selector, backends("own", "!10.244.0.1")), twin, "apply slice 10.244.0.1", EndpointsRescued},
		{"its own are ready", virtual(selector, backends("own", "10.244.0.1")), twin, "", ""},
		{"no selector", virtual(""), twin, "", ""},
		{"the twin's are not ready", virtual(selector), []*discoveryv1.EndpointSlice{backends("t", "!10.244.0.1")}, "", ""},
		{"already rescued", virtual(selector, rescued...), twin, "", ""},
		{"the twin's change", virtual(selector, rescued...), []*discoveryv1.EndpointSlice{backends("t", "10.244.0.2")},
			"apply slice 10.244.0.2", ""},
		{"its own return", virtual(selector, rescued[0], backends("own", "10.244.0.1")), twin, "delete slice 10.244.0.1", RescueEnded},
		{"the twin is gone", virtual(selector, rescued...), nil, "delete slice 10.244.0.1", RescueEnded},
		{"the Service is gone", Objects{Slices: rescued}, twin, "delete slice 10.244.0.1", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			plan := Rescue(test.have, test.twin)
			expectPlan(t, plan, test.steps, "")
			if got := append(plan.Events, Event{})[0].Reason; got != test.news {
				t.Errorf("the news is %q, want %q", got, test.news)
			}
		})
	}
}

func TestAnAliasTargetInside(t *testing.T) {
	names := NewNames("cluster.local", []config.Mapping{
		{From: from, To: kubename.Ref{Namespace: "first", Name: "a"}}, {From: from, To: kubename.Ref{Namespace: "own", Name: "b"}},
	})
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
	var unready []string
	for i := range endpointsCapacity {
		unready = append(unready, fmt.Sprintf("!10.244.%d.%d", i/250, i%250+1))
	}
	got := newEndpoints(to, config.ControlledBy,
		[]*discoveryv1.EndpointSlice{backends("a", unready...), backends("b", "10.245.0.1"), backends("c", "10.245.0.1")})
	subset := got.Subsets[0]
	if len(subset.Addresses) != 1 || len(subset.NotReadyAddresses) != endpointsCapacity-1 ||
		got.Annotations[corev1.EndpointsOverCapacity] != "truncated" {
		t.Errorf("%d ready and %d other addresses, annotations %v", len(subset.Addresses), len(subset.NotReadyAddresses), got.Annotations)
	}
}
