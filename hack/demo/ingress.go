package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

const (
	ingressHostName = "shop-x-b-x-vcluster"
	aliasBackend    = "svc-b-x-b-x-vcluster:80"
	targetBackend   = "svc-a-x-a-x-vcluster:80"
	grant           = "-n a annotate --overwrite service svc-a vclusterdns/allow-aliases-from=b"
)

//go:embed route-webhook.yaml
var webhookObjects string

// backends are those of the Ingress b/shop.
type backends struct{ inside, hostBefore, hostUngranted, hostAfter string }

// startRouteWebhook syncs the Ingress first, to see what the host gets without the webhook.
func (s *stage) startRouteWebhook(ctx context.Context) error {
	host, v := s.lab.Host, s.lab.VClusters[0]
	stopSyncer, err := routelab.Sync(ctx, v, routelab.Ingresses)
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() error {
		stopSyncer()
		return nil
	})
	if err := lab.Wait(ctx, func() (err error) {
		s.backends.hostBefore, err = readBackends(ctx, host, v.ID.Namespace, ingressHostName)
		return err
	}); err != nil {
		return err
	}

	binary, err := lab.Binary(ctx, "route-webhook")
	if err != nil {
		return err
	}
	if err := host.Apply(ctx, webhookObjects); err != nil {
		return err
	}
	webhook, err := routelab.StartWebhook(ctx, binary, host.Kubeconfig)
	if err != nil {
		return err
	}
	s.stops = append(s.stops, webhook.Stop)
	if err := webhook.Serve(ctx, host); err != nil {
		return err
	}
	return s.grantAlias(ctx, webhook)
}

// grantAlias gives the grant that the webhook's log asks for.
func (s *stage) grantAlias(ctx context.Context, webhook *routelab.Webhook) (err error) {
	host, v := s.lab.Host, s.lab.VClusters[0]
	if err := webhook.WaitLog(ctx, "kubectl "+grant); err != nil {
		return err
	}
	if s.backends.hostUngranted, err = readBackends(ctx, host, v.ID.Namespace, ingressHostName); err != nil {
		return err
	}
	patch := []byte(`{"metadata": {"annotations": {"vclusterdns/allow-aliases-from": "b"}}}`)
	if _, err := v.Client.CoreV1().Services("a").Patch(ctx, "svc-a", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	if err := webhook.WaitLog(ctx, "updated a route"); err != nil {
		return err
	}
	if s.backends.hostAfter, err = readBackends(ctx, host, v.ID.Namespace, ingressHostName); err != nil {
		return err
	}
	s.backends.inside, err = readBackends(ctx, v.Cluster, "b", "shop")
	return err
}

func readBackends(ctx context.Context, c *lab.Cluster, namespace, name string) (string, error) {
	ingresses := dynamic.NewForConfigOrDie(c.Config).Resource(routelab.Ingresses).Namespace(namespace)
	ingress, err := ingresses.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return routelab.Backends(ingress), nil
}

func showIngress(out io.Writer, got backends) error {
	fmt.Fprint(out, "\n4. The Ingress b/shop is in front of the alias. Most controllers on the host refuse such a backend.\n"+
		"   The alias leads into the namespace a, so route-webhook follows it once the Service there agrees:\n\n"+
		"   $ kubectl "+grant+"\n\n")
	err := printTable(out, [][]string{
		{"INGRESS", "BACKEND"},
		{"inside", got.inside},
		{"on host, as vCluster wrote it", got.hostBefore},
		{"on host, before the grant", got.hostUngranted},
		{"on host, with route-webhook", got.hostAfter},
	})
	if want := (backends{"svc-b:80", aliasBackend, aliasBackend, targetBackend}); got != want {
		return fmt.Errorf("wrong backends: got %v, want %v", got, want)
	}
	return err
}
