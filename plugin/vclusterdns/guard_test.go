package vclusterdns

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func keyOf(tenant, name string) lookupKey {
	return lookupKey{lookupTarget: lookupTarget{tenant: tenant, name: name}}
}

func answersAfter(delay time.Duration) func() (*dns.Msg, error) {
	return func() (*dns.Msg, error) {
		time.Sleep(delay)
		return new(dns.Msg), nil
	}
}

// neverAnswers takes as long as forward does to give up.
func neverAnswers() (*dns.Msg, error) {
	time.Sleep(6 * time.Second)
	return nil, errTimeout
}

// withGuard runs a test on a fake clock, and checks that its questions leave nothing behind.
func withGuard(t *testing.T, test func(t *testing.T, g *lookupGuard, clients *sync.WaitGroup)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		g, clients := newLookupGuard(), &sync.WaitGroup{}
		test(t, g, clients)
		clients.Wait()
		left := len(g.flights) + len(g.byTarget.of) + len(g.waiting.of) + g.waiting.total
		for _, pool := range g.running {
			left += len(pool.of) + pool.total
		}
		if left > 0 {
			t.Errorf("left behind: %+v", g)
		}
	})
}

func TestIdenticalQuestionsShareOneSlowLookup(t *testing.T) {
	withGuard(t, func(t *testing.T, g *lookupGuard, clients *sync.WaitGroup) {
		var lookups, answered atomic.Int64
		for range 400 {
			clients.Go(func() {
				reply, _ := g.do(keyOf("t", "slow."), func() (*dns.Msg, error) {
					lookups.Add(1)
					return answersAfter(1200 * time.Millisecond)()
				})
				if reply != nil {
					answered.Add(1)
				}
			})
		}
		if clients.Wait(); lookups.Load() != 1 || answered.Load() != 400 {
			t.Errorf("%d lookups answered %d questions", lookups.Load(), answered.Load())
		}
	})
}

func TestALookupThatWaitsForItselfTimesOutAndIsHeldDown(t *testing.T) {
	withGuard(t, func(t *testing.T, g *lookupGuard, _ *sync.WaitGroup) {
		rounds, key := 0, keyOf("t", "loop.")
		var again func() (*dns.Msg, error)
		again = func() (*dns.Msg, error) {
			rounds++
			return g.do(key, again)
		}
		for range 2 {
			if _, err := g.do(key, again); !errors.Is(err, errTimeout) || rounds != 1 {
				t.Errorf("got %v after %d rounds", err, rounds)
			}
		}
		time.Sleep(holdDown)
		if _, err := g.do(key, answersAfter(0)); err != nil {
			t.Errorf("after the hold-down: %v", err)
		}
	})
}

func TestDeadTargetsCostNoHealthyOneItsAnswers(t *testing.T) {
	for _, dead := range []int{50, 500, 5000} {
		withGuard(t, func(t *testing.T, g *lookupGuard, clients *sync.WaitGroup) {
			var pending, most, failed atomic.Int64
			ask := func(key lookupKey, delay time.Duration) {
				clients.Go(func() {
					if _, err := g.do(key, answersAfter(delay)); err != nil {
						failed.Add(1)
					}
				})
			}
			// 2,000 questions a second, for two rounds of timeouts.
			for i := range 16_000 {
				if i%100 == 0 {
					ask(keyOf("noisy", "healthy."), 10*time.Millisecond)
					ask(keyOf("noisy", "healthy."), 10*time.Millisecond)
					ask(keyOf("quiet", "slow."), 1200*time.Millisecond)
					ask(keyOf("quiet", fmt.Sprint(i, ".new.")), 10*time.Millisecond)
				}
				clients.Go(func() {
					most.Store(max(most.Load(), pending.Add(1)))
					defer pending.Add(-1)
					_, _ = g.do(keyOf("noisy", fmt.Sprint(i%dead, ".dead.")), neverAnswers)
				})
				time.Sleep(time.Second / 2000)
			}
			if clients.Wait(); failed.Load() > 0 || most.Load() > int64(maxWaiters+unknown.maxLookups()/2+silent.maxLookups()) {
				t.Errorf("beside %d dead targets %d good questions failed, and %d were pending at once", dead, failed.Load(), most.Load())
			}
		})
	}
}

func TestOneTargetHasFewLookupsHoweverItIsAsked(t *testing.T) {
	withGuard(t, func(t *testing.T, g *lookupGuard, clients *sync.WaitGroup) {
		var refused atomic.Int64
		for size := range uint16(100) {
			key := keyOf("t", "dead.")
			key.size = size
			clients.Go(func() {
				if _, err := g.do(key, neverAnswers); errors.Is(err, errOverloaded) {
					refused.Add(1)
				}
			})
		}
		if clients.Wait(); refused.Load() != 100-maxLookupsPerTarget {
			t.Errorf("%d of 100 were refused", refused.Load())
		}
	})
}

func TestAPanicReleasesTheWaiters(t *testing.T) {
	withGuard(t, func(t *testing.T, g *lookupGuard, clients *sync.WaitGroup) {
		clients.Go(func() {
			defer func() { _ = recover() }()
			_, _ = g.do(keyOf("t", "bad."), func() (*dns.Msg, error) {
				time.Sleep(time.Second)
				panic("a plugin's")
			})
		})
		synctest.Wait()
		if reply, err := g.do(keyOf("t", "bad."), answersAfter(0)); reply != nil || err == nil {
			t.Errorf("got %v, %v", reply, err)
		}
	})
}
