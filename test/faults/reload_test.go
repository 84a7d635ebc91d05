package faults

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// patient keeps a busy machine from refusing a reload that has to list.
const patient = "startup_timeout 2m"

func (s server) reload(corefile string) {
	s.t.Helper()
	lab.Check(s.t, s.Reload(s.t.Context(), corefile))
}

func (s server) refuse(corefile string) {
	s.t.Helper()
	if err := s.Reload(s.t.Context(), corefile); !errors.Is(err, lab.ErrReloadRefused) {
		s.t.Fatalf("a reload that should be refused ended with %v", err)
	}
}

func (s server) wantTTL(want uint32) {
	s.t.Helper()
	reply, err := lab.Query(s.t.Context(), "udp", s.Addr, quiet.name("web"), dns.TypeA)
	lab.Check(s.t, err)
	if len(reply.Answer) != 1 || reply.Answer[0].Header().Ttl != want {
		s.t.Errorf("got %v, want one record with a TTL of %d", reply.Answer, want)
	}
}

// goroutines counts the plugin's and its API client's. CoreDNS's own health and ready plugins
// leave a few behind when a reload fails after they have started.
func (s server) goroutines() (count int) {
	ours := regexp.MustCompile(`vclusterdns/(internal|plugin)|k8s\.io/|ClientConn|persistConn`)
	for stack := range strings.SplitSeq(s.profile("goroutine?debug=2"), "\n\n") {
		// How many workers udpbatch keeps depends on the load.
		if ours.MatchString(stack) && !strings.Contains(stack, "ServeDNS") && !strings.Contains(stack, "udpbatch.(*pool).work") {
			count++
		}
	}
	return count
}

// openWatches is the API server's own count.
func openWatches(t *testing.T) (count float64) {
	t.Helper()
	body, err := clusterOf(t).Client.Discovery().RESTClient().Get().AbsPath("/metrics").Stream(t.Context())
	lab.Check(t, err)
	defer body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(body)
	lab.Check(t, err)
	for _, resource := range []string{"services", "endpointslices", "namespaces"} {
		open, _ := lab.Metrics(families).Value("apiserver_longrunning_requests", "verb=WATCH", "resource="+resource)
		count += open
	}
	return count
}

func TestFiftyReloads(t *testing.T) {
	ownCluster(t)
	account := newAccount(t)
	// Enough that the indexes of ten reloads, if they were kept, would show in the heap.
	var filler []bulk.Object
	for range 1000 {
		filler = append(filler, quiet.alias(unique("filler"), strings.Repeat("long.", 49)+"example"))
	}
	put(t, filler...)
	defer remove(t, filler...)
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", lab.Port(t)))
	lab.Check(t, err)
	defer taken.Close()
	// This fails only when the listeners open, after the plugin has started its watches.
	failsLate := fmt.Sprintf("example.test:%d {\nwhoami\n}\n", taken.Addr().(*net.TCPAddr).Port)

	s := start(t, account, corefile(inside, patient))
	tenReloads := func(round int) {
		ttl := uint32(10 + round)
		option := fmt.Sprint("ttl ", ttl)
		s.reload(corefile(inside, option))
		s.wantTTL(ttl)
		s.refuse(corefile(inside, "ttl never"))
		s.refuse(corefile(inside) + failsLate)
		s.refuse(corefile(host, patient) + failsLate)
		s.wantTTL(ttl)
		s.reload(corefile(host, patient))
		s.refuse(with(corefile(host), "no_such_plugin"))
		s.reload(corefile(inside, patient) + strings.Replace(corefile(host, patient), ".:53", "example.test:53", 1))
		s.reload(corefile(inside, option))
		s.reload(corefile(inside, option, "map hostname db.example.test ip 192.0.2.9"))
		s.reload(corefile(inside))
	}
	servers{s}.waitForMetric("api_up", 1)
	goroutines, watches, heap := s.goroutines(), openWatches(t), s.liveHeap()
	if goroutines == 0 || watches < 3 {
		t.Fatalf("counted %d goroutines and %g watches, so a leak would not show", goroutines, watches)
	}
	for round := range 5 {
		tenReloads(round)
	}

	servers{s}.seeChange()
	lab.Check(t, s.WaitReady(t.Context()))
	lab.Eventually(t, func() error {
		if g, w := s.goroutines(), openWatches(t); g > goroutines || w > watches {
			return fmt.Errorf("goroutines went from %d to %d, and watches from %g to %g", goroutines, g, watches, w)
		}
		return nil
	})
	after := s.liveHeap()
	t.Logf("%d goroutines, %g watches; the heap went from %.1f to %.1f MiB", goroutines, watches, heap, after)
	if after > heap+2 {
		t.Errorf("the heap grew from %.1f to %.1f MiB", heap, after)
	}
}

