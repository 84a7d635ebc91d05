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
	// pacedRounds multiplies the rounds of the paced part, since a 99th percentile needs many samples.
	pacedRounds = 3
	startups    = 3
)

type bench struct {
	*options
	cores   *cores
	cluster *cluster
	random  *rand.Rand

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
	b.cluster, err = startCluster(ctx, o.paged)
	if err != nil {
		return nil, err
	}
	defer b.cluster.close()
	b.upstream, b.nodeHosts = upstream.Addr, filepath.Join(b.cluster.lab.Dir, "NodeHosts")
	version, errVersion := b.cluster.Client.Discovery().ServerVersion()
	etcd, errEtcd := b.cluster.store.Version(ctx)
	if err := errors.Join(errVersion, errEtcd, os.WriteFile(b.nodeHosts, nil, 0o600)); err != nil {
		return nil, err
	}

	r := &results{contenders: o.contenders(), setting: fmt.Sprintf("%s, %s, Kubernetes %s on etcd %s; %d rounds of %s",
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

func (b *bench) measure(ctx context.Context) (*atSize, error) {
	m := newAtSize(b.cluster.size)
	for i := 1; i < startups && b.wants(partStartup, m.size); i++ {
		if err := b.withServers(ctx, m, inside, func([]*server) error { return nil }); err != nil {
			return nil, err
		}
	}
	err := b.withServers(ctx, m, inside, func(servers []*server) error { return b.measureInside(ctx, m, servers) })
	for _, job := range []setup{withMap, onHost} {
		if err == nil && b.wants(partQuiet, m.size) && len(b.workloadsOf(job, partQuiet)) > 0 {
			err = b.withServers(ctx, m, job, func(servers []*server) error { return b.measureQueries(ctx, m, job, partQuiet, servers) })
		}
	}
	return m, err
}

// withServers runs measure on a server of each contender.
func (b *bench) withServers(ctx context.Context, m *atSize, job setup, measure func([]*server) error) (err error) {
	if job == onHost {
		if err := b.cluster.store.Load(ctx, b.cluster.twins); err != nil {
			return err
		}
		defer func() {
			for twin := range b.cluster.twins {
				err = errors.Join(err, b.cluster.store.Delete(ctx, twin))
			}
		}()
	}
	var servers []*server
	defer func() {
		for _, s := range servers {
			err = errors.Join(err, s.Stop())
		}
	}()
	for _, c := range b.contenders() {
		s, took, err := b.start(ctx, c, job)
		if err != nil {
			return err
		}
		servers = append(servers, s)
		if job == inside && b.wants(partStartup, m.size) {
			m.startup[c] = append(m.startup[c], took.Seconds())
		}
	}
	return measure(servers)
}

func (b *bench) measureInside(ctx context.Context, m *atSize, servers []*server) error {
	for _, part := range []struct {
		name    string
		measure func() error
	}{
		{partQuiet, func() error { return b.measureQueries(ctx, m, inside, partQuiet, servers) }},
		{partPaced, func() error { return b.measureQueries(ctx, m, inside, partPaced, servers) }},
		{partChurn, func() error { return b.measureUnderChurn(ctx, m, servers) }},
		{partFreshness, func() error { return b.measureFreshness(ctx, m, servers[:2]) }},
		{partRelist, func() error { return b.cluster.relist(ctx, m, servers) }},
	} {
		if b.wants(part.name, m.size) {
			log.Printf("%d Services: %s", m.size, part.name)
			if err := part.measure(); err != nil {
				return err
			}
		}
	}
	return b.saveProfile(ctx, servers[0], "heap?gc=1", "heap")
}

// workloadsOf returns the chosen workloads of a setup. The parts that take long have only two.
func (b *bench) workloadsOf(job setup, part string) []*workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool {
		return w.setup != job || !slices.Contains(b.workloads, w.name) || part != partQuiet && w.name != "service" && w.name != "backends"
	})
}

func (b *bench) measureFreshness(ctx context.Context, m *atSize, servers []*server) error {
	for i, s := range servers {
		// Churn uses the first two spare addresses, and each server needs one that it has not seen.
		delays, err := b.cluster.freshness(ctx, s, 2+i)
		if err != nil {
			return err
		}
		m.freshness[s.contender] = delays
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
		return b.measureQueries(ctx, m, inside, partChurn, servers)
	})
	return group.Wait()
}

func (b *bench) measureQueries(ctx context.Context, m *atSize, job setup, part string, servers []*server) error {
	for _, w := range b.workloadsOf(job, part) {
		all, cacheful, err := w.files(b.cluster)
		if err != nil {
			return err
		}
		runs, err := b.runRounds(ctx, part, all, cacheful, servers)
		if err != nil {
			return err
		}
		m.queries = append(m.queries, runs)
		if err := b.profileLoad(ctx, servers[0], all, part); err != nil {
			return err
		}
	}
	return nil
}

// runRounds has the servers take turns, so that the machine's drift falls on all alike.
func (b *bench) runRounds(ctx context.Context, part string, all, cacheful *questionFile, servers []*server) (*queryRuns, error) {
	speed, rounds := flatOut(b.duration), b.rounds
	if part == partPaced {
		speed, rounds = paced(b.duration), pacedRounds*b.rounds
	}
	for _, s := range servers {
		if _, err := b.load(ctx, s, all, flatOut(warmUp)); err != nil {
			return nil, err
		}
	}
	runs := &queryRuns{workload: all.workload, part: part, samples: map[contender][]sample{}}
	for round := range rounds {
		for turn := range servers {
			s := servers[(round+turn)%len(servers)] // Each goes first in turn.
			// Stock's cache may have expired while the others had their turns.
			if s.contender == stock {
				if _, err := b.load(ctx, s, cacheful, eachOnce()); err != nil {
					return nil, err
				}
			}
			measured, err := b.load(ctx, s, all, speed)
			if err != nil {
				return nil, err
			}
			runs.samples[s.contender] = append(runs.samples[s.contender], measured)
		}
	}
	return runs, nil
}

func (b *bench) profileLoad(ctx context.Context, s *server, w *questionFile, part string) error {
	if b.profiles == "" || part == partPaced {
		return nil
	}
	name := "cpu-" + w.name + "-" + part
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
