package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// ErrNoVCluster is the error for a cluster that hosts none.
var ErrNoVCluster = errors.New("the host has no vCluster; do --kubeconfig and --context lead to the host?")

// TakeAll reads the host alone, with one list of each kind. It returns a Snapshot that is FromTwins
// for each vCluster.
func TakeAll(ctx context.Context, source Source) ([]*Snapshot, error) {
	host := connect(ctx, source.Host, true)
	if err := host.readNames(vcluster.ID{}); err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	controlPlanes, err := host.services.List("", vcluster.ControlPlaneSelector)
	if err != nil {
		return nil, fmt.Errorf("host: %w", err)
	}
	var all []*Snapshot
	for _, service := range controlPlanes {
		own := *host // The objects are shared, but each vCluster may have another resolver.
		s := &Snapshot{VCluster: vcluster.ID(kubename.Of(service)), Host: &own, Inside: emptyCluster(), FromTwins: true}
		s.Inside.Kubectl = s.kubectlByConnect()
		s.Assume(vcluster.APIService(), nil, service.Spec)
		for _, twin := range host.Twins(s.VCluster) {
			s.Assume(twin.Origin.Virtual, nil, host.Service(twin.Ref).Spec)
		}
		s.Mode = s.findMode()
		if err := s.readHostSettings(source.HostCorefile); err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		if err := s.readInsideSettings(source); err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		all = append(all, s)
	}
	if len(all) == 0 {
		return nil, ErrNoVCluster
	}
	return all, nil
}

// kubectlByConnect is how to call kubectl in a vCluster for which there is no context.
func (s *Snapshot) kubectlByConnect() string {
	return fmt.Sprintf("vcluster connect %s -n %s%s -- kubectl", s.VCluster.Name, s.VCluster.Namespace, s.Host.ContextFlag)
}

// Assume adds a Service to an inside that is FromTwins, unless it has one of that name.
func (s *Snapshot) Assume(ref kubename.Ref, labels map[string]string, spec corev1.ServiceSpec) {
	if s.Inside.Service(ref) == nil {
		metadata := metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: labels}
		s.Inside.Index.PutNamespace(ref.Namespace)
		s.Inside.addService(watch.Scope{Inside: s.VCluster}, &corev1.Service{ObjectMeta: metadata, Spec: spec})
	}
}

// FindVCluster returns the host's only vCluster or, with a name, its only one of that name. Of several
// with that name, it takes the one that virtual leads to.
func FindVCluster(ctx context.Context, host, virtual *Client, name string) (vcluster.ID, error) {
	found, err := connect(ctx, host, false).services.List("", vcluster.ControlPlaneSelector)
	if err != nil {
		return vcluster.ID{}, fmt.Errorf("host: %w", err)
	}
	found = filter(found, func(s *corev1.Service) bool { return name == "" || s.Name == name })
	switch {
	case len(found) == 0 && name == "":
		return vcluster.ID{}, ErrNoVCluster
	case len(found) == 0:
		return vcluster.ID{}, fmt.Errorf(
			"the host has no vCluster named %s; give the context of the cluster that it runs on with --context", name)
	case len(found) == 1:
		return vcluster.ID(kubename.Of(found[0])), nil
	}
	var api *corev1.Service
	if name != "" && virtual != nil {
		api = apiService(ctx, virtual)
	}
	var names []string
	for _, service := range found {
		if api != nil && api.Spec.ClusterIP == service.Spec.ClusterIP {
			return vcluster.ID(kubename.Of(service)), nil
		}
		names = append(names, kubename.Of(service).String())
	}
	return vcluster.ID{}, fmt.Errorf("the host has %d vClusters; choose one with --vcluster: %s", len(names), strings.Join(names, ", "))
}

// IsStandalone reports whether a client leads to a vCluster that has no host.
func IsStandalone(ctx context.Context, client *Client) bool {
	api := apiService(ctx, client)
	return api != nil && vcluster.Standalone(api.Annotations)
}

// apiService returns nil if it cannot be read. Take then says why.
func apiService(ctx context.Context, client *Client) *corev1.Service {
	list, _ := connect(ctx, client, false).services.List(vcluster.APIService().Namespace, "")
	return named(list, vcluster.APIService().Name)
}
