package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/plugin/vclusterdns"
)

const (
	namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
	// firstTry is how long the start waits for the pod. A later try may take longer.
	firstTry, laterTry = 2 * time.Second, 30 * time.Second
	// reloadRetry outlasts a reload.
	reloadRetry = 15 * time.Second
)

var optionMistakes = promauto.NewGauge(prometheus.GaugeOpts{
	Namespace: plugin.Namespace, Subsystem: config.Name, Name: "option_errors",
	Help: "Lines of the pod's annotation " + corefile.OptionsAnnotation + " that are left out for a mistake.",
})

// ownPod reads the options on the pod that the drop-in runs in. It does so once, since vCluster replaces
// the pod when they change.
type ownPod struct {
	// ref is zero outside a pod.
	ref   kubename.Ref
	begin sync.Once
	// text is nil until the pod has been read.
	text atomic.Pointer[string]
}

// findOwnPod takes the value of -pod.
func findOwnPod(named string) (*ownPod, error) {
	if named != "" {
		namespace, name, _ := strings.Cut(named, "/")
		if !kubename.IsLabel(namespace) || name == "" || strings.Contains(name, "/") {
			return nil, fmt.Errorf("-pod wants NAMESPACE/NAME, got %q", named)
		}
		return &ownPod{ref: kubename.Ref{Namespace: namespace, Name: name}}, nil
	}
	namespace, outsideErr := os.ReadFile(namespaceFile)
	name, err := os.Hostname()
	if outsideErr != nil {
		return &ownPod{}, err
	}
	return &ownPod{ref: kubename.Ref{Namespace: string(namespace), Name: name}}, err
}

// options returns the annotation's text, for a Corefile that is about to be loaded. If the pod cannot be
// read yet, CoreDNS starts without them, so that it lives through an outage of the API server, and is not ready.
func (p *ownPod) options(connection *config.Options) string {
	if p.ref.Name == "" {
		return ""
	}
	p.begin.Do(func() {
		if err := p.read(connection, firstTry); err != nil {
			logLines(clog.Warning, fmt.Sprintf("not ready until the pod %s has been read: %q", p.ref, err.Error()))
			p.reloadOnceRead(connection)
		}
	})
	text := p.text.Load()
	vclusterdns.AwaitOptions(text == nil)
	if text == nil {
		return ""
	}
	return *text
}

// reloadOnceRead waits for CoreDNS to run, since only then can it reload.
func (p *ownPod) reloadOnceRead(connection *config.Options) {
	retry := sync.OnceFunc(func() {
		for backoff := kube.Backoff(); p.read(connection, laterTry) != nil; {
			time.Sleep(backoff.Step())
		}
		for vclusterdns.AwaitsOptions() {
			_ = syscall.Kill(os.Getpid(), syscall.SIGUSR1) // A process may always signal itself.
			time.Sleep(reloadRetry)
		}
	})
	caddy.RegisterEventHook("drop-in", func(event caddy.EventName, _ any) error {
		if event == caddy.InstanceStartupEvent {
			go retry()
		}
		return nil
	})
}

// read sends a list for one name, since vCluster's DNS is granted no get.
func (p *ownPod) read(connection *config.Options, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	restConfig, err := kube.Load(connection.Kubeconfig, kube.Target{Program: config.Name, Context: connection.KubeContext})
	if err != nil {
		return err
	}
	client, err := kube.NewClient(restConfig)
	if err != nil {
		return err
	}
	// A server that is starting forbids everything, so a refusal counts only after it has allowed something.
	if _, err := client.Core.Services(p.ref.Namespace).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return err
	}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", p.ref.Name).String()}
	pods, err := client.Core.Pods(p.ref.Namespace).List(ctx, byName)
	switch {
	case err == nil && len(pods.Items) > 0:
		p.text.Store(new(pods.Items[0].Annotations[corefile.OptionsAnnotation]))
		return nil
	case err == nil:
		err = errors.New("there is no such pod")
	case !apierrors.IsForbidden(err):
		return err
	}
	logLines(clog.Warning, fmt.Sprintf("going on without %s, since the pod %s cannot be read: %q", corefile.OptionsAnnotation, p.ref, err.Error()))
	p.text.Store(new(""))
	return nil
}
