//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	// spotInterval is the pause between the questions whose whole answer is checked during a run.
	spotInterval = 20 * time.Millisecond
	// maxLoss is the share of queries that may go unanswered.
	maxLoss = 0.001
	// pacedPerSecond is a busy cluster's load, at which the server is mostly idle.
	pacedPerSecond = 2000
)

// sample is one run of dnsperf.
type sample struct {
	cpu       time.Duration
	queries   int
	checked   int    // whole answers
	latencies series // microseconds, of a paced run
	memory    memory
}

// A pace is dnsperf's flags for how fast and how long it asks.
type pace []string

func flatOut(d time.Duration) pace { return pace{"-l", fmt.Sprintf("%.3f", d.Seconds())} }
func eachOnce() pace               { return pace{"-n", "1"} }
func paced(d time.Duration) pace   { return append(flatOut(d), "-Q", strconv.Itoa(pacedPerSecond), "-v") }

// load puts a workload on a server, and fails unless the answers are right.
func (b *bench) load(ctx context.Context, s *server, w *questionFile, p pace) (sample, error) {
	args := slices.Concat([]string{"-s", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-d", w.path, "-c", "4", "-q", "128", "-t", "5"}, p, w.flags)
	before, err := cpuTime(s.PID())
	if err != nil {
		return sample{}, err
	}
	var result sample
	var output string
	finished := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(finished)
		return b.cores.on(b.cores.load, func() (err error) {
			output, err = lab.RunCommand(ctx, lab.Command{Path: b.dnsperf, Args: args})
			return err
		})
	})
	group.Go(func() (err error) {
		result.checked, err = b.spotCheck(ctx, s, w, finished)
		return err
	})
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	after, err := cpuTime(s.PID())
	if err != nil {
		return sample{}, err
	}
	counts, err := parseTally(output)
	if err == nil {
		err = counts.check(w.questions)
	}
	if err != nil {
		return sample{}, fmt.Errorf("%s on %s: %w\n%s", s.contender, w.name, err, replyLine.ReplaceAllString(output, ""))
	}
	result.cpu, result.queries, result.latencies = after-before, counts.completed+result.checked, parseLatencies(output)
	result.memory, err = readMemory(s.PID())
	return result, err
}

// spotCheck reads whole answers, since dnsperf looks only at their response codes.
func (b *bench) spotCheck(ctx context.Context, s *server, w *questionFile, finished <-chan struct{}) (checked int, err error) {
	for {
		if err := w.questions[b.random.IntN(len(w.questions))].verify(ctx, s.Addr); err != nil {
			return checked, fmt.Errorf("%s: %w", s.contender, err)
		}
		checked++
		select {
		case <-finished:
			return checked, nil
		case <-time.After(spotInterval):
		}
	}
}

// replyLine is what -v prints for each reply. It ends with the seconds that the reply took.
var replyLine = regexp.MustCompile(`(?m)^> [A-Z]+ \S+ \S+ ([\d.]+)$`)

func parseLatencies(output string) (microseconds series) {
	for _, match := range replyLine.FindAllStringSubmatch(output, -1) {
		seconds, _ := strconv.ParseFloat(match[1], 64)
		microseconds = append(microseconds, seconds*1e6)
	}
	return microseconds
}

// tally is dnsperf's summary.
type tally struct {
	sent, completed, noError, nameError int
}

func parseTally(output string) (tally, error) {
	number := func(label string) float64 {
		match := regexp.MustCompile(label + ` +([\d.]+)`).FindStringSubmatch(output)
		if match == nil {
			return 0
		}
		value, _ := strconv.ParseFloat(match[1], 64)
		return value
	}
	t := tally{
		sent: int(number("Queries sent:")), completed: int(number("Queries completed:")),
		noError: int(number("Response codes:.*NOERROR")), nameError: int(number("Response codes:.*NXDOMAIN")),
	}
	if t.sent == 0 || t.completed == 0 {
		return t, errors.New("dnsperf reports no answered query")
	}
	return t, nil
}

// check knows how many of each response code are due, because dnsperf asks in the file's order.
func (t tally) check(questions []question) error {
	missing := 0
	for i := range t.sent {
		if questions[i%len(questions)].to == nowhere {
			missing++
		}
	}
	switch lost := t.sent - t.completed; {
	case float64(lost) > maxLoss*float64(t.sent):
		return fmt.Errorf("%d of %d queries were lost", lost, t.sent)
	case t.noError+t.nameError != t.completed:
		return fmt.Errorf("%d replies were neither NOERROR nor NXDOMAIN", t.completed-t.noError-t.nameError)
	case t.nameError > missing || t.noError > t.sent-missing:
		return fmt.Errorf("got %d NOERROR and %d NXDOMAIN, want %d and %d", t.noError, t.nameError, t.sent-missing, missing)
	}
	return nil
}
