package endpointsync_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// Fixed ClusterIPs are below 10.96.1.0, where the API server allocates none. Each test has its own.

const http80 = "ports: [{name: http, port: 80, targetPort: 8080}]"

func service(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s}, spec: {%s}}", name, spec)
}

func alias(name, target string) string {
	return service(name, "type: ExternalName, externalName: "+target)
}

func selecting(name, app string, more ...string) string {
	return service(name, strings.Join(append(more, "selector: {app: "+app+"}", http80), ", "))
}

// pod is selected by {app: APP}, and has a hostname under the headless Service APP.
func pod(name, app, addresses string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, `+
		`metadata: {namespace: $NS, name: %[1]s, labels: {app: %[2]s}, annotations: {%[3]s: %[4]q}},
  spec: {hostname: %[1]s, subdomain: %[2]s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: none}]}}`,
		name, app, lab.PodIPsAnnotation, addresses)
}

func slice(name, service string, addresses ...string) string {
	return fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: 8080}],
  metadata: {namespace: $NS, name: %s, labels: {kubernetes.io/service-name: %s}}, endpoints: [{addresses: [%s]}]}`,
		name, service, strings.Join(addresses, "]}, {addresses: ["))
}

func (f *fixture) apply(tb testing.TB, c *lab.Cluster, objects ...string) {
	tb.Helper()
	lab.Check(tb, c.EnsureNamespace(tb.Context(), f.namespace))
	lab.Check(tb, c.Apply(tb.Context(), f.expand("---\n"+strings.Join(objects, "\n---\n"))))
}

func (f *fixture) kubectl(t *testing.T, c *lab.Cluster, args ...string) string {
	t.Helper()
	output, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Need(t, "kubectl"), Args: append([]string{
		"--kubeconfig", c.Kubeconfig, "--cache-dir", f.lab.Dir + "/kubectl", "--namespace", f.namespace,
	}, args...)})
	lab.Check(t, err)
	return output
}

func (f *fixture) replica(t *testing.T, name string) *corev1.Service {
	t.Helper()
	found, err := f.inside.Client.CoreV1().Services(f.namespace).Get(t.Context(), name, metav1.GetOptions{})
	lab.Check(t, err)
	return found
}

func (f *fixture) editService(t *testing.T, name, mergePatch string) {
	t.Helper()
	_, err := f.inside.Client.CoreV1().Services(f.namespace).Patch(t.Context(), name, types.MergePatchType, []byte(mergePatch),
		metav1.PatchOptions{})
	lab.Check(t, err)
}

