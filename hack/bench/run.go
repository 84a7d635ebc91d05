//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	// patience bounds each wait. An API server is slow to start with 100,000 Services.
	patience    = 15 * time.Minute
	warmUp      = 300 * time.Millisecond
	profileTime = 5 * time.Second
	maxStartups = 3
)

type bench struct {
	*options
	cores                            *cores
	cluster                          *cluster
	binary, dnsperf, kubeconfig, dir string
	random                           *rand.Rand
}

// run returns what it has measured, even with an error.
func run(ctx context.Context, o *options) (*results, error) {
	b := &bench{options: o, random: rand.New(rand.NewPCG(5, 6))} //nolint:gosec // picks the answers to check
	var errs [3]error
	b.binary, errs[0] = lab.ReleaseBinary(ctx, "bench/coredns")
	b.dnsperf, errs[1] = lab.Program(ctx, "dnsperf")
	b.cores, errs[2] = divideCores()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	env, err := lab.Start(ctx, lab.Options{ServiceRange: lab.LargeRange, NoControllers: true, NoSyncer: true})
	if err != nil {
		return nil, err
	}
	defer env.Close()
	account, err := env.Host.CoreDNSAccount(ctx)
	if err != nil {
		return nil, err
	}
	b.kubeconfig, b.dir = account.Kubeconfig, env.Dir
	version, err := env.Host.Client.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	if b.cluster, err = openCluster(ctx, env.Host); err != nil {
		return nil, err
	}
	defer b.cluster.store.Close()
	etcd, err := b.cluster.store.Version(ctx)
	if err != nil {
		return nil, err
	}

	r := &results{setting: fmt.Sprintf("%s, %s, Kubernetes %s on etcd %s; %d rounds of %s",
		b.cores.describe(), runtime.Version(), version.GitVersion, etcd, o.rounds, o.duration)}
	for _, size := range o.sizes {
		log.Printf("%d Services: loading", size)
		if err := b.cluster.grow(ctx, size); err != nil {
			return r, fmt.Errorf("load %d Services: %w", size, err)
		}
		measured, err := b.measure(ctx)
		if err != nil {
			return r, fmt.Errorf("at %d Services: %w", size, err)
		}
		r.sizes = append(r.sizes, measured)
	}
	log.Print("done")
	return r, nil
}

func (b *bench) measure(ctx context.Context) (_ *atSize, err error) {
	m := &atSize{size: b.cluster.size}
	var servers [contenders]*server
	defer func() {
		for _, s := range servers {
			if s != nil {
				err = errors.Join(err, s.Stop())
			}
		}
	}()
	if err := b.startAll(ctx, &servers, m); err != nil {
		return nil, err
	}
	if b.wants(partQuiet) {
		if err := b.measureQueries(ctx, servers, m, false); err != nil {
			return nil, err
		}
	}
	if b.wants(partChurn) {
		if err := b.measureUnderChurn(ctx, servers, m); err != nil {
			return nil, err
		}
	}
	if err := b.saveProfile(ctx, servers[ours], "heap?gc=1", "heap"); err != nil {
		return nil, err
	}
	if b.wants(partFreshness) {
		log.Printf("%d Services: write to answer", m.size)
		for _, s := range servers[:floor] {
			if m.freshness[s.contender], err = b.cluster.freshness(ctx, s); err != nil {
				return nil, err
			}
		}
	}
	if b.wants(partRelist) {
		log.Printf("%d Services: relist", m.size)
		m.relistPeak, err = b.cluster.relist(ctx, servers[:floor])
	}
	return m, err
}

// startAll starts the servers in turn, several times if start-up is measured, and keeps the last.
func (b *bench) startAll(ctx context.Context, servers *[contenders]*server, m *atSize) error {
	log.Printf("%d Services: start-up", m.size)
	rounds := 1
	if b.wants(partStartup) {
		rounds = min(b.rounds, maxStartups)
	}
	for range rounds {
		for c := range contenders {
			if old := servers[c]; old != nil {
				if err := old.Stop(); err != nil {
					return err
				}
			}
			s, took, err := b.start(ctx, c)
			if servers[c] = s; err != nil {
				return err
			}
			m.startup[c] = append(m.startup[c], took.Seconds())
		}
	}
	return nil
}

func (b *bench) measureUnderChurn(ctx context.Context, servers [contenders]*server, m *atSize) error {
	group, ctx := errgroup.WithContext(ctx)
	churning, stop := context.WithCancel(ctx)
	group.Go(func() (err error) {
		m.churnRate, err = b.cluster.churn(churning)
		return err
	})
	group.Go(func() error {
		defer stop()
		return b.measureQueries(ctx, servers, m, true)
	})
	return group.Wait()
}

func (b *bench) measureQueries(ctx context.Context, servers [contenders]*server, m *atSize, churn bool) error {
	for _, name := range b.workloads {
		row := &queryRuns{workload: name, churn: churn}
		log.Printf("%d Services: %s, %s", m.size, name, row.condition())
		w, err := newWorkload(name, m.size, b.dir)
		if err != nil {
			return err
		}
		for _, s := range servers {
			if _, err := b.load(ctx, s, w, warmUp); err != nil {
				return err
			}
		}
		for round := range b.rounds {
			for turn := range servers {
				s := servers[(round+turn)%len(servers)] // each goes first in turn
				measured, err := b.load(ctx, s, w, b.duration)
				if err != nil {
					return err
				}
				row.samples[s.contender] = append(row.samples[s.contender], measured)
			}
		}
		m.queries = append(m.queries, row)
		if err := b.profileLoad(ctx, servers[ours], w, "cpu-"+name+"-"+row.condition()); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) profileLoad(ctx context.Context, s *server, w *workload, name string) error {
	if b.profiles == "" {
		return nil
	}
	var group errgroup.Group
	group.Go(func() error {
		return b.saveProfile(ctx, s, fmt.Sprintf("profile?seconds=%.0f", profileTime.Seconds()), name)
	})
	_, err := b.load(ctx, s, w, profileTime)
	return errors.Join(err, group.Wait())
}

func (b *bench) saveProfile(ctx context.Context, s *server, request, name string) error {
	if b.profiles == "" {
		return nil
	}
	profile, err := lab.Get(ctx, "http://"+s.PprofAddr+"/debug/pprof/"+request)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(b.profiles, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.profiles, fmt.Sprintf("%d-%s.pprof", b.cluster.size, name)), []byte(profile), 0o600)
}
