//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// cluster is an API server that holds the first size Services.
type cluster struct {
	*lab.Cluster
	lab        *lab.Lab
	store      *bulk.Store
	kubeconfig string // with the permissions of vCluster's CoreDNS
	size       int

	// The models came back from the API server, so they have its defaults and managed fields.
	namespaceModel           *corev1.Namespace
	serviceModel, aliasModel *corev1.Service
	sliceModel               *discoveryv1.EndpointSlice
}

func startCluster(ctx context.Context, paged bool) (*cluster, error) {
	env, err := lab.Start(ctx, lab.Options{ServiceRange: lab.LargeRange, NoControllers: true, NoSyncer: true, RecentEtcd: !paged})
	if err != nil {
		return nil, err
	}
	c := &cluster{Cluster: env.Host, lab: env}
	if err := c.open(ctx); err != nil {
		env.Close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) close() {
	c.store.Close()
	c.lab.Close()
}

func (c *cluster) open(ctx context.Context) error {
	account, err := c.CoreDNSAccount(ctx)
	if err != nil {
		return err
	}
	c.kubeconfig = account.Kubeconfig
	labels := map[string]string{"app.kubernetes.io/name": "model", "app.kubernetes.io/instance": "model"}
	meta := metav1.ObjectMeta{Name: "model", Labels: labels}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "bench"}
	services := c.Client.CoreV1().Services("default")
	var errs [5]error
	c.namespaceModel, errs[0] = c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, dryRun)
	c.serviceModel, errs[1] = services.Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector: labels, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}}, dryRun)
	c.aliasModel, errs[2] = services.Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeExternalName, ExternalName: "model",
	}}, dryRun)
	meta.Labels = map[string]string{discoveryv1.LabelServiceName: "model", discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}
	c.sliceModel, errs[3] = c.Client.DiscoveryV1().EndpointSlices("default").Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4,
		Ports:     []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.128.0.1"}}},
	}, dryRun)
	c.store, errs[4] = bulk.Open(c.Cluster)
	return errors.Join(errs[:]...)
}

// grow adds Services while the API server is stopped, and checks that it then serves them.
func (c *cluster) grow(ctx context.Context, size int) error {
	c.Kill()
	if err := c.store.Load(ctx, c.objects(service(c.size), service(size))); err != nil {
		return err
	}
	c.size = size
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.Restart(ctx); err != nil {
		return err
	}
	return c.waitForCaches(ctx)
}

// waitForCaches waits until the API server can list from memory, so that no start-up pays for that.
func (c *cluster) waitForCaches(ctx context.Context) error {
	last := service(c.size - 1)
	cached := metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + last.name()}
	return lab.Wait(ctx, func() error {
		services, err := c.Client.CoreV1().Services("").List(ctx, cached)
		if err != nil {
			return err
		}
		slices, err := c.Client.DiscoveryV1().EndpointSlices("").List(ctx, cached)
		if err == nil && len(services.Items)+len(slices.Items) != 2 {
			return fmt.Errorf("the API server lacks %s or its slice", last.name())
		}
		return err
	})
}

func (c *cluster) objects(from, to service) iter.Seq[bulk.Object] {
	return func(yield func(bulk.Object) bool) {
		for s := from; s < to; s++ {
			if s.slot() == 0 && !yield(c.namespace(s.namespace())) || !yield(c.service(s)) || !s.isAlias() && !yield(c.slice(s, 0)) {
				return
			}
		}
	}
}

// twins yields the host's copies of the first Services, without their slices.
func (c *cluster) twins(yield func(bulk.Object) bool) {
	more := yield(c.namespace(benchVCluster.Namespace))
	for s := service(0); more && s < twins; s++ {
		twin := c.service(s)
		twin.Namespace, twin.Name, twin.UID = s.twin().Namespace, s.twin().Name, uid(s, -1)
		twin.Labels, twin.Annotations = benchVCluster.TwinMetadata(s.ref())
		more = yield(twin)
	}
}

func (c *cluster) namespace(name string) *corev1.Namespace {
	namespace := c.namespaceModel.DeepCopy()
	namespace.Name, namespace.UID, namespace.Labels[corev1.LabelMetadataName] = name, "", name
	return namespace
}

func (c *cluster) service(s service) *corev1.Service {
	var object *corev1.Service
	if s.isAlias() {
		object = c.aliasModel.DeepCopy()
		object.Spec.ExternalName = s.target().dnsName()
	} else {
		object = c.serviceModel.DeepCopy()
		object.Spec.ClusterIP = s.clusterIP()
		if s.isHeadless() {
			object.Spec.ClusterIP = corev1.ClusterIPNone
		}
		object.Spec.ClusterIPs = []string{object.Spec.ClusterIP}
	}
	object.Namespace, object.Name, object.UID = s.namespace(), s.name(), uid(s, 0)
	return object
}

// slice is as the EndpointSlice controller writes it for a Deployment's pods.
func (c *cluster) slice(s service, spare int) *discoveryv1.EndpointSlice {
	slice := c.sliceModel.DeepCopy()
	slice.Namespace, slice.Name, slice.UID = s.namespace(), s.name(), uid(s, 1)
	slice.Labels[discoveryv1.LabelServiceName] = s.name()
	slice.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: s.name(), UID: uid(s, 0), Controller: new(true)}}
	slice.Endpoints = nil
	for i, addr := range s.backendAddrs(spare) {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{addr},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			NodeName:   new(lab.NodeName),
			TargetRef: &corev1.ObjectReference{
				Kind: "Pod", Namespace: s.namespace(), Name: fmt.Sprintf("%s-7c9d5b6f48-%05d", s.name(), i), UID: uid(s, 2+i),
			},
		})
		if s.slot() == membersSlot {
			slice.Endpoints[i].Hostname = new(memberName(i))
		}
	}
	return slice
}

func uid(s service, part int) types.UID {
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", int(s), part+1))
}