func (f *fixture) deleteService(t *testing.T, c *lab.Cluster, name string) {
	t.Helper()
	lab.Check(t, c.Client.CoreV1().Services(f.namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// shape is a name in the vCluster, in brief.
type shape struct {
	// service is "TYPE ADDRESSES-OR-TARGET PORT...", then "lb=ADDRESS" and "selector" or "selects-nothing" if it has them.
	service string
	// endpoints are "[!][HOSTNAME=]ADDRESS:PORT[/UDP]", sorted, with ! for one that is not ready.
	// Both the slices and the Endpoints object must have just these.
	endpoints string
	// degraded is the reason in the annotation.
	degraded string
	// theirs is set for vCluster's own shape.
	theirs bool
}

// absent is a name with no Service, no Endpoints and no slice.
var absent = shape{}

func headlessAt(address string) shape {
	return shape{service: "ClusterIP None http:80", endpoints: address + ":80"}
}

func (f *fixture) expect(t *testing.T, name string, want shape) {
	t.Helper()
	lab.Eventually(t, func() error { return f.has(t.Context(), name, want) })
}

func (f *fixture) expectNow(t *testing.T, name string, want shape) {
	t.Helper()
	lab.Check(t, f.has(t.Context(), name, want))
}

func (f *fixture) has(ctx context.Context, name string, want shape) error {
	core := f.inside.Client.CoreV1()
	service, err := core.Services(f.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	exists := err == nil
	legacy, err := core.Endpoints(f.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	hasLegacy := err == nil
	list, err := f.slicesOf(ctx, name)
	if err != nil {
		return err
	}

	got := shape{endpoints: listSlices(list.Items)}
	if exists {
		got.service, got.theirs = describeService(service), service.Labels["vcluster.loft.sh/controlled-by"] == "vcluster"
		got.degraded, _, _ = strings.Cut(service.Annotations["vclusterdns/degraded"], ":")
	}
	want.service = f.expand(want.service)
	owner, manager := "vclusterdns", "vclusterdns"
	if want.theirs {
		owner, manager = "vcluster", "endpointslicemirroring-controller.k8s.io"
	}
	switch wantsLegacy := exists && service.Spec.Type != corev1.ServiceTypeExternalName; {
	case got != want:
		return fmt.Errorf("%s is %+v, want %+v", name, got, want)
	case hasLegacy != wantsLegacy:
		return fmt.Errorf("%s has Endpoints: %t, want %t", name, hasLegacy, wantsLegacy)
	case hasLegacy && listLegacy(legacy) != want.endpoints:
		return fmt.Errorf("the Endpoints of %s are %q, want %q", name, listLegacy(legacy), want.endpoints)
	case exists && service.Labels["vcluster.loft.sh/controlled-by"] != owner, hasLegacy &&
		legacy.Labels["vcluster.loft.sh/controlled-by"] != owner:
		return fmt.Errorf("%s has the labels %v, and its Endpoints %v", name, service.Labels, legacy.Labels)
	}
	for _, slice := range list.Items {
		if !exists || slice.Labels[discoveryv1.LabelManagedBy] != manager || slice.Labels["vcluster.loft.sh/controlled-by"] != owner {
			return fmt.Errorf("%s has the stale slice %s: %v", name, slice.Name, slice.Labels)
		}
	}
	return nil
}

func (f *fixture) slicesOf(ctx context.Context, name string) (*discoveryv1.EndpointSliceList, error) {
	return f.inside.Client.DiscoveryV1().EndpointSlices(f.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
}

func describeService(service *corev1.Service) string {
	words := []string{string(service.Spec.Type), strings.Join(service.Spec.ClusterIPs, ",") + service.Spec.ExternalName}
	for _, port := range service.Spec.Ports {
		words = append(words, port.Name+":"+describePort(port.Port, port.Protocol))
		if port.NodePort != 0 {
			words = append(words, "nodePort")
		}
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		words = append(words, "lb="+ingress.IP+ingress.Hostname)
	}
	switch {
	case service.Spec.Selector["vcluster.loft.sh/controlled-by"] != "":
		words = append(words, "selects-nothing")
	case service.Spec.Selector != nil:
		words = append(words, "selector")
	}
	return strings.Join(words, " ")
}

func describePort(number int32, protocol corev1.Protocol) string {
	return strings.TrimSuffix(fmt.Sprint(number, "/", protocol), "/TCP")
}

func describeEndpoint(ready bool, hostname, address, port string) string {
	text := strings.TrimPrefix(hostname+"="+net.JoinHostPort(address, port), "=")
	if !ready {
		return "!" + text
	}
	return text
}

func listSlices(all []discoveryv1.EndpointSlice) string {
	var found []string
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			for _, port := range slice.Ports {
				found = append(found, describeEndpoint(ptr.Deref(e.Conditions.Ready, true), ptr.Deref(e.Hostname, ""),
					e.Addresses[0], describePort(*port.Port, *port.Protocol)))
			}
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func listLegacy(endpoints *corev1.Endpoints) string {
	var found []string
	for _, subset := range endpoints.Subsets {
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			for _, port := range subset.Ports {
				found = append(found,
					describeEndpoint(i < len(subset.Addresses), address.Hostname, address.IP, describePort(port.Port, port.Protocol)))
			}
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func (f *fixture) expectEvent(t *testing.T, name, reason, text string) {
	t.Helper()
	f.expectEventIn(t, f.inside.Cluster, f.namespace, name, reason, text)
}

func (f *fixture) expectEventIn(t *testing.T, c *lab.Cluster, namespace, name, reason, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(namespace).List(t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items,
			func(event corev1.Event) bool { return strings.Contains(event.Message, f.expand(text)) }) {
			return fmt.Errorf("%s has no %s Event that says %q: %v", name, reason, text, events.Items)
		}
		return err
	})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
