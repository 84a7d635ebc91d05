// Package routes sends a vCluster's Ingress or Gateway route past its aliases. Most controllers on
// the host refuse an ExternalName backend, so a mutating webhook replaces it with the Service at
// the end of its chain, and a controller has routes reviewed again when a chain changes.
package routes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

const (
	program    = "route-webhook"
	hostServer = "the host API server"
	// reviewPath is in the chart's MutatingWebhookConfiguration too.
	reviewPath = "/routes"
)

// Options are the settings of route-webhook.
type Options struct {
	// Kubeconfig is empty for the pod's service account.
	Kubeconfig string
	// Service is in front of the webhook. Its Secret and its configuration have the same name.
	Service kubename.Ref
	// The domains are in lower case, with a final dot.
	ClusterDomain  string
	VirtualDomains []string
	// Host and Port are where reviews are served, and Listen where probes and metrics are.
	Host   string
	Port   int
	Listen string
}

// Run serves until ctx ends.
func Run(ctx context.Context, options Options) error {
	config, err := kube.Load(options.Kubeconfig, kube.Target{Program: program})
	if err != nil {
		return err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	c := newController()
	services, err := watch.New(config, watch.Scope{}, watch.Options{Log: logger{}, SkipNamespaces: true, Changed: c.serviceChanged})
	if err != nil {
		return err
	}
	resources, err := newResources(client, c)
	if err != nil {
		return err
	}
	c.planner, c.current = plan.New(services.Index(), options.ClusterDomain, options.VirtualDomains), services.Current
	c.readmit = func(ctx context.Context, key routeKey) (*plan.Route, error) {
		return resources[key.kind].readmit(ctx, key.Ref)
	}
	reportAPIUp(func() bool {
		up := services.Current()
		for _, r := range resources {
			up = up && !r.failing.Load()
		}
		return up
	})

	cert := &certificate{name: options.Service}
	if cert.dir, err = os.MkdirTemp("", program); err != nil {
		return err
	}
	defer os.RemoveAll(cert.dir)
	server := webhook.NewServer(webhook.Options{
		Host: options.Host, Port: options.Port, TLSOpts: []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = cert.get }},
	})
	server.Register(reviewPath, limitLarge(&webhook.Admission{Handler: reviewer{
		planner: c.planner, current: services.Current, reviewed: func(kind plan.Kind) { resources[kind].noteReview() },
	}}))
	// A pod that has synced stays ready through an outage of the API server, which a restart would not end.
	ready := func(*http.Request) error {
		if !services.Index().Synced() {
			return errors.New("the host's Services have not been listed yet")
		}
		_, err := cert.get(nil)
		return err
	}

	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	m, err := manager.New(cert.narrow(config), manager.Options{
		Scheme: scheme,
		Metrics: metricsserver.Options{BindAddress: options.Listen, ExtraHandlers: map[string]http.Handler{
			"/healthz": healthz.CheckHandler{Checker: healthz.Ping}, "/readyz": healthz.CheckHandler{Checker: ready},
		}},
	})
	if err != nil {
		return err
	}
	follow := manager.RunnableFunc(func(ctx context.Context) error {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { services.Run(ctx) })
		for _, r := range resources {
			running.Go(func() { r.run(ctx) })
		}
		select {
		case <-services.Synced():
			c.run(ctx)
		case <-ctx.Done():
		}
		return nil
	})
	if err := errors.Join(m.Add(server), m.Add(follow), cert.addTo(m)); err != nil {
		return err
	}
	return m.Start(ctx)
}

// logger is a watch.Logger.
type logger struct{}

func (logger) Infof(format string, args ...any)  { slog.Info(fmt.Sprintf(format, args...)) }
func (logger) Errorf(format string, args ...any) { slog.Error(fmt.Sprintf(format, args...)) }
