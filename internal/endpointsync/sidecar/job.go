package sidecar

import (
	"context"
	"log/slog"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// job is all that a run of the controller depends on, besides the flags. When any of it changes, the
// controller starts anew.
type job struct {
	vcluster    vcluster.ID
	release     bool
	mappings    config.Config
	domain      string
	grantHint   string
	kubeconfig  []byte
	server      string // empty for the kubeconfig's own
	leaderElect bool
}

// runningJob is a job that has been started.
type runningJob struct {
	*job
	cancel   context.CancelFunc
	done     chan struct{}
	released atomic.Bool
}

func (s *sidecar) startJob(ctx context.Context, j *job) *runningJob {
	ctx, cancel := context.WithCancel(ctx)
	running := &runningJob{job: j, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(running.done)
		err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
			err := s.runJob(ctx, j)
			if err != nil && ctx.Err() == nil {
				slog.Warn("trying again in "+retryInterval.String(), "error", err)
			}
			return err == nil, nil
		})
		running.released.Store(j.release && err == nil)
		s.wake()
	}()
	return running
}

// stop returns once nothing is being written.
func (r *runningJob) stop() {
	r.cancel()
	<-r.done
}

func (s *sidecar) runJob(ctx context.Context, j *job) error {
	virtual, err := connectVirtual(j.kubeconfig, j.server)
	if err != nil {
		return err
	}
	options := endpointsync.Options{
		VCluster:        j.vcluster,
		Host:            s.host,
		Virtual:         virtual,
		LeaderElect:     j.leaderElect,
		OwnAPIServer:    true,
		RescueEndpoints: s.flags.RescueEndpoints,
		ToHost:          true, // also without a list, to remove what an earlier --mappings published
		HostDomain:      s.flags.HostDomain,
		VirtualDomain:   j.domain,
		GrantHint:       j.grantHint,
	}
	if j.release {
		return endpointsync.Release(ctx, options)
	}
	endpointsync.Run(ctx, endpointsync.Settings{Options: options, Mappings: j.mappings}, nil, s.monitor)
	return nil
}

// connectVirtual sends no request.
func connectVirtual(kubeconfig []byte, server string) (cache.Cluster, error) {
	parsed, err := kube.ParseKubeconfig(kubeconfig)
	if err != nil {
		return cache.Cluster{}, err
	}
	restConfig, err := parsed.RESTConfig(kube.Target{Program: program, Server: server})
	if err != nil {
		return cache.Cluster{}, err
	}
	return endpointsync.ConnectVirtual(restConfig)
}
