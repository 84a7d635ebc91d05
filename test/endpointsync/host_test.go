package endpointsync_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The chart's values that a test's account has the permissions of.
const (
	toHostValues   = "toHost: [{from: a/b, to: c}]"
	routableValues = "fromHost: [{from: a/b, to: a/b, routable: true}]"
)

// newHostFixture is newParallelFixture for a test that writes on the host.
func newHostFixture(t *testing.T, values string) *fixture {
	t.Helper()
	f := newParallelFixture(t, chartGrant(t, hostNamespace, values))
	f.willWriteOnHost(t)
	return f
}

// willWriteOnHost lets the test write in HOST_NS. The tests share that, so it removes what this one leaves.
func (f *fixture) willWriteOnHost(t *testing.T) {
	f.writesOnHost = true
	t.Cleanup(func() {
		ctx, services := context.WithoutCancel(t.Context()), f.host.Client.CoreV1().Services(hostNamespace)
		ours, err := services.List(ctx, metav1.ListOptions{LabelSelector: "vcluster.loft.sh/controlled-by=vclusterdns"})
		lab.Check(t, err)
		for _, service := range ours.Items {
			if !f.belongsToOthers([]byte(service.Name)) {
				lab.Check(t, services.Delete(ctx, service.Name, metav1.DeleteOptions{}))
			}
		}
	})
}

// published maps a virtual Service to the host's $NS-TO.
func published(from, to string, options ...string) string {
	return strings.Join(append([]string{"from: $NS/" + from, "to: $NS-" + to}, options...), ", ")
}

func (f *fixture) publish(tb testing.TB, mappings ...string) {
	tb.Helper()
	f.toHost = append([]string{}, mappings...)
	f.configure(tb)
}

func (f *fixture) hostService(t *testing.T, name string) *corev1.Service {
	t.Helper()
	found, err := f.host.Client.CoreV1().Services(hostNamespace).Get(t.Context(), f.expand(name), metav1.GetOptions{})
	lab.Check(t, err)
	return found
}

func (f *fixture) editOnHost(t *testing.T, name, mergePatch string) {
	t.Helper()
	services := f.host.Client.CoreV1().Services(hostNamespace)
	_, err := services.Patch(t.Context(), f.expand(name), types.MergePatchType, []byte(mergePatch), metav1.PatchOptions{})
	lab.Check(t, err)
}

func (f *fixture) onHost(t *testing.T, args ...string) string {
	t.Helper()
	for i := range args {
		args[i] = f.expand(args[i])
	}
	return f.kubectl(t, f.host, append([]string{"-n", hostNamespace}, args...)...)
}

func (f *fixture) expectOnHost(t *testing.T, name string, want shape) {
	t.Helper()
	lab.Eventually(t, func() error { return f.hostHas(t.Context(), name, want) })
}

// hostHas is has for the host, which allocates the addresses: a shape gives each as v4 or v6.
func (f *fixture) hostHas(ctx context.Context, name string, want shape) error {
	name = f.expand(name)
	byName := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name}
	list, err := f.host.Client.DiscoveryV1().EndpointSlices(hostNamespace).List(ctx, byName)
	if err != nil {
		return err
	}
	got := shape{endpoints: listSlices(list.Items)}
	if service, err := f.host.Client.CoreV1().Services(hostNamespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
		for i, family := range service.Spec.IPFamilies {
			if service.Spec.ClusterIP != corev1.ClusterIPNone {
				service.Spec.ClusterIPs[i] = string(family[2:])
			}
		}
		got.service, got.theirs = describeService(service), service.Labels["vcluster.loft.sh/controlled-by"] != "vclusterdns"
		got.degraded, _, _ = strings.Cut(service.Annotations["vclusterdns/degraded"], ":")
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	want.service = f.expand(want.service)
	if got != want {
		return fmt.Errorf("the host's %s is %+v, want %+v", name, got, want)
	}
	selects := strings.Contains(want.service, " select")
	for _, slice := range list.Items {
		if ours := slice.Labels[discoveryv1.LabelManagedBy] == "vclusterdns"; ours == selects {
			return fmt.Errorf("the host's %s has the stale slice %s", name, slice.Name)
		}
	}
	if selects {
		return nil
	}
	legacy, err := f.host.Client.CoreV1().Endpoints(hostNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	isTwin := strings.HasSuffix(name, "-x-vcluster")
	hasLegacy, wantsLegacy := err == nil, want != absent && !isTwin
	switch {
	case hasLegacy != wantsLegacy:
		return fmt.Errorf("the host's %s has Endpoints: %t, want %t", name, hasLegacy, wantsLegacy)
	case hasLegacy && listLegacy(legacy) != want.endpoints:
		return fmt.Errorf("the host's Endpoints of %s are %q, want %q", name, listLegacy(legacy), want.endpoints)
	}
	return nil
}

// neverEmptyOnHost fails if a name was an alias, absent or without a ready endpoint during a change.
func (f *fixture) neverEmptyOnHost(t *testing.T, name string, change func()) {
	t.Helper()
	gaps := watchForGaps(t, f.host, hostNamespace, f.expand(name))
	change()
	if got := gaps(); len(got) > 0 {
		t.Errorf("the host's %s was empty for a moment in %v", name, got)
	}
}

// expectQuietRestart fails if a new process writes anything before it has seen to that many ready mappings.
func (f *fixture) expectQuietRestart(t *testing.T, p process, ready float64, flags ...string) process {
	t.Helper()
	lab.Check(t, p.Stop())
	p = f.start(t, flags...)
	p.awaitMetric(t, ready, "mappings", "state=ready")
	p.awaitMetric(t, 0, "mappings", "state=pending")
	lab.Check(t, f.lab.Settle(t.Context()))
	if err := p.metric(t.Context(), 0, "writes_total"); err != nil {
		t.Errorf("a restart wrote: %v\n%s", err, p.Log())
	}
	return p
}
