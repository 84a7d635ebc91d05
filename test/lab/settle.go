package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Settle waits until the API servers hold all that follows from the writes made so far: twins,
// running pods, and EndpointSlices with the right addresses and readiness. A server that watches
// them may lag a moment longer, so ask it with [Eventually].
func (l *Lab) Settle(ctx context.Context) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	return Wait(ctx, func() error {
		// The workers run meanwhile, so look in the order that a change travels: to the host, through
		// the kubelet, and back.
		if err := l.settleSyncers(ctx); err != nil {
			return err
		}
		if l.kubelet != nil {
			if err := l.kubelet.settle(ctx); err != nil {
				return err
			}
		}
		if err := l.settleSyncers(ctx); err != nil || l.options.NoControllers {
			return err
		}
		for _, c := range l.clusters() {
			if err := c.checkSlices(ctx); err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
		}
		return nil
	})
}

func (l *Lab) settleSyncers(ctx context.Context) error {
	var pending []error
	for _, v := range l.VClusters {
		pending = append(pending, v.syncer.settle(ctx))
	}
	return errors.Join(pending...)
}

// readiness says for each backend's address whether it is ready.
type readiness map[string]bool

// checkSlices returns an error unless Kubernetes' controllers have caught up.
func (c *Cluster) checkSlices(ctx context.Context) error {
	services, servicesErr := servicesOf(c.Client).list(ctx, "")
	pods, podsErr := podsOf(c.Client).list(ctx, "")
	endpoints, endpointsErr := endpointsOf(c.Client).list(ctx, "")
	allSlices, slicesErr := slicesOf(c.Client).list(ctx, "")
	if err := errors.Join(servicesErr, podsErr, endpointsErr, slicesErr); err != nil {
		return err
	}
	published := map[string]map[kubename.Ref]readiness{sliceController: {}, mirroringController: {}}
	for _, slice := range allSlices {
		byService := published[slice.Labels[discoveryv1.LabelManagedBy]]
		if byService == nil {
			continue
		}
		service := kubename.Ref{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		if byService[service] == nil {
			byService[service] = readiness{}
		}
		for _, endpoint := range slice.Endpoints {
			byService[service][endpoint.Addresses[0]] = endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
		}
	}
	for ref, service := range services {
		var got, want readiness
		switch {
		case service.Spec.Type == corev1.ServiceTypeExternalName || service.DeletionTimestamp != nil:
			continue
		case service.Spec.Selector != nil:
			got, want = published[sliceController][ref], selected(service, pods)
			if got == nil {
				return fmt.Errorf("the Service %s has no EndpointSlice", ref)
			}
		default:
			got, want = published[mirroringController][ref], mirrored(endpoints[ref])
			if len(want) > 1000 {
				continue // Kubernetes mirrors only that many
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the EndpointSlices of %s have %v, want %v", ref, got, want)
		}
	}
	return nil
}

func selected(service *corev1.Service, pods map[kubename.Ref]*corev1.Pod) readiness {
	backends, selector := readiness{}, labels.SelectorFromValidatedSet(service.Spec.Selector)
	for _, pod := range pods {
		if pod.Namespace != service.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		for _, ip := range podIPs(pod) {
			family := corev1.IPv4Protocol
			if strings.Contains(ip, ":") {
				family = corev1.IPv6Protocol
			}
			if slices.Contains(service.Spec.IPFamilies, family) {
				backends[ip] = service.Spec.PublishNotReadyAddresses || podReady(pod) && pod.DeletionTimestamp == nil
			}
		}
	}
	return backends
}

func mirrored(endpoints *corev1.Endpoints) readiness {
	backends := readiness{}
	if endpoints == nil || endpoints.Labels[discoveryv1.LabelSkipMirror] == "true" {
		return backends
	}
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			backends[address.IP] = true
		}
		for _, address := range subset.NotReadyAddresses {
			backends[address.IP] = false
		}
	}
	return backends
}
