package vclusterdns

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

const (
	// maxWait is how long after a lookup began others wait for it. It outlasts a forwarder's
	// first retry, and ends a loop through another server before a client gives up.
	maxWait = 3 * time.Second
	// holdDown is how long a timeout is repeated with no new lookup, as RFC 9520 asks. Without
	// it, the other server's last retry could start a loop again.
	holdDown = time.Second

	maxLookupsPerTarget = 16
	maxWaitersPerLookup = 512
	maxWaiters          = 1024
	maxKnownTargets     = 4096
)

var (
	errTimeout    = errors.New("no reply in time")
	errOverloaded = errors.New("too many lookups are pending")
)

// health is how a target's last lookups ended.
type health uint8

const (
	unknown health = iota
	answering
	silent
	healths
)

// maxLookups is how many lookups may run for targets of this health. Each has its own pool, so
// that dead targets cannot use up the share of those that answer.
func (h health) maxLookups() int { return [healths]int{unknown: 1536, answering: 1024, silent: 128}[h] }

// lookupGuard lets identical questions share one lookup, and bounds the lookups and the questions
// that wait for them, each of which holds a goroutine.
//
// A loop through another server comes back as a new question from a new client. It joins the
// lookup that caused it, so it cannot multiply, and ends as a timeout.
type lookupGuard struct {
	mu       sync.Mutex
	flights  map[lookupKey]*flight
	byTarget counts[lookupTarget]
	// running counts lookups, and waiting the questions that share them, by tenant.
	running [healths]counts[string]
	waiting counts[string]
	history *simplelru.LRU[lookupTarget, lastLookup]
}

type lookupTarget struct {
	tenant, name string
	qtype        uint16
	via          resolve.Via
	// client is the address that asked, if the reply may depend on it.
	client string
}

// lookupKey holds all of a question that the reply to its lookup depends on.
type lookupKey struct {
	lookupTarget
	size                                uint16
	dnssec, checkingDisabled, recursion bool
}

type lastLookup struct {
	health   health
	timedOut time.Time
}

// flight is a lookup that is running.
type flight struct {
	began   time.Time
	pool    health
	waiters int
	// released is closed when the lookup ends or its waiters are shed, once reply and err are set.
	released chan struct{}
	closed   bool
	reply    *dns.Msg
	err      error
}

func newLookupGuard() *lookupGuard {
	history, _ := simplelru.NewLRU[lookupTarget, lastLookup](maxKnownTargets, nil) // fails only for a size below one
	return &lookupGuard{flights: map[lookupKey]*flight{}, history: history}
}

// do returns the result of lookup, or of an identical one that is running. The reply is shared.
func (g *lookupGuard) do(key lookupKey, lookup func() (*dns.Msg, error)) (reply *dns.Msg, err error) {
	f, leads, err := g.enter(key)
	switch {
	case err != nil:
		return nil, err
	case !leads:
		return g.wait(key, f)
	}
	// If the lookup panics, the server recovers, and the waiters get this error.
	err = errors.New("the lookup panicked")
	defer func() { g.finish(key, f, reply, err) }()
	return lookup()
}

// isAnswering reports whether the last lookup of a target got a reply in time.
func (g *lookupGuard) isAnswering(target lookupTarget) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	last, _ := g.history.Peek(target)
	return last.health == answering
}

// enter joins the flight that is running for a key, or starts one, which the caller then leads.
func (g *lookupGuard) enter(key lookupKey) (f *flight, leads bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if running := g.flights[key]; running != nil {
		return running, false, g.join(key, running)
	}
	last, _ := g.history.Get(key.lookupTarget)
	pool := &g.running[last.health]
	// A tenant takes no more than it leaves free, so there is always room for one more tenant.
	free := last.health.maxLookups() - pool.total
	full := pool.of[key.tenant] >= free || g.byTarget.of[key.lookupTarget] >= maxLookupsPerTarget
	switch {
	case last.health == silent && full || time.Since(last.timedOut) < holdDown:
		return nil, false, errTimeout
	case full:
		return nil, false, errOverloaded
	}
	f = &flight{began: time.Now(), pool: last.health, released: make(chan struct{})}
	g.flights[key] = f
	pool.add(key.tenant, 1)
	g.byTarget.add(key.lookupTarget, 1)
	return f, true, nil
}

func (g *lookupGuard) join(key lookupKey, f *flight) error {
	if time.Since(f.began) >= maxWait {
		return errTimeout
	}
	if !f.closed && g.waiting.total >= maxWaiters {
		g.shedOldest()
	}
	if f.closed || f.waiters >= maxWaitersPerLookup {
		return errOverloaded
	}
	f.waiters++
	g.waiting.add(key.tenant, 1)
	return nil
}

// shedOldest makes room for waiters. Of the tenant that has the most, it fails those of the oldest
// lookup, which is the likeliest to be dead. That lookup then takes no more waiters, so this search
// runs at most once for each lookup.
func (g *lookupGuard) shedOldest() {
	var oldest *flight
	tenant, most := "", 0
	for key, f := range g.flights {
		if f.waiters == 0 {
			continue
		}
		count := g.waiting.of[key.tenant]
		if count > most || count == most && f.began.Before(oldest.began) {
			oldest, tenant, most = f, key.tenant, count
		}
	}
	g.release(tenant, oldest, nil, errOverloaded)
}

func (g *lookupGuard) release(tenant string, f *flight, reply *dns.Msg, err error) {
	if !f.closed {
		g.waiting.add(tenant, -f.waiters)
		f.closed, f.waiters = true, 0
		f.reply, f.err = reply, err
		close(f.released)
	}
}

func (g *lookupGuard) wait(key lookupKey, f *flight) (*dns.Msg, error) {
	timeout := time.NewTimer(maxWait - time.Since(f.began))
	defer timeout.Stop()
	select {
	case <-f.released:
	case <-timeout.C:
		g.mu.Lock()
		g.release(key.tenant, f, nil, errTimeout)
		g.mu.Unlock()
	}
	return f.reply, f.err
}

func (g *lookupGuard) finish(key lookupKey, f *flight, reply *dns.Msg, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release(key.tenant, f, reply, err)
	delete(g.flights, key)
	g.running[f.pool].add(key.tenant, -1)
	g.byTarget.add(key.lookupTarget, -1)
	last := lastLookup{health: answering}
	if errors.Is(err, errTimeout) {
		// One timeout does not put a target that has answered among the dead.
		last = lastLookup{health: silent, timedOut: time.Now()}
		if f.pool == answering {
			last.health = unknown
		}
	}
	g.history.Add(key.lookupTarget, last)
}

// counts holds no key whose count is zero.
type counts[K comparable] struct {
	of    map[K]int
	total int
}

func (c *counts[K]) add(key K, n int) {
	if c.of == nil {
		c.of = map[K]int{}
	}
	c.total += n
	c.of[key] += n
	if c.of[key] == 0 {
		delete(c.of, key)
	}
}
