package udpbatch

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
)

const (
	// maxBacklog bounds the queries and replies that wait in memory. It is many times what the
	// kernel holds for a socket, so a burst is taken in before the kernel has to drop it.
	maxBacklog = 4096
	// After a burst of slow queries, at most maxIdle workers stay, and after idleTime only one.
	maxIdle  = 64
	idleTime = time.Second
)

// pool serves one socket. Its workers are all alike: each takes whichever job is due, to write, to
// read or to serve a query. One that leaves other work waiting first wakes a second worker. On one
// core the second runs only if the first blocks, so quick queries are served in a row on a stack
// that has already grown, and a slow one holds up nothing.
type pool struct {
	socket  *socket
	handler dns.HandlerFunc
	stay    chan bool // wakes an idle worker, to work or to end
	done    chan struct{}

	mu            sync.Mutex
	workers, idle int
	waking        bool // a worker is on its way
	trimming      bool // the timer of idleTime is running

	queries []*query
	reading bool
	readDue bool  // more packets are likely, so read before the queries have run out
	readErr error // ends the pool

	replies, spare []ipv4.Message
	writing        bool
}

// serve returns the error of a read, once every query before it has its reply.
func serve(s *socket, handler dns.HandlerFunc) error {
	p := &pool{socket: s, handler: handler, stay: make(chan bool, maxIdle), done: make(chan struct{}), workers: 1}
	go p.work()
	<-p.done
	return p.readErr
}

func (p *pool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.leave()
	p.waking = false
	for {
		switch {
		case p.shouldWrite():
			p.write()
		case p.shouldRead():
			p.read()
		case len(p.queries) > 0:
			q := p.queries[0]
			p.queries[0] = nil
			p.queries = p.queries[1:]
			p.unlocked(func() { q.serve(p.handler) })
		case p.readErr == nil && p.idle < maxIdle && p.rest():
			p.waking = false
		default:
			return
		}
	}
}

// rest reports whether the worker has been woken to work.
func (p *pool) rest() bool {
	p.idle++
	if p.idle > 1 && !p.trimming {
		p.trimming = true
		time.AfterFunc(idleTime, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.trimming = false
			p.trimIdle(1)
		})
	}
	p.mu.Unlock()
	defer p.mu.Lock()
	return <-p.stay
}

func (p *pool) trimIdle(keep int) {
	for ; p.idle > keep; p.idle-- {
		p.stay <- false
	}
}

func (p *pool) leave() {
	p.workers--
	if p.workers == 0 {
		close(p.done)
	}
}

// shouldWrite lets replies wait only while queries that have already come are being served.
func (p *pool) shouldWrite() bool {
	return !p.writing && (len(p.replies) >= batchSize || len(p.replies) > 0 && len(p.queries) == 0)
}

func (p *pool) shouldRead() bool {
	return !p.reading && p.readErr == nil && (p.readDue || len(p.queries) == 0) && len(p.queries)+len(p.replies) < maxBacklog
}

// unlocked runs a job that may block.
func (p *pool) unlocked(job func()) {
	p.wake()
	p.mu.Unlock()
	defer p.mu.Lock()
	job()
}

// wake makes sure that a worker is on its way if a job is due.
func (p *pool) wake() {
	if p.waking || len(p.queries) == 0 && !p.shouldWrite() && !p.shouldRead() {
		return
	}
	p.waking = true
	if p.idle > 0 {
		p.idle--
		p.stay <- true
		return
	}
	p.workers++
	go p.work()
}

func (p *pool) read() {
	var (
		batch   [batchSize]*query
		queries []*query
		full    bool
		err     error
	)
	p.reading = true
	p.unlocked(func() { queries, full, err = p.socket.read(p, batch[:0]) })
	p.reading = false
	p.queries = append(p.queries, queries...)
	p.readDue, p.readErr = full, err
	if err != nil {
		p.trimIdle(0)
	}
}

func (p *pool) write() {
	replies := p.replies
	p.replies = p.spare
	p.writing = true
	p.unlocked(func() { p.socket.write(replies) })
	p.writing = false
	p.spare = replies[:0]
	if len(replies) > batchSize {
		p.spare = nil // The buffers of a burst are not kept.
	}
	p.readDue = true
}

// send writes a reply at once, unless there are queries to serve whose replies can go with it.
func (p *pool) send(q *query, wire []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers == 0 {
		return net.ErrClosed
	}
	p.workers++ // a plugin may write from a goroutine of its own
	defer p.leave()
	// A message that has been sent leaves its buffer to the next in its place.
	p.replies = slices.Grow(p.replies, 1)[:len(p.replies)+1]
	reply := &p.replies[len(p.replies)-1]
	if reply.Buffers == nil {
		reply.Buffers = make([][]byte, 1)
	}
	reply.Buffers[0], reply.Addr, reply.OOB = append(reply.Buffers[0][:0], wire...), q.client, q.source
	if p.shouldWrite() {
		p.write()
	}
	p.wake() // the caller may not be done with its query
	return nil
}
