// Package sidecar runs endpoint-sync's controller in vCluster's own control-plane pod.
//
// One loop reads the pod and vCluster's Secrets (observe.go), decides what follows from them
// (decide.go), starts or stops the controller (job.go), and says what it does (report.go). Nothing here
// ends the process: a container that is not running takes the vCluster's API out of its Service.
package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vclusterdns/vclusterdns/internal/controller"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

const (
	program = "endpoint-sync"
	// retryInterval paces whatever no watch announces, such as a port that has become free.
	retryInterval = 5 * time.Second
	namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

type sidecar struct {
	flags    settings.Flags
	monitor  *endpointsync.Monitor
	reporter *reporter
	wakeUp   chan struct{}

	listening bool
	// observer is nil, and host is zero, until the pod's credentials have been read.
	observer *observer
	host     cache.Cluster
	// running is nil in the states that write nothing.
	running *runningJob
}

// Run returns only when ctx has ended and nothing is being written.
func Run(ctx context.Context, flags settings.Flags) {
	s := &sidecar{
		flags:    flags,
		monitor:  new(endpointsync.Monitor),
		reporter: newReporter(prometheus.DefaultRegisterer),
		wakeUp:   make(chan struct{}, 1),
	}
	prometheus.MustRegister(s.monitor)
	defer s.setJob(ctx, nil)
	for ticks := time.Tick(retryInterval); ctx.Err() == nil; {
		s.sync(ctx)
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-s.wakeUp:
		}
	}
}

// wake asks for another pass of the loop. Many calls at once come to one pass.
func (s *sidecar) wake() {
	select {
	case s.wakeUp <- struct{}{}:
	default:
	}
}

// sync is one pass of the loop. It sends no request unless there is an Event to record.
func (s *sidecar) sync(ctx context.Context) {
	var f facts
	var problems []notice
	if err := s.connect(ctx); err != nil {
		f.missing = fmt.Sprintf("a service account, or else --host-kubeconfig and --pod: %v", err)
	} else {
		f, problems = s.observer.observe(ctx)
	}
	if err := s.listen(ctx); err != nil {
		problems = append(problems, notice{settings.CannotListen, fmt.Sprintf("there are no metrics: --listen: %v", err)})
	}

	d := decide(s.flags, f)
	d.problems = append(d.problems, problems...)
	s.setJob(ctx, d.job)
	if s.running != nil && s.running.released.Load() {
		d.state, d.message = settings.Released, "everything is vCluster's again; the container can be removed"
	}
	s.reporter.report(d)
	if f.self != nil {
		s.reporter.record(ctx, s.host.Core, f.self)
	}
}

// connect starts the observer, unless it runs already.
func (s *sidecar) connect(ctx context.Context) error {
	if s.observer != nil {
		return nil
	}
	pod, err := s.ownPod()
	if err != nil {
		return err
	}
	restConfig, err := kube.Load(s.flags.HostKubeconfig, kube.Target{Program: program})
	if err != nil {
		return err
	}
	s.host, err = endpointsync.ConnectHost(restConfig)
	if err != nil {
		return err
	}
	s.observer, err = startObserver(ctx, s.host, pod, s.wake)
	return err
}

// ownPod relies on vCluster's chart setting no hostname, so that the pod's name is its hostname.
func (s *sidecar) ownPod() (kubename.Ref, error) {
	if s.flags.Pod != (kubename.Ref{}) {
		return s.flags.Pod, nil
	}
	namespace, err := os.ReadFile(namespaceFile)
	if err != nil {
		return kubename.Ref{}, err
	}
	name, err := os.Hostname()
	return kubename.Ref{Namespace: strings.TrimSpace(string(namespace)), Name: name}, err
}

// listen starts the server of the metrics, unless it runs already.
func (s *sidecar) listen(ctx context.Context) error {
	if s.listening {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.flags.Listen)
	if err != nil {
		return err
	}
	s.listening = true
	go func() {
		// A readiness probe that failed would take the vCluster's API out of its Service.
		alwaysReady := func() error { return nil }
		if err := controller.ServeProbes(ctx, listener, alwaysReady, prometheus.DefaultGatherer); err != nil {
			slog.Error("the metrics are no longer served", "error", err)
		}
	}()
	return nil
}

// setJob makes this the job that runs. With nil, none does.
func (s *sidecar) setJob(ctx context.Context, j *job) {
	if s.running != nil {
		if reflect.DeepEqual(s.running.job, j) {
			return
		}
		s.running.stop()
		s.running = nil
	}
	if j != nil {
		s.running = s.startJob(ctx, j)
	}
}
