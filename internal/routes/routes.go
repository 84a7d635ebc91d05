// Package routes sends a vCluster's Ingress or Gateway route past its aliases. Most controllers on
// the host refuse an ExternalName backend, so a mutating webhook replaces it with the Service at
// the end of its chain, and a controller has routes reviewed again when a chain changes.
package routes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/vclusterdns/vclusterdns/internal/controller"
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
	Policy         plan.Policy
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
	h, err := newHost(config, options)
	if err != nil {
		return err
	}
	reportAPIUp(h.up)

	dir, err := os.MkdirTemp("", program)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cert := &certificate{name: options.Service, dir: dir}

	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	// A pod that has synced stays ready through an outage of the API server, which a restart would not end.
	ready := func() error {
		_, err := cert.get(nil)
		return errors.Join(h.listed(), err)
	}
	probes := func(ctx context.Context) error { return controller.ServeProbes(ctx, listener, ready, metrics.Registry) }

	// cert-controller needs a manager, so that runs the other parts too.
	m, err := newManager(cert.narrow(config))
	if err != nil {
		return err
	}
	err = errors.Join(
		cert.addTo(m),
		m.Add(newServer(options, cert, reviewer{planner: h.planner, current: h.services.Current, reviewed: h.noteReview})),
		m.Add(manager.RunnableFunc(h.run)),
		m.Add(manager.RunnableFunc(probes)),
	)
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

func newManager(config *rest.Config) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	const off = "0"
	return manager.New(config, manager.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: off}})
}

func newServer(options Options, cert *certificate, r reviewer) webhook.Server {
	configure := func(config *tls.Config) {
		config.GetCertificate = cert.get
		// Over HTTP/2, a large review that waits its turn would hold up the others on its connection.
		config.NextProtos = []string{"http/1.1"}
	}
	server := webhook.NewServer(webhook.Options{Host: options.Host, Port: options.Port, TLSOpts: []func(*tls.Config){configure}})
	server.Register(reviewPath, takeTurns(&webhook.Admission{Handler: r}))
	return server
}
