// Package snapshot reads a host and its vClusters, each object once, and works out from them where
// names and routes lead, with the code that the plugin and route-webhook run. It only lists and gets.
package snapshot

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	sidecar "github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// reasonRefused is that of the Event for a pod that a StatefulSet could not create.
const reasonRefused = "FailedCreate"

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
	Client
	Settings Settings
	// Resolver answers for this side by its Settings, as the plugin does.
	Resolver *resolve.Resolver

	Index *index.Index
	// Services are in the API server's order: by namespace, then name.
	Services   []*corev1.Service
	Namespaces map[string]*corev1.Namespace
	// Slices are by the Service that they belong to. Strays are those whose label names another.
	Slices map[kubename.Ref][]*discoveryv1.EndpointSlice
	Strays []Stray

	// These kinds are read on demand.
	Pods           *Kind[*corev1.Pod]
	Deployments    *Kind[*appsv1.Deployment]
	Quotas         *Kind[*corev1.ResourceQuota]
	Policies       *Kind[*networkingv1.NetworkPolicy]
	SidecarEvents  *Kind[*corev1.Event]
	refusals       *Kind[*corev1.Event]
	services       *Kind[*corev1.Service]
	statefulSets   *Kind[*appsv1.StatefulSet]
	configMaps     *Kind[*corev1.ConfigMap]
	secrets        *Kind[*corev1.Secret]
	ingressClasses *Kind[*networkingv1.IngressClass]
	routes         map[plan.Kind]*Kind[*unstructured.Unstructured]

	reading
	byName map[kubename.Ref]*corev1.Service
	twins  map[vcluster.ID][]*index.Service
	// dropIn says of each image whose log was read whether it is the drop-in.
	dropIn map[string]bool
}

// Stray is a host slice that a tenant wrote, and that does not belong to the Service in its label.
type Stray struct {
	*discoveryv1.EndpointSlice
	vcluster.SliceClaim
	// Twin is the one that it does belong to, or nil.
	Twin *index.Service
}

func emptyCluster() *Cluster {
	c := &Cluster{
		Index:      &index.Index{},
		Namespaces: map[string]*corev1.Namespace{},
		Slices:     map[kubename.Ref][]*discoveryv1.EndpointSlice{},
		byName:     map[kubename.Ref]*corev1.Service{},
		twins:      map[vcluster.ID][]*index.Service{},
		dropIn:     map[string]bool{},
	}
	c.Index.MarkSynced()
	c.use(defaultSettings())
	return c
}

// connect reads nothing yet. With whole, each kind will take one list.
func connect(ctx context.Context, client *Client, whole bool) *Cluster {
	c, r := emptyCluster(), reading{ctx, whole}
	c.Client, c.reading = *client, r
	core, apps, networking := client.CoreV1(), client.AppsV1(), client.NetworkingV1()
	c.services = newKind(r, "services", core.Services)
	c.Pods = newKind(r, "pods", core.Pods)
	c.Deployments = newKind(r, "deployments.apps", apps.Deployments)
	c.Quotas = newKind(r, "resourcequotas", core.ResourceQuotas)
	c.Policies = newKind(r, "networkpolicies.networking.k8s.io", networking.NetworkPolicies)
	c.statefulSets = newKind(r, "statefulsets.apps", apps.StatefulSets)
	c.ingressClasses = newKind(r, "ingressclasses.networking.k8s.io", clusterScoped(networking.IngressClasses()))
	c.SidecarEvents = newKind(r, "events", core.Events)
	c.SidecarEvents.only.FieldSelector = "source=" + sidecar.EventSource
	c.refusals = newKind(r, "events", core.Events)
	c.refusals.only.FieldSelector = "reason=" + reasonRefused
	c.secrets = newKind(r, "secrets", core.Secrets)
	c.secrets.only.LabelSelector = vcluster.ConfigSecretSelector
	c.configMaps = newKind(r, "configmaps", core.ConfigMaps)
	c.configMaps.keep = func(m *corev1.ConfigMap) bool {
		return m.Data[corefileName] != "" || strings.Contains(m.Name, "coredns") || m.Labels[chartLabel] == chartName
	}
	c.routes = map[plan.Kind]*Kind[*unstructured.Unstructured]{}
	for _, kind := range plan.Kinds() {
		c.routes[kind] = newKind(r, kind.Resource().GroupResource().String(), func(namespace string) routeReader {
			return routeReader{client.Dynamic.Resource(kind.Resource()).Namespace(namespace)}
		})
	}
	return c
}

// readNames reads the kinds that DNS answers come from. inside is zero for a host.
func (c *Cluster) readNames(inside vcluster.ID) error {
	services, err := c.services.List("", "")
	if err != nil {
		return err
	}
	endpointSlices, err := newKind(c.reading, "endpointslices.discovery.k8s.io", c.DiscoveryV1().EndpointSlices).List("", "")
	if err != nil {
		return err
	}
	namespaces, err := newKind(c.reading, "namespaces", clusterScoped(c.CoreV1().Namespaces())).List("", "")
	if err != nil {
		return err
	}
	scope := watch.Scope{Inside: inside}
	for _, namespace := range namespaces {
		scope.Put(c.Index, namespace)
		c.Namespaces[namespace.Name] = namespace
	}
	for _, service := range services {
		c.addService(scope, service)
	}
	for _, slice := range endpointSlices {
		scope.Put(c.Index, slice)
		c.addSlice(slice, inside == vcluster.ID{})
	}
	return nil
}

func (c *Cluster) addService(scope watch.Scope, service *corev1.Service) {
	ref := kubename.Of(service)
	scope.Put(c.Index, service)
	c.Services = append(c.Services, service)
	c.byName[ref] = service
	if twin := c.Index.Service(ref); twin != nil && twin.Origin != nil {
		c.twins[twin.Origin.VCluster] = append(c.twins[twin.Origin.VCluster], twin)
	}
}

func (c *Cluster) addSlice(slice *discoveryv1.EndpointSlice, onHost bool) {
	claim := vcluster.ReadSliceClaim(slice.Namespace, slice.Labels, slice.Annotations)
	owner, owned := claim.Labelled, true
	if onHost {
		owner, owned = claim.Owner(c.selectorlessTwin)
	}
	if owned {
		c.Slices[owner] = append(c.Slices[owner], slice)
	}
	if owner != claim.Labelled {
		c.Strays = append(c.Strays, Stray{slice, claim, c.Index.Service(owner)})
	}
}

func (c *Cluster) selectorlessTwin(ref kubename.Ref) *vcluster.Origin {
	twin := c.Index.Service(ref)
	if twin == nil || len(c.Service(ref).Spec.Selector) > 0 {
		return nil
	}
	return twin.Origin
}

// use gives the cluster its settings. They never have Overlay, since in an overlay the kubernetes
// plugin gives the same answers for what ours leaves to it.
func (c *Cluster) use(settings Settings) {
	c.Settings = settings
	c.Resolver = resolve.New(settings.Config, c.Index)
}

// Service returns the whole object, or nil.
func (c *Cluster) Service(ref kubename.Ref) *corev1.Service { return c.byName[ref] }

// Twins returns one vCluster's twins, in the order of Services.
func (c *Cluster) Twins(vc vcluster.ID) []*index.Service { return c.twins[vc] }

// Log returns a part of the log of one of a pod's containers.
func (c *Cluster) Log(pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	options.LimitBytes = new(int64(64 << 10))
	text, err := c.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(c.ctx)
	if err != nil {
		return "", requestError("get pods/log in "+pod.Namespace, err)
	}
	return string(text), nil
}
