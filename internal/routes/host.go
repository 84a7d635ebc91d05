package routes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

// host is the watches of the host cluster, with the planner and the controller that they feed.
type host struct {
	services *watch.Watcher
	// namespaces is nil unless the policy has a namespace selector.
	namespaces *selectedNamespaces
	resources  map[plan.Kind]*resource
	planner    *plan.Planner
	controller *routeController
}

func newHost(config *rest.Config, options Options) (*host, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	c := newRouteController()
	h := &host{controller: c}
	h.services, err = watch.New(config, watch.Scope{}, watch.Options{Log: logger{}, SkipNamespaces: true, Changed: c.serviceChanged})
	if err != nil {
		return nil, err
	}
	h.resources, err = newResources(client, options.Policy, c)
	if err != nil {
		return nil, err
	}
	if selector := options.Policy.NamespaceSelector; selector != nil {
		h.namespaces = newSelectedNamespaces(client, selector, c.namespaceChanged)
	}
	h.planner = plan.New(h.services.Index(), plan.Config{
		HostDomain: options.ClusterDomain, VirtualDomains: options.VirtualDomains,
		Policy: options.Policy, Selected: h.namespaces.has,
	})
	c.planner, c.current = h.planner, h.services.Current
	c.api = func(kind plan.Kind) routeAPI { return h.resources[kind] }
	return h, nil
}

// run watches, and keeps the stored routes right, until ctx ends.
func (h *host) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { h.services.Run(ctx) })
	if h.namespaces != nil {
		running.Go(func() { h.namespaces.watch.Run(ctx) })
	}
	for _, r := range h.resources {
		running.Go(func() { r.run(ctx) })
	}
	select {
	case <-h.services.Synced():
		h.controller.run(ctx)
	case <-ctx.Done():
	}
	return nil
}

// listed returns what the planner still lacks to decide a review, or nil.
func (h *host) listed() error {
	switch {
	case !h.services.Index().Synced():
		return errors.New("the host's Services have not been listed yet")
	case h.namespaces != nil && !h.namespaces.watch.Synced():
		return errors.New("the host's Namespaces have not been listed yet, which --namespace-selector needs")
	}
	return nil
}

// up reports whether every watch works.
func (h *host) up() bool {
	for _, r := range h.resources {
		if r.failing.Load() {
			return false
		}
	}
	return h.services.Current() && (h.namespaces == nil || h.namespaces.watch.Health.Up())
}

func (h *host) noteReview(kind plan.Kind) { h.resources[kind].noteReview() }

// loggedHealth logs when the watch of a resource begins to fail, and when it works again.
func loggedHealth(resource string) *kube.Health {
	return &kube.Health{
		Server:    hostServer,
		Failed:    func(problem string, err error) { slog.Error(problem, "watching", resource, "error", err) },
		Recovered: func() { slog.Info("watching again", "watching", resource) },
	}
}

// logger is a watch.Logger.
type logger struct{}

func (logger) Infof(format string, args ...any)  { slog.Info(fmt.Sprintf(format, args...)) }
func (logger) Errorf(format string, args ...any) { slog.Error(fmt.Sprintf(format, args...)) }
