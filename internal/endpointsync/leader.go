package endpointsync

import (
	"context"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// leaderLock returns the vCluster's Lease, to be held under a name that no other process has.
func leaderLock(host *kube.Client, vc vcluster.ID) (resourcelock.Interface, error) {
	hostname, _ := os.Hostname()
	leases, err := coordinationclient.NewForConfigAndClient(host.Config, host.HTTP)
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: vc.Namespace, Name: config.LeaseName(vc)},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
	}, err
}

// leadOnce waits for the lock and runs work, whose context ends if the lock is lost. The lock is
// given up only after work has returned, so that two processes never write at once.
func leadOnce(ctx context.Context, lock resourcelock.Interface, work func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-over
		if elector.IsLeader() {
			handBack(context.WithoutCancel(ctx), lock)
		}
	}()

	select {
	case <-ctx.Done():
		return ctx.Err()
	case term := <-elected:
		term, cancel := context.WithCancel(term)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		slog.Info("leading", "lease", lock.Describe())
		defer slog.Info("no longer leading", "lease", lock.Describe())
		return work(term)
	}
}

// handBack spares the next leader the wait for the lock to run out. client-go's ReleaseOnCancel
// would do this before it ends the term, so a leader cut off from the host would outstay its Lease.
func handBack(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	held, _, err := lock.Get(ctx)
	if err == nil && held.HolderIdentity == lock.Identity() {
		held.HolderIdentity, held.LeaseDurationSeconds = "", 1
		err = lock.Update(ctx, *held)
	}
	if err != nil {
		slog.Warn("cannot hand the Lease back, so it will run out", "lease", lock.Describe(), "error", err)
	}
}
