package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// ErrNoVCluster is the error for a cluster that hosts none.
var ErrNoVCluster = errors.New("the host has no vCluster; do --kubeconfig and --context lead to the host?")

// TakeAll reads the host alone, with one list of each kind, and returns a Snapshot for each of its
// vClusters. Each Inside holds what the twins tell: Services, but no endpoints and no other kind.
func TakeAll(ctx context.Context, source Source) ([]*Snapshot, error) {
	all, err := takeAll(ctx, source)
	if err != nil && !errors.Is(err, ErrNoVCluster) {
		return nil, fmt.Errorf("host: %w", err)
	}
	return all, err
}

func takeAll(ctx context.Context, source Source) ([]*Snapshot, error) {
	host := connect(source.Host, true)
	if err := host.readNames(ctx, watch.Scope{}); err != nil {
		return nil, err
	}
	hostDNS, err := host.clusterDNS(ctx)
	if err != nil {
		return nil, err
	}
	controlPlanes, err := labels.Parse(vcluster.ControlPlaneSelector)
	if err != nil {
		return nil, err
	}
	var all []*Snapshot
	for _, service := range host.Services {
		if !controlPlanes.Matches(labels.Set(service.Labels)) {
			continue
		}
		own := *host // the objects are shared, but another resolver may serve each vCluster
		s := &Snapshot{VCluster: vcluster.ID(kubename.Of(service)), Host: &own, HostDNS: hostDNS}
		if err := s.readHostSettings(ctx, source.HostCorefile); err != nil {
			return nil, err
		}
		if s.DNS, err = host.syncedDNS(ctx, s.VCluster); err != nil {
			return nil, err
		}
		s.Mode, s.Inside = s.findMode(ctx), s.insideFromTwins()
		s.Inside.Settings = insideSettings(ctx, s.DNS, s.VCluster, own.Settings.Domain(), source.DropIn)
		all = append(all, s)
	}
	if len(all) == 0 {
		return nil, ErrNoVCluster
	}
	return all, nil
}

func (s *Snapshot) insideFromTwins() *Cluster {
	inside := emptyCluster()
	inside.Kubectl = fmt.Sprintf("vcluster connect %s -n %s%s -- kubectl", s.VCluster.Name, s.VCluster.Namespace, s.Host.client.ContextFlag)
	inside.Assume(s.VCluster, vcluster.APIService(), nil, s.Host.Service(kubename.Ref(s.VCluster)).Spec)
	for _, twin := range s.Host.Twins(s.VCluster) {
		inside.Assume(s.VCluster, twin.Origin.Virtual, nil, s.Host.Service(twin.Ref).Spec)
	}
	return inside
}

// Assume adds a Service to a vCluster that cannot be read, unless it has one of that name.
func (c *Cluster) Assume(vc vcluster.ID, ref kubename.Ref, labels map[string]string, spec corev1.ServiceSpec) {
	if c.Service(ref) == nil {
		c.Index.PutNamespace(ref.Namespace)
		c.addService(watch.Scope{Inside: vc}, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: labels}, Spec: spec})
	}
}

// FindVCluster returns the host's only vCluster or, with a name, its only one of that name. Of several
// with that name, it takes the one that virtual leads to.
func FindVCluster(ctx context.Context, host, virtual *Client, name string) (vcluster.ID, error) {
	found, err := services(host).List(ctx, "", vcluster.ControlPlaneSelector)
	if err != nil {
		return vcluster.ID{}, fmt.Errorf("host: %w", err)
	}
	if name != "" {
		if found = slices.DeleteFunc(found, func(s *corev1.Service) bool { return s.Name != name }); len(found) == 0 {
			return vcluster.ID{}, fmt.Errorf("the host has no vCluster named %s; give the context of the cluster that it runs on with --context", name)
		}
		if api := apiService(ctx, virtual); len(found) > 1 && api != nil {
			if i := slices.IndexFunc(found, func(s *corev1.Service) bool { return s.Spec.ClusterIP == api.Spec.ClusterIP }); i >= 0 {
				found = found[i : i+1]
			}
		}
	}
	var names []string
	for _, service := range found {
		names = append(names, kubename.Of(service).String())
	}
	switch len(names) {
	case 0:
		return vcluster.ID{}, ErrNoVCluster
	case 1:
		return vcluster.ID(kubename.Of(found[0])), nil
	default:
		return vcluster.ID{}, fmt.Errorf("the host has %d vClusters; choose one with --vcluster: %s", len(names), strings.Join(names, ", "))
	}
}

// IsStandalone reports whether a client leads to a vCluster that has no host.
func IsStandalone(ctx context.Context, client *Client) bool {
	api := apiService(ctx, client)
	return api != nil && vcluster.Standalone(api.Annotations)
}

// apiService returns nil if it cannot be read. Take then says why.
func apiService(ctx context.Context, client *Client) *corev1.Service {
	if client == nil {
		return nil
	}
	list, _ := services(client).List(ctx, vcluster.APIService().Namespace, "")
	return named(list, vcluster.APIService().Name)
}
