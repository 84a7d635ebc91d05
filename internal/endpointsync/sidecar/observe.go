package sidecar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// observer watches the few host objects that a sidecar's settings come from.
type observer struct {
	host cache.Cluster
	apps rest.Interface
	pod  kubename.Ref
	// changed is called when the facts may have changed.
	changed func()

	pods *cache.Informer[*corev1.Pod]
	// These watch one object each. They are nil until the pod has told the vCluster's name.
	chart                          *cache.Informer[*appsv1.Deployment]
	configSecret, kubeconfigSecret *cache.Informer[*corev1.Secret]

	// known keeps the last good value of whatever cannot be read now.
	known facts
	// configText is the config that was parsed last, and configErr what was wrong with it.
	configText []byte
	configErr  error
	hasConfig  bool
}

// startObserver watches until ctx ends.
func startObserver(ctx context.Context, host cache.Cluster, pod kubename.Ref, changed func()) (*observer, error) {
	apps, err := appsclient.NewForConfigAndClient(host.Config, host.HTTP)
	if err != nil {
		return nil, err
	}
	o := &observer{host: host, apps: apps.RESTClient(), pod: pod, changed: changed}
	o.pods = startInformer(ctx, o, &kube.Watch[*corev1.Pod]{
		Client: host.Core.RESTClient(), Resource: "pods", LabelSelector: "!" + vcluster.LabelManagedBy,
	}, func(pod *corev1.Pod) {
		pod.Spec = corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName}
		pod.Status = corev1.PodStatus{Phase: pod.Status.Phase}
	})
	return o, nil
}

// startInformer watches in the pod's namespace. slim drops what is not needed from an object.
func startInformer[T kube.Object](ctx context.Context, o *observer, watch *kube.Watch[T], slim func(T)) *cache.Informer[T] {
	watch.Name = watch.Resource + " in the host namespace " + o.pod.Namespace
	watch.Namespace = o.pod.Namespace
	watch.StateChanged = o.changed
	informer := cache.NewInformer(o.host.Health, watch, cache.Handlers[T]{
		Transform: func(object T) {
			object.SetManagedFields(nil)
			slim(object)
		},
		Changed: func(T) { o.changed() },
	})
	go informer.Run(ctx)
	return informer
}

func (o *observer) watchVCluster(ctx context.Context, vc vcluster.ID) {
	secret := func(name, key string) *cache.Informer[*corev1.Secret] {
		return startInformer(ctx, o, &kube.Watch[*corev1.Secret]{
			Client: o.host.Core.RESTClient(), Resource: "secrets", FieldSelector: "metadata.name=" + name,
		}, func(secret *corev1.Secret) { secret.Data = map[string][]byte{key: secret.Data[key]} })
	}
	o.configSecret = secret(vc.ConfigSecret(), vcluster.ConfigKey)
	o.kubeconfigSecret = secret(vc.KubeconfigSecret(), vcluster.KubeconfigKey)
	o.chart = startInformer(ctx, o, &kube.Watch[*appsv1.Deployment]{
		Client: o.apps, Resource: "deployments", FieldSelector: "metadata.name=" + settings.ChartName(vc),
	}, func(deployment *appsv1.Deployment) { deployment.Spec = appsv1.DeploymentSpec{} })
}

// observe reads the caches. The problems are about objects whose last good value stays in use.
func (o *observer) observe(ctx context.Context) (f facts, problems []notice) {
	if self := o.pods.Get(o.pod); self != nil {
		o.known.self = self
	}
	if o.known.self == nil {
		return facts{missing: describeMissing(o.pods.Watch, "its own pod "+o.pod.String())}, nil
	}
	if o.chart == nil {
		vc, ok := vcluster.ControlPlaneOf(o.pod.Namespace, o.known.self.Labels)
		if !ok {
			const labels = "its pod to have the labels app=vcluster and release=NAME, as a control plane's has"
			return facts{self: o.known.self, missing: labels}, nil
		}
		o.known.vcluster = vc
		o.watchVCluster(ctx, vc)
	}
	// The caches fill meanwhile, so each is read once, and only after asking whether it is whole.
	chartSynced, configSecrets := o.chart.Synced(), o.configSecret.List()
	configErr, kubeconfigErr := o.readConfig(configSecrets), o.readKubeconfig()

	f = o.known
	f.now = time.Now()
	f.pods = o.pods.List()
	f.chart = len(o.chart.List()) > 0
	switch {
	case !chartSynced:
		f.missing = describeMissing(o.chart.Watch, "the list of Deployments")
	case !o.hasConfig:
		f.missing = configErr.Error()
	case f.kubeconfig == nil:
		f.missing = kubeconfigErr.Error()
	}
	if configErr != nil && len(configSecrets) > 0 {
		problems = append(problems, notice{settings.ConfigUnreadable, "nothing changes until the sidecar can read " + configErr.Error()})
	}
	return f, problems
}

// readConfig takes vCluster's config from its Secret. An error's text names the Secret and what is wrong,
// so that it can follow "waiting for".
func (o *observer) readConfig(secrets []*corev1.Secret) error {
	vc := o.known.vcluster
	what := "vCluster's config in the Secret " + vc.ConfigSecret()
	if len(secrets) == 0 {
		return errors.New(describeMissing(o.configSecret.Watch, what))
	}
	text := secrets[0].Data[vcluster.ConfigKey]
	if o.configText != nil && bytes.Equal(text, o.configText) {
		return o.configErr
	}
	o.configText, o.configErr = text, nil
	parsed, err := settings.ParseVClusterConfig(text, vc)
	if err != nil {
		o.configErr = fmt.Errorf("%s: %w", what, err)
		return o.configErr
	}
	// The syncer in this pod keeps the config that it started with, and the chart replaces the pod for a
	// new one. If we went ahead meanwhile, the syncer would make each replica again that we remove.
	if !o.hasConfig || configHash(o.known.self) == "" {
		o.known.config = parsed
	}
	o.known.newest, o.hasConfig = parsed, true
	return nil
}

// readKubeconfig does the same for the kubeconfig, which vCluster writes once its API server has started.
func (o *observer) readKubeconfig() error {
	what := "the kubeconfig in the Secret " + o.known.vcluster.KubeconfigSecret()
	secrets := o.kubeconfigSecret.List()
	if len(secrets) == 0 {
		return errors.New(describeMissing(o.kubeconfigSecret.Watch, what))
	}
	text := secrets[0].Data[vcluster.KubeconfigKey]
	if o.known.kubeconfig != nil && bytes.Equal(text, o.known.kubeconfig) {
		return nil
	}
	if _, err := connectVirtual(text, ""); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	o.known.kubeconfig = text
	return nil
}

// describeMissing adds to the name of something that a watch has not found, if a permission is the cause.
func describeMissing[T kube.Object](watch *kube.Watch[T], what string) string {
	if watch.Forbidden() {
		return what + ", which needs permission to list and watch " + watch.Name
	}
	return what
}
