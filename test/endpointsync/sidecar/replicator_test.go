package sidecar_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	replicatorAgent = "stand-in-replicator"
	controlledBy    = "vcluster.loft.sh/controlled-by"
)

// replicator stands in for vCluster's own, with the behaviour that a sidecar has to live with:
//
//   - At its start, it deletes the replicas with its label that its list lacks.
//   - It deletes a replica, whoever made it, while the source is missing.
//   - It creates a missing replica, and updates only one that has its label.
//   - It gives no endpoints to the replica of a LoadBalancer that has its outside address.
type replicator struct {
	namespace    string
	host, inside coreclient.CoreV1Interface
}

// startReplicator returns a function that stops it. It polls, and ignores errors: the next round tries again.
func (f *fixture) startReplicator(t *testing.T, mappings ...mapping) (stop func()) {
	t.Helper()
	config := rest.CopyConfig(f.v.Config)
	config.UserAgent, config.QPS = replicatorAgent, -1
	inside, err := coreclient.NewForConfig(config)
	lab.Check(t, err)
	r := replicator{namespace: f.namespace, host: f.host.Client.CoreV1(), inside: inside}

	own, err := inside.Services(f.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: controlledBy + "=vcluster"})
	lab.Check(t, err)
	for _, replica := range own.Items {
		if !slices.ContainsFunc(mappings, func(m mapping) bool { return m.to == replica.Name }) {
			lab.Check(t, inside.Services(f.namespace).Delete(t.Context(), replica.Name, metav1.DeleteOptions{}))
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for _, m := range mappings {
				_ = r.replicate(ctx, m)
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (r replicator) replicate(ctx context.Context, m mapping) error {
	replicas := r.inside.Services(r.namespace)
	source, sourceErr := r.host.Services(r.namespace).Get(ctx, m.from, metav1.GetOptions{})
	replica, err := replicas.Get(ctx, m.to, metav1.GetOptions{})
	meta := metav1.ObjectMeta{Name: m.to, Labels: map[string]string{controlledBy: "vcluster"}}
	switch {
	case apierrors.IsNotFound(sourceErr) && err == nil:
		return replicas.Delete(ctx, m.to, metav1.DeleteOptions{})
	case sourceErr != nil:
		return sourceErr
	case apierrors.IsNotFound(err):
		spec := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}
		_, err = replicas.Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
		return err
	case err != nil || replica.Labels[controlledBy] != "vcluster" || len(source.Status.LoadBalancer.Ingress) > 0:
		return err
	}

	subsets := []corev1.EndpointSubset{{
		Addresses: []corev1.EndpointAddress{{IP: source.Spec.ClusterIP}},
		Ports:     []corev1.EndpointPort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}},
	}}
	if source.Spec.ClusterIP == corev1.ClusterIPNone {
		backends, err := r.host.Endpoints(r.namespace).Get(ctx, m.from, metav1.GetOptions{})
		if err != nil {
			return err
		}
		subsets = backends.Subsets
	}
	all := r.inside.Endpoints(r.namespace)
	endpoints, err := all.Get(ctx, m.to, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = all.Create(ctx, &corev1.Endpoints{ObjectMeta: meta, Subsets: subsets}, metav1.CreateOptions{})
	} else if err == nil && !equality.Semantic.DeepEqual(endpoints.Subsets, subsets) {
		endpoints.Subsets = subsets
		_, err = all.Update(ctx, endpoints, metav1.UpdateOptions{})
	}
	return err
}
