// Package snapshot reads a host and one of its vClusters once, and answers names from what it read
// with the resolver that the plugin uses. It only lists and gets.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

var errPermission = errors.New("missing permission")

// Cluster is the host, or a vCluster.
type Cluster struct {
	Client kubernetes.Interface
	Index  *index.Index
	// Services are in the API server's order: by namespace, then name.
	Services []*corev1.Service
	// Slices are by the Service that they belong to.
	Slices     map[kubename.Ref][]*discoveryv1.EndpointSlice
	Namespaces map[string]*corev1.Namespace
	Settings   Settings
}

// Resolver answers for this side as the plugin does. An overlay's answers are an authority's, since
// the kubernetes plugin gives the rest.
func (c *Cluster) Resolver() *resolve.Resolver { return resolve.New(c.Settings.Config, c.Index) }

// List fetches a whole list of T, page by page. An error names the resource.
func List[T, L runtime.Object](ctx context.Context, resource, selector string, list func(context.Context, metav1.ListOptions) (L, error)) ([]T, error) {
	var items []T
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("the API server sent a %T", object)
		}
		items = append(items, item)
		return nil
	})
	switch unreachable := new(url.Error); {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w to list %s", errPermission, resource)
	case apierrors.IsUnauthorized(err):
		return nil, errors.New("the API server refuses the kubeconfig's credentials; they may have expired")
	case errors.As(err, &unreachable):
		server, _, _ := strings.Cut(unreachable.URL, "/api/")
		return nil, fmt.Errorf("cannot reach the API server at %s: %w", server, unreachable.Err)
	case err != nil:
		return nil, fmt.Errorf("cannot list %s: %w", resource, err)
	}
	return items, nil
}

func readCluster(ctx context.Context, client kubernetes.Interface, scope watch.Scope) (*Cluster, error) {
	services, err := List[*corev1.Service](ctx, "services cluster-wide", "", client.CoreV1().Services("").List)
	if err != nil {
		return nil, err
	}
	endpointSlices, err := List[*discoveryv1.EndpointSlice](ctx, "endpointslices.discovery.k8s.io cluster-wide", "", client.DiscoveryV1().EndpointSlices("").List)
	if err != nil {
		return nil, err
	}
	namespaces, err := List[*corev1.Namespace](ctx, "namespaces", "", client.CoreV1().Namespaces().List)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Client: client, Index: &index.Index{}, Services: services,
		Slices: map[kubename.Ref][]*discoveryv1.EndpointSlice{}, Namespaces: map[string]*corev1.Namespace{},
	}
	for _, service := range services {
		scope.Put(c.Index, service)
	}
	for _, slice := range endpointSlices {
		scope.Put(c.Index, slice)
		owner := kubename.Ref{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		c.Slices[owner] = append(c.Slices[owner], slice)
	}
	for _, namespace := range namespaces {
		scope.Put(c.Index, namespace)
		c.Namespaces[namespace.Name] = namespace
	}
	c.Index.MarkSynced()
	return c, nil
}

// FindVCluster returns the host's only vCluster.
func FindVCluster(ctx context.Context, host kubernetes.Interface) (vcluster.ID, error) {
	services, err := List[*corev1.Service](ctx, "services cluster-wide", vcluster.ControlPlaneSelector, host.CoreV1().Services("").List)
	if err != nil {
		return vcluster.ID{}, fmt.Errorf("host: %w", err)
	}
	var names []string
	for _, service := range services {
		names = append(names, kubename.Of(service).String())
	}
	switch len(names) {
	case 0:
		return vcluster.ID{}, errors.New("the host has no vCluster; do --kubeconfig and --context lead to the host?")
	case 1:
		return vcluster.ID(kubename.Of(services[0])), nil
	default:
		return vcluster.ID{}, fmt.Errorf("the host has %d vClusters; choose one with --vcluster: %s", len(names), strings.Join(names, ", "))
	}
}
