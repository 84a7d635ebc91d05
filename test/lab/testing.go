package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
)

// Main is the body of a TestMain: it starts a lab, hands it to setUp, runs the tests, closes the
// lab and exits. It starts nothing if the flags select no test. If a program cannot be had, every
// test is skipped, as [Need] skips one.
func Main(m *testing.M, options Options, setUp func(context.Context, *Lab) error) {
	exitIfNoneSelected(m)
	shared := Shared{Options: options, SetUp: setUp}
	status := 1
	_, err := shared.start()
	if err == nil {
		status = m.Run()
	}
	shared.Close()
	exit(status, err)
}

func exit(status int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
	}
	if advice, ok := excuse(err); ok {
		if err := skipAll(advice); err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
		} else {
			status = 0
		}
	}
	os.Exit(status)
}

// Shared is a lab that starts when the first test asks for it. It is for a package in which some
// tests need none. TestMain closes it.
type Shared struct {
	Options Options
	// SetUp, if set, runs once before any test gets the lab.
	SetUp func(context.Context, *Lab) error

	once sync.Once
	lab  *Lab
	err  error
}

// Get returns the lab. If a program cannot be had, it does as [Need] does.
func (s *Shared) Get(tb testing.TB) *Lab {
	tb.Helper()
	l, err := s.start()
	Check(tb, err)
	return l
}

func (s *Shared) start() (*Lab, error) {
	s.once.Do(func() {
		ctx := context.Background()
		s.lab, s.err = Start(ctx, s.Options)
		if s.err == nil && s.SetUp != nil {
			s.err = s.SetUp(ctx, s.lab)
		}
	})
	return s.lab, s.err
}

// Close ends the lab, if a test has started it.
func (s *Shared) Close() {
	if s.lab != nil {
		s.lab.Close()
	}
}

// Hold takes locks until the test has ended and cleaned up. It is for parallel tests that need
// something of which a cluster has only one. All tests must name their locks in the same order.
func Hold(tb testing.TB, locks ...*sync.Mutex) {
	for _, lock := range locks {
		lock.Lock()
		tb.Cleanup(lock.Unlock)
	}
}

// New starts a lab for one test. If a program cannot be had, it does as [Need] does.
func New(tb testing.TB, options Options) *Lab {
	tb.Helper()
	l, err := Start(tb.Context(), options)
	Check(tb, err)
	tb.Cleanup(l.Close)
	return l
}

// Check ends the test if err is not nil. For an [ErrMissingProgram] it does as [Need] does.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if advice, ok := excuse(err); ok {
		tb.Log(err)
		CannotRun(tb, advice)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// CannotRun fails the test in CI. Elsewhere it skips it, and `make test` prints the reason.
func CannotRun(tb testing.TB, reason string) {
	tb.Helper()
	if inCI() {
		tb.Fatal(reason)
	}
	Check(tb, noteSkipped(reason, tb.Name()))
	tb.Skip(reason)
}

// Eventually ends the test unless check returns nil within [Patience].
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	Check(tb, Wait(tb.Context(), check))
}

// Port is [FreePort] for a test.
func Port(tb testing.TB) int {
	tb.Helper()
	port, err := FreePort()
	Check(tb, err)
	return port
}

// Built is [Binary] for a test.
func Built(tb testing.TB, name string) string {
	tb.Helper()
	path, err := Binary(tb.Context(), name)
	Check(tb, err)
	return path
}

// Need is [Program] for a test. If the program cannot be had, the test fails when CI is "true",
// and otherwise is skipped and noted in the file LAB_SKIP_LOG, which `make test` prints.
func Need(tb testing.TB, name string) string {
	tb.Helper()
	path, err := Program(tb.Context(), name)
	Check(tb, err)
	return path
}

// Run starts a process and stops it when the test ends. A data race or a panic in it fails the
// test, and a failed test shows the end of its log.
func Run(tb testing.TB, command Command) *Process {
	tb.Helper()
	p, err := StartProcess(command)
	Check(tb, err)
	stopAfter(tb, p, p.Stop)
	return p
}

// CoreDNS is [StartCoreDNS] for a test, and cleans up as [Run] does.
func CoreDNS(tb testing.TB, options CoreDNSOptions) *DNSServer {
	tb.Helper()
	server, err := StartCoreDNS(tb.Context(), options)
	Check(tb, err)
	stopAfter(tb, server.Process, server.Stop)
	return server
}

// Upstream is [StartUpstream] for a test. It returns the server's address.
func Upstream(tb testing.TB) string {
	tb.Helper()
	upstream, err := StartUpstream()
	Check(tb, err)
	tb.Cleanup(upstream.Close)
	return upstream.Addr
}

func stopAfter(tb testing.TB, p *Process, stop func() error) {
	tb.Cleanup(func() {
		if err := stop(); err != nil {
			tb.Error(err)
		}
		if tb.Failed() {
			tb.Logf("the log of %s ends:\n%s", p.name, p.tail())
		}
	})
}

// SilentUpstream returns the address of a UDP socket that never replies.
func SilentUpstream(tb testing.TB) string {
	tb.Helper()
	conn, err := new(net.ListenConfig).ListenPacket(tb.Context(), "udp", loopback(Port(tb)))
	Check(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}
