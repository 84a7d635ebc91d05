package endpointsync

import (
	"context"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// withLease calls work, and with LeaderElect only once it holds the vCluster's Lease. work's context
// ends if the Lease is lost. The Lease is given up only after work has returned, so that two
// processes never write at once. If ctx ends first, work is not called.
func (o Options) withLease(ctx context.Context, work func(context.Context)) {
	if !o.LeaderElect {
		work(ctx)
		return
	}
	if o.OwnAPIServer {
		var stop context.CancelFunc
		ctx, stop = whileUp(ctx, o.Virtual.Health)
		defer stop()
	}
	if ctx.Err() != nil {
		return
	}
	hostname, _ := os.Hostname() // It only helps a reader; the UUID makes the identity unique.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: o.VCluster.Namespace, Name: config.LeaseName(o.VCluster)},
		Client:     o.Host.Leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
	}
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		panic(err) // Only the constants above could cause it.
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
	case term := <-elected:
		term, cancel := context.WithCancel(term)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		slog.Info("leading", "lease", lock.Describe())
		defer slog.Info("no longer leading", "lease", lock.Describe())
		work(term)
	}
}

// whileUp waits until an API server answers, and returns a context that ends when it no longer does.
func whileUp(ctx context.Context, health *kube.Health) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	await := func(up bool) {
		_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(context.Context) (bool, error) { return health.Up() == up, nil })
	}
	await(true)
	go func() {
		await(false)
		stop()
	}()
	return ctx, stop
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
