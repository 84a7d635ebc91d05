package udpbatch

import (
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// onOneCoreAndSeveral runs a test both ways, since on one core a woken worker waits its turn.
func onOneCoreAndSeveral(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, cores := range []int{1, 4} {
		runtime.GOMAXPROCS(cores)
		t.Run(fmt.Sprint("GOMAXPROCS=", cores), test)
	}
}

func release(queries int) {
	for range queries {
		close(<-held)
	}
}

func TestASlowQueryHoldsUpNoOther(t *testing.T) {
	onOneCoreAndSeveral(t, func(t *testing.T) {
		c := dial(t, start(t, block(".", Name)).addr)
		for _, test := range []struct{ ask, atOnce, afterwards string }{
			{"a.", "a.", ""},
			{"slow. a.", "a.", "slow."},
			{"a. slow.", "a.", "slow."},
			{"a. slow. b. slow. c.", "a. b. c.", "slow. slow."},
			{"lingering.", "lingering.", ""},
			{"lingering. slow.", "lingering.", "slow."},
			{"a. silent.", "a.", ""},
			{"a. unsendable. b.", "a. unsendable. b.", ""},
			{"late. a.", "a.", "late."},
		} {
			for range 20 {
				c.send(strings.Fields(test.ask)...)
				c.expect(strings.Fields(test.atOnce)...)
				release(len(strings.Fields(test.afterwards)) + strings.Count(test.ask, "lingering"))
				c.expect(strings.Fields(test.afterwards)...)
			}
		}
	})
}

func TestMoreSlowQueriesThanTheBacklogAreServedAndTheirWorkersEnd(t *testing.T) {
	c := dial(t, start(t, block(".", Name)).addr)
	slow := slices.Repeat([]string{"slow."}, 50)
	const rounds = maxBacklog/50 + 1
	for range rounds {
		c.send(append(slow, "a.")...)
		c.expect("a.")
	}
	for range rounds {
		release(len(slow))
		c.expect(slow...)
	}
	lab.Check(t, lab.Wait(t.Context(), func() error {
		if workers := strings.Count(stacks(), "udpbatch.(*pool).work("); workers != 2 {
			return fmt.Errorf("%d workers, want one that reads and one at rest", workers)
		}
		return nil
	}))
}

// flow keeps questions in flight from several sockets, and never asks again. Its progress waits
// for more replies.
func flow(t *testing.T, addr string) (progress, end func()) {
	t.Helper()
	var (
		clients sync.WaitGroup
		ended   atomic.Bool
		replied = make(chan struct{})
	)
	for range 8 {
		c := dial(t, addr)
		clients.Go(func() {
			for round := 0; !ended.Load(); round++ {
				const inFlight = 10
				for i := range inFlight {
					m := new(dns.Msg).SetQuestion("a.", dns.TypeTXT)
					m.Id, m.Opcode = uint16(round), i%2*dns.OpcodeStatus // half are refused before the chain
					_ = c.WriteMsg(m)
				}
				for range inFlight {
					if reply, err := c.ReadMsg(); err != nil || reply.Id != uint16(round) {
						t.Errorf("in round %d: got %v (%v)", round, reply, err)
						ended.Store(true)
						return
					}
				}
				select {
				case replied <- struct{}{}:
				default:
				}
			}
		})
	}
	go func() { clients.Wait(); close(replied) }()
	end = func() { ended.Store(true); clients.Wait() }
	t.Cleanup(end)
	return func() { <-replied }, end
}

func TestReloadsLoseNoPacket(t *testing.T) {
	onOneCoreAndSeveral(t, func(t *testing.T) {
		for _, sockets := range []string{"multisocket 1", "multisocket 3"} {
			with, without := block(".", sockets, Name), block(".", sockets)
			// This one fails last of all, when the servers have been made.
			broken := with + "example.org:PORT {\nbind 192.0.2.1\nudpbatch\n}\n"
			s := start(t, with)
			progress, end := flow(t, s.addr)
			for _, corefile := range slices.Repeat([]string{with, with, without}, 5) {
				progress()
				lab.Check(t, s.reload(t, corefile))
				dial(t, s.addr).expectBatched("", corefile == with)
			}
			lab.Check(t, s.reload(t, with))
			if err := s.reload(t, broken); err == nil {
				t.Error("a reload to an address that this machine lacks has worked")
			}
			progress()
			dial(t, s.addr).expectBatched("", true)
			end()
			s.stop()
			if text := strings.ReplaceAll(logged.take(), "[ERROR] Restart failed", ""); strings.Contains(text, "[ERROR]") || strings.Contains(text, "[WARNING]") {
				t.Errorf("the log has:\n%s", text)
			}
		}
	})
}

func TestAStopWaitsForTheQueriesInFlightAndLeavesNothingBehind(t *testing.T) {
	s := start(t, block(".", Name))
	c := dial(t, s.addr)
	c.send("slow.", "late.", "a.")
	c.expect("a.")
	first, second := <-held, <-held
	stopped := make(chan struct{})
	go func() { s.stop(); close(stopped) }()
	waitForNo(t, "dns.(*Server).serveTCP(")
	waitForNo(t, "udpbatch.(*socket).read(")
	close(first)
	close(second)
	for reply := new(dns.Msg); len(reply.Question) == 0 || reply.Question[0].Name != "slow."; {
		var err error
		reply, err = c.ReadMsg()
		lab.Check(t, err)
	}
	<-stopped
	waitForNo(t, "udpbatch.(*pool)")
	// Without SO_REUSEPORT, this fails while any copy of the socket is open.
	conn, err := net.ListenPacket("udp", s.addr)
	lab.Check(t, err)
	conn.Close()
}

func waitForNo(t *testing.T, function string) {
	t.Helper()
	lab.Check(t, lab.Wait(t.Context(), func() error {
		if strings.Contains(stacks(), function) {
			return fmt.Errorf("a goroutine is still in %s", function)
		}
		return nil
	}))
}

func TestLameduckKeepsAnswering(t *testing.T) {
	healthAddr, err := lab.FreeAddr()
	lab.Check(t, err)
	s := start(t, block(".", "health "+healthAddr+" {\nlameduck 300ms\n}", Name))
	progress, end := flow(t, s.addr)
	progress()
	s.ShutdownCallbacks()
	progress()
	end()
	dial(t, s.addr).expectBatched("", true)
}
