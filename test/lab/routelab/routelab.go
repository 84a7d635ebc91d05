// Package routelab adds routes to a lab: the Gateway API, a stand-in for vCluster's syncers of
// routes, and route-webhook behind the host's real admission.
package routelab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// The resources of routes.
var (
	Ingresses  = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}
	HTTPRoutes = schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: "httproutes"}
	TLSRoutes  = schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: "tlsroutes"}
)

// InstallGatewayAPI applies the standard definitions of resources, such as "httproutes", from the
// Go module, and waits until they are served.
func InstallGatewayAPI(ctx context.Context, cluster *lab.Cluster, resources ...string) error {
	root, err := lab.Root()
	if err != nil {
		return err
	}
	args := []string{"list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"}
	module, err := lab.RunCommand(ctx, lab.Command{Path: "go", Args: args, Dir: root})
	if err != nil {
		return err
	}
	for _, resource := range resources {
		file := HTTPRoutes.Group + "_" + resource + ".yaml"
		definition, err := os.ReadFile(filepath.Join(strings.TrimSpace(module), "config/crd/standard", file))
		if err != nil {
			return err
		}
		if err := cluster.Apply(ctx, string(definition)); err != nil {
			return err
		}
		if err := lab.Wait(ctx, func() error {
			return cluster.Client.Discovery().RESTClient().Get().AbsPath("/apis", HTTPRoutes.Group, "v1", resource).Do(ctx).Error()
		}); err != nil {
			return err
		}
	}
	return nil
}

// Backends gives a route's backends as NAME:PORT, with spaces between, in the order of its YAML.
func Backends(route *unstructured.Unstructured) string {
	var backends []string
	eachBackend(route.Object["spec"], func(backend map[string]any) {
		port := backend["port"]
		if fields, ok := port.(map[string]any); ok {
			port = cmp.Or(fields["name"], fields["number"])
		}
		backends = append(backends, fmt.Sprintf("%v:%v", backend["name"], port))
	})
	return strings.Join(backends, " ")
}

// eachBackend goes by the shape of a backend, so that it shares no list of fields with the product.
func eachBackend(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachBackend(item, visit)
		}
	case map[string]any:
		if value["name"] != nil && value["port"] != nil {
			visit(value)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "parentRefs" {
				eachBackend(value[key], visit)
			}
		}
	}
}

// Where the chart puts route-webhook, when its release is in Namespace.
const (
	Namespace = "vclusterdns"
	Name      = "vclusterdns-route-webhook"
)

// memoryLimit is several times the chart's limit, which leaves room for the race detector.
const memoryLimit = 1 << 30

// Webhook is a running route-webhook.
type Webhook struct {
	*lab.Process
	// Port takes reviews, on 127.0.0.1.
	Port int
	// Listen is the HOST:PORT of its probes and metrics.
	Listen string
}

// StartWebhook returns once it is ready. It gets no reviews before [Webhook.Serve].
func StartWebhook(ctx context.Context, binary, kubeconfig string, more ...string) (w *Webhook, err error) {
	w = &Webhook{}
	if w.Port, err = lab.FreePort(); err != nil {
		return nil, err
	}
	if w.Listen, err = lab.FreeAddr(); err != nil {
		return nil, err
	}
	// One that is killed cannot remove its temporary files, so they go among the lab's.
	env := []string{"TMPDIR=" + filepath.Dir(kubeconfig)}
	args := []string{"--service", Namespace + "/" + Name, "--kubeconfig", kubeconfig, "--listen", w.Listen, "--webhook-listen", w.Addr()}
	w.Process, err = lab.StartProcess(lab.Command{Path: binary, Env: env, Args: append(args, more...), MemoryLimit: memoryLimit})
	if err != nil {
		return nil, err
	}
	err = w.WaitFor(ctx, func() error {
		_, err := lab.Get(ctx, "http://"+w.Listen+"/readyz")
		return err
	})
	if err != nil {
		w.Kill()
		return nil, err
	}
	return w, nil
}

// Addr is the HOST:PORT for reviews.
func (w *Webhook) Addr() string { return "127.0.0.1:" + strconv.Itoa(w.Port) }

// Serve does kube-proxy's part: the host's reviews now go to this process. The API server still
// checks its certificate for the Service's name. It returns once a review has arrived.
func (w *Webhook) Serve(ctx context.Context, host *lab.Cluster) error {
	err := host.Client.CoreV1().Services(Namespace).Delete(ctx, Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	const alias = "{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {type: ExternalName, externalName: %s}}"
	err = host.Apply(ctx, fmt.Sprintf(alias, Namespace, Name, "127.0.0.1"))
	if err != nil {
		return err
	}
	// A busy machine must not make a review time out.
	patch := fmt.Appendf(nil, `[
		{"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": %d},
		{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 30}]`, w.Port)
	configurations := host.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err = configurations.Patch(ctx, Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return w.WaitForReview(ctx, host)
}

// WaitForReview repeats a dry run on the host until this process reviews one.
func (w *Webhook) WaitForReview(ctx context.Context, host *lab.Cluster) error {
	probe := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{labelManagedBy: "probe"}},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: "probe.test"}}},
	}
	reviews := func() (float64, error) {
		metrics, err := lab.Scrape(ctx, w.Listen)
		count, _ := metrics.Value("route_webhook_reviews_total")
		return count, err
	}
	return w.WaitFor(ctx, func() error {
		before, scrapeErr := reviews()
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, createErr := host.Client.NetworkingV1().Ingresses(Namespace).Create(ctx, probe, dryRun)
		after, err := reviews()
		err = errors.Join(scrapeErr, createErr, err)
		if err == nil && after == before {
			return errors.New("the host does not send route-webhook its reviews")
		}
		return err
	})
}
