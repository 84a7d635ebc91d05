package sidecar

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fakecore "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

var (
	dev  = vcluster.ID{Namespace: "team-a", Name: "dev"}
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func controlPlanePod(name string, age time.Duration, configHash string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: dev.Namespace, Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-age)),
		Labels:      map[string]string{"app": "vcluster", "release": "dev"},
		Annotations: map[string]string{"vClusterConfigHash": configHash},
	}}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

func TestWhatASidecarDoes(t *testing.T) {
	beside := func(replicas int, pod *corev1.Pod) func(*facts) {
		return func(f *facts) {
			f.config.Replicas = replicas
			f.pods = append(f.pods, pod)
		}
	}
	goneIn := func(d time.Duration) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(noon.Add(d))) }
	}
	evicted := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }
	neighbours := func(pod *corev1.Pod) { pod.Labels["release"] = "staging" }
	charts := func(pod *corev1.Pod) { pod.Labels, pod.Spec.ServiceAccountName = nil, "dev-endpoint-sync" }

	for _, tc := range []struct {
		name, args string
		change     func(*facts)
		// want is the state, then "job" if there is one, with what is special about it.
		want string
	}{
		{"alone", "", nil, "Serving job"},
		{"its pod is not known", "", func(f *facts) { *f = facts{missing: "its pod"} }, "Waiting"},
		{"a wrong flag, before its pod is known", "--wrong", func(f *facts) { *f = facts{missing: "its pod"} }, "Misconfigured"},
		{"a Secret is missing", "", func(f *facts) { f.missing = "a Secret" }, "Waiting"},
		{"mappings that are no YAML", "--mappings=[", nil, "Misconfigured"},
		{"one wrong mapping", "--mappings={\"fromHost\":[1]}", nil, "Serving job"},
		{"an address for outside clients", "", func(f *facts) { f.config.ExportsServer = true }, "Serving job https://localhost:8443"},

		{"the chart", "", func(f *facts) { f.chart = true }, "StandingDown"},
		{"the chart, and --release", "--release", func(f *facts) { f.chart = true }, "StandingDown"},
		{"the chart's last pod", "", beside(1, controlPlanePod("chart", 0, "", charts, goneIn(time.Second))), "StandingDown"},

		{"--release", "--release", nil, "Releasing job"},
		{"--release with wrong mappings", "--release --mappings=[]", nil, "Releasing job"},
		{"--release with a wrong flag", "--release --wrong", nil, "Misconfigured"},
		{"--release while an older pod serves", "--release", beside(1, controlPlanePod("a", time.Hour, "old")), "Waiting"},

		{"an older pod", "", beside(1, controlPlanePod("z", time.Hour, "same")), "Waiting"},
		{"a newer pod", "", beside(1, controlPlanePod("a", 0, "new")), "Serving job"},
		{"a pod of the same second, with an earlier name", "", beside(1, controlPlanePod("a", time.Minute, "same")), "Waiting"},
		{"a pod of the same second, with a later name", "", beside(1, controlPlanePod("z", time.Minute, "same")), "Serving job"},
		{"an older pod that is stopping", "", beside(1, controlPlanePod("a", time.Hour, "old", goneIn(time.Second))), "Waiting"},
		{"an older pod on a lost node", "", beside(1, controlPlanePod("a", time.Hour, "old", goneIn(-time.Second))), "Serving job"},
		{"an older pod that was evicted", "", beside(1, controlPlanePod("a", time.Hour, "old", evicted)), "Serving job"},
		{"an older pod of another vCluster", "", beside(1, controlPlanePod("a", time.Hour, "old", neighbours)), "Serving job"},
		{"replicas with one config", "", beside(3, controlPlanePod("a", time.Hour, "same")), "Serving job lease"},
		{"replicas in a rollout", "", beside(3, controlPlanePod("a", time.Hour, "old")), "Waiting"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			self := controlPlanePod("m", time.Minute, "same")
			f := facts{now: noon, vcluster: dev, self: self, pods: []*corev1.Pod{self}, config: settings.VClusterConfig{Replicas: 1}}
			if tc.change != nil {
				tc.change(&f)
			}
			d := decide(settings.ParseFlags(strings.Fields("sidecar "+tc.args)), f)
			got := string(d.state)
			if d.job != nil {
				got += " job " + d.job.server
				if d.job.leaderElect {
					got += "lease"
				}
			}
			if strings.TrimSpace(got) != tc.want {
				t.Errorf("got %q (%s), want %q", got, d.message, tc.want)
			}
		})
	}
}

func TestEachChangeOfStateIsOneEvent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var recorded []string
		var failure error
		client := &fakecore.FakeCoreV1{Fake: &clienttesting.Fake{}}
		client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			event := action.(clienttesting.CreateAction).GetObject().(*corev1.Event)
			if failure == nil {
				recorded = append(recorded, fmt.Sprint(event.Type, " ", event.Reason))
			}
			return true, event, failure
		})
		r := newReporter(prometheus.NewRegistry())
		for _, step := range []struct {
			after   time.Duration
			state   settings.State
			failure error
			want    []string
		}{
			{0, settings.Waiting, nil, nil},
			{29 * time.Second, settings.Waiting, nil, nil},
			{0, settings.Serving, nil, nil},
			{time.Hour, settings.Waiting, nil, nil},
			{30 * time.Second, settings.Waiting, nil, []string{"Warning Waiting"}},
			{time.Hour, settings.Waiting, nil, nil},
			{0, settings.StandingDown, apierrors.NewServiceUnavailable("away"), nil},
			{0, settings.StandingDown, nil, []string{"Warning StandingDown"}},
			{0, settings.Serving, nil, []string{"Normal Serving"}},
			{time.Hour, settings.Serving, nil, nil},
		} {
			time.Sleep(step.after)
			recorded, failure = nil, step.failure
			r.report(decision{state: step.state})
			r.record(t.Context(), client, controlPlanePod("m", 0, ""))
			if diff := cmp.Diff(step.want, recorded); diff != "" {
				t.Errorf("%+v:\n%s", step, diff)
			}
		}
	})
}
