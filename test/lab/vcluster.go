package lab

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// apiService has no twin: the host Service named after the vCluster stands for it.
var apiService = kubename.Ref{Namespace: "default", Name: "kubernetes"}

// VCluster is a virtual cluster. Its stand-in for vCluster's syncer copies Services, pods, and the
// Endpoints and EndpointSlices of Services without a selector, to the host.
//
// A twin gets its virtual Service's ClusterIPs. If one of them is taken on the host, the virtual
// Service is given others, so read addresses after [Lab.Settle]. Changes go one way: an edit to a
// twin is undone unless the syncer is paused. But deleting a twin deletes the virtual Service,
// and a twin's load-balancer status is copied back.
//
// As in vCluster, the label kubernetes.io/service-name of a tenant's slice is translated only when
// its copy is created. After [VCluster.RestartSyncer], the copy has the tenant's value.
//
// The host has the Service named after the vCluster, the syncer's service account, and the Secret
// with the admin kubeconfig, whose server is https://localhost:Port.
type VCluster struct {
	*Cluster
	ID vcluster.ID
	// Syncer is the host service account that the stand-in acts as.
	Syncer *Account

	syncer *syncer
}

// PauseSyncer returns once the syncer has stopped writing. Settle then does not wait for it.
func (v *VCluster) PauseSyncer() { v.syncer.pause(true) }

// ResumeSyncer undoes [VCluster.PauseSyncer].
func (v *VCluster) ResumeSyncer() { v.syncer.pause(false) }

// RestartSyncer does to one virtual namespace what a restart of vCluster's control plane does to all: the
// copies of its hand-made slices lose their translated label.
func (v *VCluster) RestartSyncer(ctx context.Context, namespace string) error {
	v.syncer.mu.Lock()
	for ref := range v.syncer.lastSync.Range {
		if slice, _ := ref.(kubename.Ref); slice.Namespace == namespace {
			v.syncer.lastSync.Delete(ref)
		}
	}
	v.syncer.mu.Unlock()
	return Wait(ctx, func() error { return v.syncer.settle(ctx) })
}

// HostName returns the DNS name, with its final dot, that a virtual Service has on the host.
func (v *VCluster) HostName(namespace, name string) string {
	host := copyName(name, namespace, v.ID.Name)
	if (kubename.Ref{Namespace: namespace, Name: name}) == apiService {
		host = v.ID.Name
	}
	return host + "." + v.ID.Namespace + ".svc.cluster.local."
}

// install does what vCluster's chart and its first start do.
func (v *VCluster) install(ctx context.Context, index int) (err error) {
	const everything = "create delete patch update get list watch"
	host := v.lab.Host
	v.Syncer, err = host.NewAccount(ctx, v.ID.Namespace, "vc-"+v.ID.Name, Grant{Namespace: v.ID.Namespace, Rules: []rbacv1.PolicyRule{
		Rule("", "configmaps secrets services pods endpoints", everything),
		Rule("discovery.k8s.io", "endpointslices", everything),
	}})
	if err != nil {
		return err
	}
	apiIP, dnsIP := v.lab.fixedAddresses(index)
	owner, err := host.Client.CoreV1().Services(v.ID.Namespace).Create(ctx, v.hostAPIService(apiIP), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if err := v.createSecret(ctx); err != nil {
		return err
	}
	if err := v.moveAPIService(ctx, apiIP); err != nil {
		return err
	}
	if err := v.Apply(ctx, fmt.Sprintf(builtInObjects, dnsIP)); err != nil {
		return err
	}
	v.syncer = newSyncer(v, owner)
	if v.lab.options.NoSyncer {
		v.PauseSyncer()
		return nil
	}
	return v.syncer.start()
}

// fixedAddresses returns the ClusterIPs of a vCluster's API and DNS Services: the recorded ones
// for the first, else two from the low end of the range, which Kubernetes hands out last.
func (l *Lab) fixedAddresses(index int) (api, dns netip.Addr) {
	api, dns = netip.MustParseAddr("10.96.224.238"), netip.MustParseAddr("10.96.168.247")
	if index == 0 && l.ranges[0].Contains(api) && l.ranges[0].Contains(dns) {
		return api, dns
	}
	api = l.ranges[0].Addr()
	for range 220 + 2*index {
		api = api.Next()
	}
	return api, api.Next()
}

func (v *VCluster) hostAPIService(ip netip.Addr) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name:   v.ID.Name,
			Labels: map[string]string{"app": "vcluster", "release": v.ID.Name, "vcluster.loft.sh/service": "true"},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: ip.String(),
			Selector:  map[string]string{"app": "vcluster", "release": v.ID.Name},
			Ports: []corev1.ServicePort{
				{Name: "https", Port: 443, TargetPort: intstr.FromInt32(8443)},
				{Name: "kubelet", Port: 10250, TargetPort: intstr.FromInt32(8443)},
			},
		},
	}
}

func (v *VCluster) createSecret(ctx context.Context) error {
	config, err := v.kubeconfig("https://localhost:"+strconv.Itoa(v.Port), v.admin.authInfo())
	if err != nil {
		return err
	}
	_, err = v.lab.Host.Client.CoreV1().Secrets(v.ID.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "vc-" + v.ID.Name},
		Data: map[string][]byte{"config": config, "certificate-authority": v.CA,
			"client-certificate": v.admin.certPEM, "client-key": v.admin.keyPEM},
	}, metav1.CreateOptions{})
	return err
}

// moveAPIService gives default/kubernetes another address. The API server may put its own back
// between the two requests, hence the retry.
func (v *VCluster) moveAPIService(ctx context.Context, ip netip.Addr) error {
	services := v.Client.CoreV1().Services(apiService.Namespace)
	return Wait(ctx, func() error {
		if err := services.Delete(ctx, apiService.Name, metav1.DeleteOptions{}); ignore(err, apierrors.IsNotFound) != nil {
			return err
		}
		_, err := services.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: apiService.Name,
				Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"}},
			Spec: corev1.ServiceSpec{
				ClusterIP: ip.String(),
				Ports:     []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(8443)}},
			},
		}, metav1.CreateOptions{})
		return err
	})
}

const builtInObjects = `
apiVersion: v1
kind: Service
metadata:
  namespace: kube-system
  name: kube-dns
  labels: {k8s-app: vcluster-kube-dns, kubernetes.io/cluster-service: "true", kubernetes.io/name: CoreDNS}
  annotations: {prometheus.io/port: "9153", prometheus.io/scrape: "true"}
spec:
  clusterIP: %s
  selector: {k8s-app: vcluster-kube-dns}
  ports:
  - {name: dns, port: 53, protocol: UDP, targetPort: 1053}
  - {name: dns-tcp, port: 53, protocol: TCP, targetPort: 1053}
  - {name: metrics, port: 9153, protocol: TCP}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: default
  name: kubernetes
  labels: {kubernetes.io/service-name: kubernetes}
addressType: IPv4
`
