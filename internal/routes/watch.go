package routes

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	// absentInterval is how often a kind that the host lacks is asked for again.
	absentInterval = 10 * time.Second
	requestTimeout = 30 * time.Second
)

// resource watches one kind of route for the controller, and is the controller's routeAPI for it.
type resource struct {
	kind       plan.Kind
	client     rest.Interface
	controller *routeController
	// reviewed ends the wait for an absent kind: a review shows that the host has it now.
	reviewed chan struct{}
	failing  atomic.Bool
}

// newResources returns one for each kind of the policy.
func newResources(client *kube.Client, policy plan.Policy, c *routeController) (map[plan.Kind]*resource, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(networkingv1.AddToScheme(scheme), gatewayv1.Install(scheme)); err != nil {
		return nil, err
	}
	codecs := serializer.NewCodecFactory(scheme)
	resources := map[plan.Kind]*resource{}
	for _, kind := range plan.Kinds() {
		if !policy.HasKind(kind) {
			continue
		}
		config := rest.CopyConfig(client.Config)
		config.QPS, config.Burst = 200, 500
		if kind != plan.Ingress {
			config.ContentType = runtime.ContentTypeJSON // a custom resource has no protobuf form
		}
		gvk := kind.Resource().GroupVersion().WithKind(string(kind))
		restClient, err := apiutil.RESTClientForGVK(gvk, true, false, config, codecs, client.HTTP)
		if err != nil {
			return nil, err
		}
		resources[kind] = &resource{kind: kind, client: restClient, controller: c, reviewed: make(chan struct{}, 1)}
	}
	return resources, nil
}

// run watches the kind whenever the host has it, until ctx ends.
func (r *resource) run(ctx context.Context) {
	for {
		r.watchWhileServed(ctx)
		r.controller.retain(r.kind, nil)
		select {
		case <-ctx.Done():
			return
		case <-r.reviewed:
		case <-time.After(absentInterval):
		}
	}
}

func (r *resource) watchWhileServed(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer r.failing.Store(false)
	name := r.kind.Resource().Resource
	health := &kube.Health{
		Server: hostServer,
		Failed: func(problem string, err error) {
			if apierrors.IsNotFound(err) {
				cancel()
				return
			}
			r.failing.Store(true)
			slog.Error(problem, "watching", name, "error", err)
		},
		Recovered: func() {
			r.failing.Store(false)
			slog.Info("watching again", "watching", name)
		},
	}
	r.newWatch(health).Run(ctx)
}

func (r *resource) newWatch(health *kube.Health) *kube.Watch[plan.Object] {
	name := r.kind.Resource().Resource
	return &kube.Watch[plan.Object]{Name: name, Client: r.client, Resource: name, LabelSelector: vcluster.LabelManagedBy, Store: r, Health: health}
}

func (r *resource) noteReview() {
	select {
	case r.reviewed <- struct{}{}:
	default:
	}
}

func (r *resource) read(ctx context.Context, ref kubename.Ref) (*plan.Route, error) {
	object, err := r.newWatch(nil).Read(ctx, ref)
	if object == nil {
		return nil, err
	}
	return plan.Read(object), nil
}

func (r *resource) readmit(ctx context.Context, ref kubename.Ref) (*plan.Route, error) {
	stored := r.kind.New()
	err := r.client.Patch(types.MergePatchType).Namespace(ref.Namespace).Resource(r.kind.Resource().Resource).Name(ref.Name).
		Body([]byte("{}")).Timeout(requestTimeout).Do(ctx).Into(stored)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return plan.Read(stored), err
}

func (r *resource) Put(object plan.Object) {
	r.controller.put(routeKey{r.kind, kubename.Of(object)}, plan.Read(object))
}

func (r *resource) Delete(object plan.Object) {
	r.controller.put(routeKey{r.kind, kubename.Of(object)}, nil)
}

func (r *resource) BeginList() (add func(plan.Object), finish func(string)) {
	listed := sets.New[kubename.Ref]()
	add = func(object plan.Object) {
		listed.Insert(kubename.Of(object))
		r.Put(object)
	}
	return add, func(string) { r.controller.retain(r.kind, listed) }
}
