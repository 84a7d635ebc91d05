package vcluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// endpointSync is the chart's endpoint-sync for one vCluster.
type endpointSync struct {
	lab.Release
	v *tenant
}

func installEndpointSync(t *testing.T, v *tenant, lists string) endpointSync {
	t.Helper()
	s := endpointSync{lab.Release{Cluster: env.Host, Namespace: v.Namespace, Name: v.Name + "-sync"}, v}
	s.Install(t, s.values(lists))
	return s
}

func (s endpointSync) values(lists string) string {
	return fmt.Sprintf("endpointSync: {enabled: true, image: %q, vcluster: %s, %s}", node.Image("endpoint-sync"), s.v.id(), lists)
}

// whileStopped makes a change that endpoint-sync has no chance to race.
func (s endpointSync) whileStopped(t *testing.T, change func()) {
	t.Helper()
	scale := func(replicas string) {
		_, err := env.Host.Kubectl(t.Context(), "-n", s.Namespace, "scale", "deployment", s.v.Name+"-endpoint-sync", "--replicas", replicas)
		lab.Check(t, err)
	}
	scale("0")
	_, err := env.Host.Kubectl(t.Context(), "-n", s.Namespace, "delete", "pods", "-l", s.Selector())
	lab.Check(t, err)
	change()
	scale("1")
}

// hostService waits for a Service of HOST_NS that has this type and this value of the label controlled-by.
func (s endpointSync) hostService(t *testing.T, name string, kind corev1.ServiceType, owner string) (service *corev1.Service) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		service, err = env.Host.Client.CoreV1().Services(s.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (service.Spec.Type != kind || service.Labels["vcluster.loft.sh/controlled-by"] != owner) {
			return fmt.Errorf("%s is a %s with the labels %v", name, service.Spec.Type, service.Labels)
		}
		return err
	})
	return service
}

func hostGetsPage(t *testing.T, address, want string) error {
	t.Helper()
	page, err := curl(t, "-m", "2", "http://"+address)
	if err == nil && page != want {
		return fmt.Errorf("%s serves %q, want %q", address, page, want)
	}
	return err
}

func wantPageOnHost(t *testing.T, address, want string) {
	t.Helper()
	lab.Eventually(t, func() error { return hostGetsPage(t, address, want) })
}

// countLosses sends requests from the host, one after another, all through a change. args are curl's.
func countLosses(t *testing.T, change func(), args ...string) (l losses) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	requests.Go(func() {
		lastPage := time.Now()
		for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
			l.requests++
			if _, err := curl(t, args...); err != nil {
				l.failed++
				continue
			}
			l.gap, lastPage = max(l.gap, time.Since(lastPage).Seconds()), time.Now()
		}
	})
	defer requests.Wait()
	defer stop()
	change()
	stop()
	requests.Wait()
	return l
}

func losesNoRequest(t *testing.T, what, address string, change func()) {
	t.Helper()
	wantNoLoss(t, what, countLosses(t, change, "http://"+address))
}

func TestToHostPublishesAndTakesOver(t *testing.T) {
	const builtIn = "networking: {replicateServices: {toHost: [{from: published/web, to: published-web}]}}"
	v := shared(t, builtIn)
	apply(t, v.Cluster, node.WebServer("published", "web", "published")+
		"{apiVersion: v1, kind: Service, metadata: {namespace: published, name: short}, spec: {type: ExternalName, externalName: web}}")
	// The syncer may make an applied Service anew, and its copy then gets another address.
	var original *corev1.Service
	lab.Eventually(t, func() error {
		original = endpointSync{Release: lab.Release{Namespace: v.Namespace}}.hostService(t, "published-web", corev1.ServiceTypeClusterIP, "vcluster")
		return hostGetsPage(t, original.Spec.ClusterIP, "published")
	})
	address := original.Spec.ClusterIP
	var s endpointSync
	losesNoRequest(t, "the takeover", address, func() {
		s = installEndpointSync(t, v, "toHost: [{from: published/web, to: published-web, type: NodePort}, {from: published/short, to: published-alias}]")
		s.hostService(t, "published-web", corev1.ServiceTypeNodePort, "vclusterdns")
		v.upgrade(t)
	})
	taken := s.hostService(t, "published-web", corev1.ServiceTypeNodePort, "vclusterdns")
	nodePort := fmt.Sprint(lab.NodeAddr, ":", taken.Spec.Ports[0].NodePort)
	wantPageOnHost(t, nodePort, "published")
	wantPageOnHost(t, s.hostService(t, "published-alias", corev1.ServiceTypeClusterIP, "vclusterdns").Spec.ClusterIP, "published")

	losesNoRequest(t, "the way back", nodePort, func() {
		v.upgrade(t, builtIn)
		s.Uninstall(t)
		_, err := lab.RunCommand(t.Context(), lab.Command{Path: lab.Built(t, "endpoint-sync"), Args: []string{
			"release", "--to-host", "--vcluster", v.id(), "--host-kubeconfig", env.Host.Kubeconfig, "--virtual-kubeconfig", v.Kubeconfig,
		}})
		lab.Check(t, err)

		t.Log("vCluster follows the source again")
		_, err = v.Kubectl(t.Context(), "-n", "published", "patch", "service", "web", "-p", `{"spec": {"ports": [{"name": "more", "port": 81, "targetPort": "http"}]}}`)
		lab.Check(t, err)
		wantPageOnHost(t, address+":81", "published")
	})
	if back := s.hostService(t, "published-web", corev1.ServiceTypeNodePort, "vcluster"); back.UID != original.UID {
		t.Error("the Service was made anew")
	}
}