// Open watches outlive their permission, so any new list or watch would be refused.
func TestAReloadDoesNotListAgain(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	s := start(t, account, corefile(inside))
	servers{s}.waitForMetric("api_up", 1)
	lab.Check(t, account.Revoke(t.Context(), lab.CoreDNSGrant()))

	s.reload(corefile(inside, "ttl 7"))
	s.refuse(corefile(inside, "ttl never"))
	lab.Check(t, account.RotateToken(t.Context()))
	s.reload(corefile(inside, "ttl 8"))
	s.wantTTL(8)
	servers{s}.seeChange()
	servers{s}.wantLogged("[ERROR] plugin/vclusterdns", 0)
}

func TestReloadWhileTheAPIServerIsDown(t *testing.T) {
	api := ownCluster(t)
	account := newAccount(t)
	s := start(t, account, corefile(inside))
	stock := start(t, account, strings.Replace(corefile(), "vclusterdns", "kubernetes", 1))
	// Its own index never syncs, but kubernetes has answers to lose.
	unpermitted, err := api.NewAccount(t.Context(), "kube-system", unique("unpermitted"))
	lab.Check(t, err)
	overlay := start(t, account, with(
		strings.Replace(corefile("kubeconfig "+account.Kubeconfig), "vclusterdns", "kubernetes", 1),
		"vclusterdns cluster.local {", inside, "startup_timeout 100ms", "kubeconfig "+unpermitted.Kubeconfig, "}"))
	api.Kill()
	servers{s}.waitForMetric("api_up", 0)

	s.reload(corefile(inside, "ttl 7"))
	s.wantTTL(7)
	// These need an index that cannot be had now.
	all := servers{s, stock, overlay}
	for _, s := range all {
		s.refuse(corefile(host, "startup_timeout 100ms"))
		lab.Check(t, s.WaitReady(t.Context()))
	}
	all.wantLogged("[ERROR] SIGUSR1: starting with listener file descriptors: plugin/vclusterdns: ", 1)
	all.catchUp()
	if metrics, err := stock.Metrics(t.Context()); err != nil || metrics[ourMetrics+"synced"] != nil {
		t.Errorf("the refused reload left an index behind (%v)", err)
	}

	restartAPI(t)
	for _, s := range all {
		s.reload(corefile(host, patient))
	}
	all.seeChange()
}

func TestAReloadMendsAServerThatNeverSynced(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	lab.Check(t, account.Revoke(t.Context(), lab.CoreDNSGrant()))
	all := startUnsynced(t, account)
	// It has no answers to lose, so even a configuration that is no better is taken.
	all[0].reload(corefile(host, "startup_timeout 100ms"))
	all[1].refuse(corefile(inside, "ttl never"))
	all.wantNotReady()
	all.catchUp()

	all.allowSteadyAnswers()
	working := newAccount(t)
	for _, s := range all {
		s.reload(corefile(inside, patient, "kubeconfig "+working.Kubeconfig))
		lab.Check(t, s.WaitReady(t.Context()))
	}
	all.seeChange()
}

func TestSIGTERMWithLameduck(t *testing.T) {
	api := ownCluster(t)
	account := newAccount(t)
	lameduck := func(period string) string {
		return strings.Replace(corefile(inside), "health\n", "health {\nlameduck "+period+"\n}\n", 1)
	}

	t.Run("answers stay fresh meanwhile", func(t *testing.T) {
		s := start(t, account, lameduck("10m"))
		s.reload(lameduck("10m"))
		s.refuse(corefile(inside, "ttl never"))
		lab.Check(t, s.Signal(syscall.SIGTERM))
		defer s.Kill()
		defer s.stop()
		lab.Check(t, s.WaitLog(t.Context(), "Going into lameduck mode"))
		servers{s}.seeChange()
	})

	t.Run("it then ends cleanly, even if the API server is frozen", func(t *testing.T) {
		s := launch(t, account, lameduck("1s"))
		lab.Check(t, s.WaitReady(t.Context()))
		lab.Check(t, api.Freeze())
		lab.Check(t, errors.Join(s.Stop(), s.Wait(t.Context()), api.Thaw()))
		if strings.Contains(s.Log(), "[ERROR]") {
			t.Error("it logged an error")
		}
	})
}
