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
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	// patience bounds each wait. An API server is slow to start with 100,000 Services.
	patience    = 15 * time.Minute
	warmUp      = 200 * time.Millisecond
	profileTime = 5 * time.Second
)

type bench struct {
	*options
	cores          *cores
	cluster, small *cluster
	random         *rand.Rand

	binary, dnsperf, nodeHosts, upstream string
}

// run returns what it has measured, even with an error.
func run(ctx context.Context, o *options) (*results, error) {
	b := &bench{options: o, random: rand.New(rand.NewPCG(5, 6))} //nolint:gosec // picks the answers to check
	var errs [3]error
	b.binary, errs[0] = lab.ReleaseBinary(ctx, "coredns")
	b.dnsperf, errs[1] = lab.Program(ctx, "dnsperf")
	b.cores, errs[2] = divideCores()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	upstream, err := lab.StartUpstream()
	if err != nil {
		return nil, err
	}
	defer upstream.Close()
	if b.cluster, err = startCluster(ctx); err != nil {
		return nil, err
	}
	defer b.cluster.close()
	b.upstream, b.nodeHosts = upstream.Addr, filepath.Join(b.cluster.lab.Dir, "NodeHosts")
	version, errVersion := b.cluster.Client.Discovery().ServerVersion()
	etcd, errEtcd := b.cluster.store.Version(ctx)
	if err := errors.Join(errVersion, errEtcd, os.WriteFile(b.nodeHosts, nil, 0o600)); err != nil {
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
		if o.doc != "" { // after each size, so that a run that is cut short leaves the smaller ones
			if err := r.publish(o.doc); err != nil {
				return r, err
			}
		}
	}
	log.Print("done")
	return r, nil
}

// fleet has nil for a server that does not run at this size.
type fleet [contenders]*server

func (f *fleet) pick(some ...contender) (running []*server) {
	for _, c := range some {
		if f[c] != nil {
			running = append(running, f[c])
		}
	}
	return running
}

func (b *bench) measure(ctx context.Context) (_ *atSize, err error) {
	m := &atSize{size: b.cluster.size}
	all := slices.Clone(compared)
	if b.measuresGrowth(m.size) {
		if b.small, err = startCluster(ctx); err != nil {
			return nil, err
		}
		defer b.small.close()
		if err := b.small.grow(ctx, smallSize); err != nil {
			return nil, err
		}
		all = append(all, oursSmall, oursSmallBatched)
	}
	var servers fleet
	defer func() {
		for _, s := range servers.pick(all...) {
			err = errors.Join(err, s.Stop())
		}
	}()
	log.Printf("%d Services: start-up", m.size)
	for _, c := range all {
		var took time.Duration
		if servers[c], took, err = b.start(ctx, c); err != nil {
			return nil, err
		}
		if b.wants(partStartup, m.size) {
			m.startup[c] = series{took.Seconds()}
		}
	}

	for _, part := range []struct {
		name    string
		measure func() error
	}{
		{partQuiet, func() error { return b.measureQueries(ctx, m, partQuiet, servers.pick(all...)) }},
		{partPaced, func() error { return b.measureQueries(ctx, m, partPaced, servers.pick(compared...)) }},
		{partChurn, func() error {
			return b.measureUnderChurn(ctx, m, servers.pick(ours, oursBatched, oursSmall, oursSmallBatched))
		}},
		{partFreshness, func() error { return b.measureFreshness(ctx, m, servers.pick(ours, stock)) }},
		{partRelist, func() error { return b.cluster.relist(ctx, m, servers.pick(compared...)) }},
	} {
		if b.wants(part.name, m.size) {
			log.Printf("%d Services: %s", m.size, part.name)
			if err := part.measure(); err != nil {
				return nil, err
			}
		}
	}
	return m, b.saveProfile(ctx, servers[ours], "heap?gc=1", "heap")
}

func (b *bench) measureFreshness(ctx context.Context, m *atSize, servers []*server) (err error) {
	for _, s := range servers {
		if m.freshness[s.contender], err = b.cluster.freshness(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureUnderChurn(ctx context.Context, m *atSize, servers []*server) error {
	group, ctx := errgroup.WithContext(ctx)
	churning, stop := context.WithCancel(ctx)
	group.Go(func() (err error) {
		m.churnRate, err = b.cluster.churn(churning)
		return err
	})
	group.Go(func() error {
		defer stop()
		return b.measureQueries(ctx, m, partChurn, servers)
	})
	return group.Wait()
}

func (b *bench) measureQueries(ctx context.Context, m *atSize, part string, servers []*server) (err error) {
	speed := flatOut(b.duration)
	if part == partPaced {
		speed = paced(b.duration)
	}
	for _, name := range b.workloads {
		row := &queryRuns{workload: name, part: part}
		workloads := map[*cluster]*workload{}
		for _, s := range servers {
			if workloads[s.cluster] == nil {
				if workloads[s.cluster], err = newWorkload(name, s.cluster); err != nil {
					return err
				}
			}
			if _, err := b.load(ctx, s, workloads[s.cluster], flatOut(warmUp)); err != nil {
				return err
			}
		}
		for round := range b.rounds {
			for turn := range servers {
				s := servers[(round+turn)%len(servers)] // each goes first in turn
				measured, err := b.takeTurn(ctx, s, workloads[s.cluster], speed)
				if err != nil {
					return err
				}
				row.samples[s.contender] = append(row.samples[s.contender], measured)
			}
		}
		m.queries = append(m.queries, row)
		for _, s := range servers {
			if err := b.profileLoad(ctx, s, workloads[s.cluster], part); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeTurn first refills stock's cache, which has expired while the other servers had their turns.
func (b *bench) takeTurn(ctx context.Context, s *server, w *workload, speed pace) (sample, error) {
	if s.isStock() {
		if _, err := b.load(ctx, s, w.cacheful, eachOnce()); err != nil {
			return sample{}, err
		}
	}
	return b.load(ctx, s, w, speed)
}

func (b *bench) profileLoad(ctx context.Context, s *server, w *workload, part string) error {
	if b.profiles == "" || part == partPaced || s.contender != ours && s.contender != oursBatched {
		return nil
	}
	name := "cpu-" + w.name + "-" + part
	if s.isBatched() {
		name += "-udpbatch"
	}
	var group errgroup.Group
	group.Go(func() error {
		return b.saveProfile(ctx, s, fmt.Sprintf("profile?seconds=%.0f", profileTime.Seconds()), name)
	})
	_, err := b.load(ctx, s, w, flatOut(profileTime))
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
