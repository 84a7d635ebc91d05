package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Values for Options.ServiceRange.
const (
	// ScenarioRange is dual-stack, as in test/scenario.
	ScenarioRange = "10.96.0.0/16,fd00:96::/112"
	// LoopbackRange lets a test's server listen on a ClusterIP, on Linux.
	LoopbackRange = "127.96.0.0/16"
	// LargeRange has room for a million Services, and holds the scenario's addresses.
	LargeRange = "10.96.0.0/12,fd00:96::/108"
)

// relaxedGC trades the control plane's memory for CPU time, which tests are shorter of.
const relaxedGC = "GOGC=300"

// Options says which lab to start. The zero value is a host cluster alone.
type Options struct {
	// VClusters lists the vClusters, each as HOST_NS/NAME.
	VClusters []string
	// ServiceRange is every cluster's Service range, IPv4 first. The default is ScenarioRange.
	ServiceRange string
	// NoControllers leaves out kube-controller-manager: nothing then makes endpoints, collects
	// garbage or finishes the deletion of a namespace.
	NoControllers bool
	// NoSyncer leaves out the stand-ins for the syncer and the kubelet, and their watches.
	NoSyncer bool
	// RecentEtcd runs an etcd on which the API servers stream their lists. conda-forge's is too old, so
	// without this the lists come in pages.
	RecentEtcd bool
	// Audit records every write, for Cluster.Writes.
	Audit bool
	// RealNode readies the host for a real kubelet, in place of the stand-in: the API servers listen
	// on NodeAddr too, and pods get controllers and tokens. It needs [Seal]; package node sets it.
	RealNode bool
}

// Lab is a running host cluster and its vClusters.
type Lab struct {
	Host      *Cluster
	VClusters []*VCluster // in the order of Options.VClusters
	Dir       string      // a temporary directory, removed with the lab

	options   Options
	ranges    []netip.Prefix
	programs  map[string]string
	etcd      *etcd
	kubelet   *kubelet
	removeDir func()

	// The stand-ins run until stop is called.
	background context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup

	mu      sync.Mutex
	servers []*Cluster
}

// Start starts a lab and waits until it has settled. The first time on a machine it may have to
// install the control plane; see [Program].
func Start(ctx context.Context, options Options) (*Lab, error) {
	options.ServiceRange = cmp.Or(options.ServiceRange, ScenarioRange)
	if options.RealNode && !Sealed() {
		return nil, errors.New("RealNode needs a process that Seal has started")
	}
	l := &Lab{options: options, programs: map[string]string{}}
	for cidr := range strings.SplitSeq(options.ServiceRange, ",") {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return nil, fmt.Errorf("ServiceRange: %w", err)
		}
		l.ranges = append(l.ranges, prefix)
	}
	for _, name := range options.VClusters {
		id, err := vcluster.ParseID(name)
		if err != nil {
			return nil, fmt.Errorf("VClusters: %w", err)
		}
		l.VClusters = append(l.VClusters, &VCluster{ID: id})
	}
	var err error
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if l.programs[name], err = Program(ctx, name); err != nil {
			return nil, err
		}
	}
	if options.RecentEtcd {
		if l.programs["etcd"], err = Program(ctx, "recent-etcd"); err != nil {
			return nil, err
		}
	}
	if l.Dir, l.removeDir, err = tempDir(); err != nil {
		return nil, err
	}
	l.background, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := l.start(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context) (err error) {
	if l.etcd, err = startEtcd(ctx, l.programs["etcd"], l.Dir); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		l.Host, err = l.startCluster(groupCtx, hostCluster, nil, l.ranges[0].Addr().Next())
		return err
	})
	for i, v := range l.VClusters {
		group.Go(func() (err error) {
			name := v.ID.Name + "." + v.ID.Namespace
			apiIP, _ := l.fixedAddresses(i)
			v.Cluster, err = l.startCluster(groupCtx, name, []string{v.ID.Name, name, "*." + name + ".nodes.vcluster.com"}, apiIP)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !l.options.NoSyncer && !l.options.RealNode {
		if l.kubelet, err = l.startKubelet(); err != nil {
			return err
		}
	}
	for i, v := range l.VClusters {
		if err := v.install(ctx, i); err != nil {
			return fmt.Errorf("install the vCluster %s: %w", v.ID, err)
		}
	}
	for _, c := range l.clusters() {
		if err := c.waitForControllers(ctx); err != nil {
			return err
		}
	}
	return l.Settle(ctx)
}

func (l *Lab) clusters() []*Cluster {
	clusters := []*Cluster{l.Host}
	for _, v := range l.VClusters {
		clusters = append(clusters, v.Cluster)
	}
	return clusters
}

// Close ends the lab's own processes and removes its files.
func (l *Lab) Close() {
	l.stop()
	l.running.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.servers {
		c.Kill()
	}
	if l.etcd != nil && l.etcd.Process != nil {
		l.etcd.Kill()
	}
	l.removeDir()
}
