// Package snapshot reads a host and its vClusters, each object once, and answers names from what it
// read with the resolver that the plugin uses. It only lists and gets.
package snapshot

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Client reaches one cluster.
type Client struct {
	kubernetes.Interface
	// Dynamic reads routes, whose kinds a cluster may lack.
	Dynamic dynamic.Interface
	// Kubectl is how the user would call kubectl for this cluster, and ContextFlag the last part of that.
	Kubectl, ContextFlag string
}

// Cluster is the host, or a vCluster.
type Cluster struct {
	Kubectl  string
	Settings Settings

	Index *index.Index
	// Services are in the API server's order: by namespace, then name.
	Services []*corev1.Service
	// Slices are by the Service that they belong to.
	Slices     map[kubename.Ref][]*discoveryv1.EndpointSlice
	Namespaces map[string]*corev1.Namespace

	// These kinds are read on demand.
	Pods         *Kind[*corev1.Pod]
	Deployments  *Kind[*appsv1.Deployment]
	Quotas       *Kind[*corev1.ResourceQuota]
	Policies     *Kind[*networkingv1.NetworkPolicy]
	routes       map[plan.Kind]*Kind[*unstructured.Unstructured]
	statefulSets *Kind[*appsv1.StatefulSet]
	configMaps   *Kind[*corev1.ConfigMap]

	client *Client
	byName map[kubename.Ref]*corev1.Service
	twins  map[vcluster.ID][]*index.Service
	// dropIn says of each image that was looked into whether it is the drop-in.
	dropIn map[string]bool
}

func emptyCluster() *Cluster {
	c := &Cluster{
		Index: &index.Index{}, Slices: map[kubename.Ref][]*discoveryv1.EndpointSlice{}, Namespaces: map[string]*corev1.Namespace{},
		byName: map[kubename.Ref]*corev1.Service{}, twins: map[vcluster.ID][]*index.Service{}, dropIn: map[string]bool{},
	}
	c.Index.MarkSynced()
	return c
}

// connect reads nothing yet. With whole, each kind will take one list.
func connect(client *Client, whole bool) *Cluster {
	c, core, apps, networking := emptyCluster(), client.CoreV1(), client.AppsV1(), client.NetworkingV1()
	c.client, c.Kubectl = client, client.Kubectl
	c.Pods = newKind[*corev1.Pod]("pods", whole, core.Pods)
	c.Deployments = newKind[*appsv1.Deployment]("deployments.apps", whole, apps.Deployments)
	c.Quotas = newKind[*corev1.ResourceQuota]("resourcequotas", whole, core.ResourceQuotas)
	c.Policies = newKind[*networkingv1.NetworkPolicy]("networkpolicies.networking.k8s.io", whole, networking.NetworkPolicies)
	c.routes = routeKinds(client.Dynamic, whole)
	c.statefulSets = newKind[*appsv1.StatefulSet]("statefulsets.apps", whole, apps.StatefulSets)
	c.configMaps = newKind[*corev1.ConfigMap]("configmaps", whole, core.ConfigMaps)
	c.configMaps.keep = func(m *corev1.ConfigMap) bool {
		return m.Data[corefileName] != "" || strings.Contains(m.Name, "coredns") || m.Labels[chartLabel] == chartName
	}
	return c
}

func services(client *Client) *Kind[*corev1.Service] {
	return newKind[*corev1.Service]("services", false, client.CoreV1().Services)
}

// readNames reads the kinds that DNS answers come from.
func (c *Cluster) readNames(ctx context.Context, scope watch.Scope) error {
	services, err := services(c.client).List(ctx, "", "")
	if err != nil {
		return err
	}
	endpointSlices, err := newKind[*discoveryv1.EndpointSlice]("endpointslices.discovery.k8s.io", false, c.client.DiscoveryV1().EndpointSlices).List(ctx, "", "")
	if err != nil {
		return err
	}
	namespaces, err := newKind[*corev1.Namespace]("namespaces", false, func(string) coreclient.NamespaceInterface { return c.client.CoreV1().Namespaces() }).List(ctx, "", "")
	if err != nil {
		return err
	}
	for _, namespace := range namespaces {
		scope.Put(c.Index, namespace)
		c.Namespaces[namespace.Name] = namespace
	}
	for _, service := range services {
		c.addService(scope, service)
	}
	for _, slice := range endpointSlices {
		scope.Put(c.Index, slice)
		owner := kubename.Ref{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		c.Slices[owner] = append(c.Slices[owner], slice)
	}
	return nil
}

func (c *Cluster) addService(scope watch.Scope, service *corev1.Service) {
	ref := kubename.Of(service)
	scope.Put(c.Index, service)
	c.Services, c.byName[ref] = append(c.Services, service), service
	if twin := c.Index.Service(ref); twin != nil && twin.Origin != nil {
		c.twins[twin.Origin.VCluster] = append(c.twins[twin.Origin.VCluster], twin)
	}
}

// Service returns the whole object, or nil.
func (c *Cluster) Service(ref kubename.Ref) *corev1.Service { return c.byName[ref] }

// Twins returns those of one vCluster, in the order of Services.
func (c *Cluster) Twins(vc vcluster.ID) []*index.Service { return c.twins[vc] }

// Resolver answers for this side as the plugin does. An overlay's answers are an authority's, since
// the kubernetes plugin gives the rest.
func (c *Cluster) Resolver() *resolve.Resolver { return resolve.New(c.Settings.Config, c.Index) }

// configMap returns nil for one that does not exist.
func (c *Cluster) configMap(ctx context.Context, ref kubename.Ref) (*corev1.ConfigMap, error) {
	if c.configMaps.whole {
		list, err := c.configMaps.List(ctx, ref.Namespace, "")
		return named(list, ref.Name), err
	}
	configMap, err := c.client.CoreV1().ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, requestError("get the ConfigMap "+ref.String(), err)
	}
	return configMap, nil
}

func named[T Object](list []T, name string) (none T) {
	if i := slices.IndexFunc(list, func(item T) bool { return item.GetName() == name }); i >= 0 {
		return list[i]
	}
	return none
}
