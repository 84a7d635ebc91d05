package vcluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// dropIn is the whole install.
var dropIn = "controlPlane: {coredns: {deployment: {image: " + node.Image("vcluster-coredns") + "}}}"

// labImages point vCluster at the lab's images, fit several on a small node, and notice a start sooner.
const labImages = `
telemetry: {enabled: false}
sync: {toHost: {pods: {rewriteHosts: {initContainer: {image: {registry: ` + node.Registry + `, repository: lab/tools, tag: "1"}}}}}}
controlPlane:
  distro: {k8s: {image: {registry: ` + node.Registry + `, repository: lab/kubernetes, tag: v1.34.3}, resources: {requests: {cpu: 10m}}}}
  statefulSet:
    image: {registry: ` + node.Registry + `, repository: lab/vcluster, tag: "1"}
    resources: {requests: {cpu: 10m, ephemeral-storage: "0"}}
    probes: {startupProbe: {periodSeconds: 1, failureThreshold: 600}}
`

// labEtcd continues labImages.
const labEtcd = `
  backingStore:
    etcd:
      deploy:
        enabled: true
        statefulSet: {image: {registry: ` + node.Registry + `, repository: lab/etcd, tag: "1"}, persistence: {volumeClaim: {enabled: false}}}
`

// labValues are what any vCluster needs to run on the node.
func labValues() string {
	if kineBinary == "" {
		return labImages + labEtcd
	}
	return labImages
}

const dnsPods = "k8s-app=vcluster-kube-dns"

// tenant is a vCluster that its own chart installed. Its Cluster is the virtual one.
type tenant struct {
	*lab.Cluster
	Namespace, Name string
	// client asks the vCluster's own DNS.
	client

	values []string
}

// tenants are those that run, by HOST_NS/NAME.
var tenants = map[string]*tenant{}

// shared returns team-a/dev, which outlives the test, with these values and no others.
func shared(t *testing.T, values ...string) *tenant {
	t.Helper()
	v := newTenant(t, "team-a/dev")
	if v.Cluster == nil || !slices.Equal(v.values, values) {
		v.upgrade(t, values...)
	}
	v.logIfFailed(t)
	return v
}

// install returns a vCluster that goes when the test ends. It costs far more than [shared].
func install(t *testing.T, id string, values ...string) *tenant {
	t.Helper()
	v := newTenant(t, id)
	t.Cleanup(func() { v.remove(t) })
	v.upgrade(t, values...)
	v.logIfFailed(t)
	return v
}

func newTenant(t *testing.T, id string) *tenant {
	t.Helper()
	if v, ok := tenants[id]; ok {
		return v
	}
	namespace, name, _ := strings.Cut(id, "/")
	lab.Check(t, env.Host.EnsureNamespace(t.Context(), namespace))
	return &tenant{Namespace: namespace, Name: name}
}

func (v *tenant) id() string { return v.Namespace + "/" + v.Name }

func (v *tenant) release() lab.Release {
	return lab.Release{Cluster: env.Host, Namespace: v.Namespace, Name: v.Name, Chart: vclusterChart}
}

func (v *tenant) logIfFailed(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			env.Host.LogPods(t, dnsPods+",vcluster.loft.sh/managed-by="+v.Name)
		}
	})
}

// upgrade replaces the vCluster's values, and waits until its CoreDNS has rolled out.
func (v *tenant) upgrade(t *testing.T, values ...string) {
	t.Helper()
	v.startUpgrade(t, values...)
	v.waitForDNS(t)
	v.client = v.newClient(t, "client", "dnsPolicy: ClusterFirst")
}

// startUpgrade waits only until vCluster has applied its manifest of CoreDNS.
func (v *tenant) startUpgrade(t *testing.T, values ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*lab.Patience)
	defer cancel()
	ownCorefile := strings.Contains(strings.Join(slices.Concat(v.values, values), ""), "overwriteConfig")
	v.values = values
	controlPlane := "app=vcluster,release=" + v.Name
	values = append([]string{labValues(), "sync: {toHost: {ingresses: {enabled: true}}}"}, values...)
	if _, err := v.release().Helm(t, "upgrade", values, "--install", "--wait", "--timeout=8m"); err != nil {
		env.Host.LogPods(t, "release="+v.Name)
		t.Fatal(err)
	}
	pods, err := env.Host.ReadyPods(ctx, v.Namespace, controlPlane, 1)
	lab.Check(t, err)
	lab.Check(t, lab.Wait(ctx, func() error {
		log, err := env.Host.PodLog(ctx, &pods[0])
		if err == nil && !strings.Contains(log, "CoreDNS configuration from the manifest file applied successfully") {
			time.Sleep(time.Second) // the log is long
			return fmt.Errorf("%s has not applied its CoreDNS", v.id())
		}
		return err
	}))
	if v.Cluster == nil {
		lab.Eventually(t, func() error { return v.connect(ctx) })
		tenants[v.id()] = v
	}
	lab.Eventually(t, func() error { return v.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
	if ownCorefile {
		v.mendCorefile(t)
	}
}

func (v *tenant) connect(ctx context.Context) error {
	core := env.Host.Client.CoreV1()
	service, err := core.Services(v.Namespace).Get(ctx, v.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	secret, err := core.Secrets(v.Namespace).Get(ctx, "vc-"+v.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	admin := &clientcmdapi.AuthInfo{ClientCertificateData: secret.Data["client-certificate"], ClientKeyData: secret.Data["client-key"]}
	v.Cluster, err = env.Connect(v.Name, "https://"+service.Spec.ClusterIP, secret.Data["certificate-authority"], admin)
	return err
}

// waitForDNS waits until the host runs only CoreDNS pods of the newest template, all ready.
func (v *tenant) waitForDNS(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error {
		deployment, err := v.Client.AppsV1().Deployments("kube-system").Get(t.Context(), "coredns", metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, err := env.Host.Client.CoreV1().Pods(v.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: dnsPods})
		if err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration < deployment.Generation || status.UpdatedReplicas != want || status.ReadyReplicas != want || len(pods.Items) != int(want) {
			return fmt.Errorf("the CoreDNS of %s has %d pods on the host, and %+v", v.id(), len(pods.Items), status)
		}
		return nil
	})
}

// remove uninstalls the vCluster and deletes its host namespace.
func (v *tenant) remove(t *testing.T) {
	t.Helper()
	delete(tenants, v.id())
	v.release().Must(t, "uninstall", nil, "--ignore-not-found")
	_, err := env.Host.Kubectl(context.WithoutCancel(t.Context()), "delete", "namespace", v.Namespace, "--ignore-not-found", "--timeout", lab.Patience.String())
	lab.Check(t, err)
}
