package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	askInterval  = 5 * time.Millisecond
	maxComplaint = 5
)

type question struct {
	name  string
	qtype uint16
}

func a(name string) question { return question{name, dns.TypeA} }

func (q question) String() string { return q.name + " " + dns.TypeToString[q.qtype] }

// flow asks its questions round and round, once each and over UDP. One that goes unanswered, or
// gets an answer that is not allowed, fails the test.
type flow struct {
	t    *testing.T
	addr string
	stop func()

	mu sync.Mutex
	// allowed lists each question's answers in the order they may come. None comes back.
	allowed    map[question][]string
	laps       int
	complaints int
}

func startFlow(t *testing.T, addr string, allowed map[question][]string) *flow {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	f := &flow{t: t, addr: addr, allowed: allowed, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ctx.Err() == nil {
			f.askAll(ctx)
		}
	})
	t.Cleanup(f.stop)
	return f
}

func (f *flow) askAll(ctx context.Context) {
	f.mu.Lock()
	questions := slices.Collect(maps.Keys(f.allowed))
	f.mu.Unlock()
	for _, q := range questions {
		got := summary(context.WithoutCancel(ctx), f.addr, q)
		if ctx.Err() != nil {
			return
		}
		f.judge(q, got)
		time.Sleep(askInterval)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.laps++
}

func summary(ctx context.Context, addr string, q question) string {
	reply, err := lab.Query(ctx, "udp", addr, q.name, q.qtype)
	if err != nil {
		return "no reply: " + err.Error()
	}
	return lab.Summary(reply)
}

func (f *flow) judge(q question, got string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.Index(f.allowed[q], got); i >= 0 {
		f.allowed[q] = f.allowed[q][i:]
		return
	}
	f.complaints++
	if f.complaints <= maxComplaint {
		f.t.Errorf("%s at %s: got %q, want one of %q", q, f.addr, got, f.allowed[q])
	}
}

// allow lets a question's answer move on to this one. For a new question it is the first.
func (f *flow) allow(q question, answer string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.allowed[q] = append(f.allowed[q], answer)
}

// catchUp waits until every question has been asked anew, and has reached its last allowed answer.
func (f *flow) catchUp() {
	f.t.Helper()
	f.mu.Lock()
	lap := f.laps + 2 // the lap in progress may have missed a question
	f.mu.Unlock()
	lab.Eventually(f.t, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.laps < lap {
			return fmt.Errorf("the questions to %s are stuck", f.addr)
		}
		for q, answers := range f.allowed {
			if len(answers) > 1 {
				return fmt.Errorf("%s at %s: still %q, want %q", q, f.addr, answers[0], answers[len(answers)-1])
			}
		}
		return nil
	})
}