func TestARoutableTwinIsSafeBesideTheSyncer(t *testing.T) {
	v := shared(t)
	apply(t, env.Host, node.WebServer("ledger", "billing", "the host's"))
	apply(t, v.Cluster, node.WebServer("routable", "own", "the tenant's"))
	const mappings = "fromHost: [{from: ledger/billing, to: routable/billing%[1]s}, {from: ledger/billing, to: routable/claimed%[1]s}]"
	s := installEndpointSync(t, v, fmt.Sprintf(mappings, ", routable: true"))
	name, claimed := "billing-x-routable-x-"+v.Name, "claimed-x-routable-x-"+v.Name
	twin := s.hostService(t, name, corev1.ServiceTypeClusterIP, "vclusterdns")
	wantPageOnHost(t, hostBackend(t, v.Namespace, name), "the host's")
	wantPageOnHost(t, hostBackend(t, v.Namespace, claimed), "the host's")

	t.Log("a restart of the syncer leaves it alone")
	_, err := env.Host.Kubectl(t.Context(), "-n", v.Namespace, "delete", "pod", "-l", "app=vcluster,release="+v.Name)
	lab.Check(t, err)
	lab.Eventually(t, func() error {
		return v.Apply(t.Context(), "{apiVersion: v1, kind: Service, metadata: {namespace: routable, name: synced}, spec: {ports: [{port: 80}]}}")
	})
	s.hostService(t, "synced-x-routable-x-"+v.Name, corev1.ServiceTypeClusterIP, "")
	if now := s.hostService(t, name, corev1.ServiceTypeClusterIP, "vclusterdns"); now.ResourceVersion != twin.ResourceVersion {
		t.Errorf("the twin changed from\n%v\nto\n%v", twin, now)
	}

	services := v.Client.CoreV1().Services("routable")
	s.whileStopped(t, func() {
		t.Log("the tenant puts a Service of its own in one replica's place")
		lab.Check(t, services.Delete(t.Context(), "claimed", metav1.DeleteOptions{}))
		if _, err := v.Kubectl(t.Context(), "-n", "routable", "create", "service", "clusterip", "claimed", "--tcp", "80"); err == nil || !strings.Contains(err.Error(), "already exists") {
			t.Errorf("a POST makes a twin first, so it should fail while ours is there: %v", err)
		}
		apply(t, v.Cluster, "{apiVersion: v1, kind: Service, metadata: {namespace: routable, name: claimed}, spec: {selector: {app: own}, ports: [{port: 80, targetPort: http}]}}")

	})
	s.hostService(t, name, corev1.ServiceTypeClusterIP, "vclusterdns")
	wantPageOnHost(t, hostBackend(t, v.Namespace, name), "the host's")
	wantPageOnHost(t, s.hostService(t, claimed, corev1.ServiceTypeClusterIP, "").Spec.ClusterIP, "the tenant's")

	t.Log("an upgrade that drops the key removes the twin")
	s.Upgrade(t, s.values(fmt.Sprintf(mappings, "")))
	lab.Eventually(t, func() error {
		if _, err := env.Host.Client.CoreV1().Services(v.Namespace).Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the twin is still there: %w", err)
		}
		return nil
	})
	v.wantPage(t, "http://billing.routable", "the host's")
	// vCluster itself makes an applied Service anew, with its twin's address.
	if own, err := services.Get(t.Context(), "claimed", metav1.GetOptions{}); err != nil || own.Spec.Selector["app"] != "own" {
		t.Errorf("the tenant's own Service was lost: %v, %v", own, err)
	}
	v.wantPage(t, "http://claimed.routable", "the tenant's")
}
