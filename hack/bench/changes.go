//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	churnPerSecond  = 200
	freshnessWrites = 500
	writesPerSecond = 50
)

// churn moves one backend after another to a new address until ctx ends, and returns how many a
// second it moved. It writes to etcd: the servers get the same events, and the API server takes
// less of dnsperf's core.
func (c *cluster) churn(ctx context.Context) (perSecond float64, err error) {
	random := rand.New(rand.NewPCG(3, 4)) //nolint:gosec // every run makes the same changes
	pace := rate.NewLimiter(churnPerSecond, churnPerSecond/10)
	spare := map[service]int{}
	began, changes := time.Now(), 0
	for ; pace.Wait(ctx) == nil; changes++ {
		s := service(random.IntN(c.size))
		for s.isAlias() {
			s = service(random.IntN(c.size))
		}
		spare[s] ^= 1
		if err := c.store.Put(context.WithoutCancel(ctx), c.slice(s, spare[s])); err != nil {
			return 0, err
		}
	}
	return float64(changes) / time.Since(began).Seconds(), nil
}

// freshness moves backends through the API. For each it returns the milliseconds from sending the
// write to the first answer with the new address.
func (c *cluster) freshness(ctx context.Context, s *server, spare int) (series, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	delays := make(series, freshnessWrites)
	pace := rate.NewLimiter(writesPerSecond, 1)
	group, ctx := errgroup.WithContext(ctx)
	for i := 0; i < len(delays) && pace.Wait(ctx) == nil; i++ {
		group.Go(func() error {
			took, err := c.timeMove(ctx, s, serviceAt(i/withClusterIP, i%withClusterIP), spare)
			delays[i] = took.Seconds() * 1000
			return err
		})
	}
	paced := ctx.Err()
	return delays, errors.Join(group.Wait(), paced)
}

func (c *cluster) timeMove(ctx context.Context, s *server, moved service, spare int) (time.Duration, error) {
	slice := c.slice(moved, spare)
	addr := slice.Endpoints[0].Addresses[0]
	expect := func(want string) error {
		reply, err := lab.Query(ctx, "udp", s.Addr, strings.ReplaceAll(addr, ".", "-")+"."+moved.dnsName(), dns.TypeA)
		if err != nil {
			return err
		}
		return lab.Expect(reply, want)
	}
	if err := expect("NXDOMAIN -"); err != nil {
		return 0, err
	}
	began := time.Now()
	if _, err := c.Client.DiscoveryV1().EndpointSlices(slice.Namespace).Update(ctx, slice, metav1.UpdateOptions{}); err != nil {
		return 0, err
	}
	return timeUntil(ctx, began, func() error { return expect("NOERROR " + addr) })
}

// relist makes the servers list everything again, and records each one's peak of memory meanwhile.
// A Service and a slice are deleted where no watch can see it, so only a finished list shows it.
func (c *cluster) relist(ctx context.Context, m *atSize, servers []*server) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	deleted, emptied := serviceAt(0, 0), serviceAt(0, headlessSlot)
	for _, s := range servers {
		if err := resetPeak(s.PID()); err != nil {
			return err
		}
	}
	c.Kill()
	err := errors.Join(c.store.Delete(ctx, c.service(deleted)), c.store.Delete(ctx, c.slice(emptied, 0)), c.ExpireWatches(ctx))
	if err != nil {
		return err
	}
	for _, s := range servers {
		err := s.WaitFor(ctx, func() error {
			return errors.Join(
				question{deleted.dnsName(), dns.TypeA, nowhere}.verify(ctx, s.Addr),
				question{emptied.dnsName(), dns.TypeA, nowhere}.verify(ctx, s.Addr))
		})
		if err != nil {
			return err
		}
		used, err := readMemory(s.PID())
		if err != nil {
			return err
		}
		m.relistPeak[s.contender] = series{used.peak}
	}
	return errors.Join(c.store.Put(ctx, c.service(deleted)), c.store.Put(ctx, c.slice(emptied, 0)))
}
