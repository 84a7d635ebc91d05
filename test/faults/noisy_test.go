package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// noisyCase is legal objects and questions that are costly if handled naively, at some scale.
type noisyCase struct {
	name, side string
	objects    func(v tenant, scale int) []bulk.Object
	ask        func(r *noisyRun) error
}

func noisyCases() []noisyCase {
	return []noisyCase{
		{"one address in 1,000 endpoints", host, repeatedAddress(1), askRepeatedAddress},
		{"one address 100 times in each of 1,000 endpoints", host, repeatedAddress(100), askRepeatedAddress},
		{"1,000 addresses that each of 20 Services has", host, sharedAddresses, askSharedAddresses},
		{"400 SRV questions a second for 5,000 backends with 3 ports", host, manyBackends, askManyBackends},
		{"40 questions at once for a slow outside name", inside, slowAlias, askSlowAlias},
		{"500 questions a second for 50 dead aliases", inside, deadAliases, askDeadAliases},
		{"host_dns loses a packet", inside, func(tenant, int) []bulk.Object { return nil }, askLossyHost},
	}
}

// This runs alone. Its floods are paced by the clock, so a server that waited for a core would drop packets.
func TestANoisyTenantCostsAnotherNoAnswer(t *testing.T) {
	account := newAccount(t)
	for _, c := range noisyCases() {
		t.Run(c.name, func(t *testing.T) { c.run(t, account, 1, 2<<30) })
	}
}

// noisyRun is one case on a server of its own.
type noisyRun struct {
	*lab.DNSServer
	ctx   context.Context
	v     tenant
	scale int
	// askedUpstream has a key for each dns.Question that has reached the upstream.
	askedUpstream sync.Map
	// slowestAnswer and slowestChange are the quiet tenant's.
	slowestAnswer, slowestChange time.Duration
}

func (c noisyCase) run(tb testing.TB, account *lab.Account, scale int, memoryLimit int64) *noisyRun {
	tb.Helper()
	r := &noisyRun{ctx: tb.Context(), v: tenant{vcluster.ID{Namespace: unique("noisy"), Name: "vc"}}, scale: scale}
	upstream, options := startOddUpstream(tb, &r.askedUpstream), []string{c.side, patient}
	if c.side == inside {
		options = append(options, "host_dns "+upstream, "map namespace far host-namespace lossy")
	}
	r.DNSServer = lab.CoreDNS(tb, lab.CoreDNSOptions{Corefile: corefile(options...),
		Kubeconfig: account.Kubeconfig, Upstream: upstream, MemoryLimit: memoryLimit})
	lab.Check(tb, r.WaitReady(r.ctx))

	var watching errgroup.Group
	var done atomic.Bool
	watching.Go(func() error { return repeat(&done, &r.slowestAnswer, r.askQuietQuestions) })
	watching.Go(func() error { return repeat(&done, &r.slowestChange, r.changeQuietService) })
	// It arrives last in a watch, and by its name in the list that follows when the API server drops a slow watcher.
	const last = "zz"
	objects := append(c.objects(r.v, scale), r.v.namespace(), r.v.service(last, corev1.ClusterIPNone), r.v.slice(last, 0, "10.244.9.9"))
	for _, object := range objects {
		lab.Check(tb, store.Put(r.ctx, object))
	}
	err := r.await(a(r.v.name(last)), "NOERROR 10.244.9.9")
	if err == nil {
		err = c.ask(r)
	}
	for _, object := range objects {
		lab.Check(tb, store.Delete(r.ctx, object))
	}
	if err == nil {
		err = r.await(a("10-244-9-9."+r.v.name(last)), noName)
	}
	done.Store(true)
	if quietErr := watching.Wait(); quietErr != nil {
		tb.Error("the quiet tenant:", quietErr)
	}
	lab.Check(tb, err)
	return r
}

// repeat calls do until it fails or done is set, and keeps the longest that it reported.
func repeat(done *atomic.Bool, slowest *time.Duration, do func() (time.Duration, error)) error {
	for !done.Load() {
		took, err := do()
		*slowest = max(*slowest, took)
		if err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (r *noisyRun) askQuietQuestions() (slowest time.Duration, err error) {
	for q, want := range steadyQuestions() {
		began := time.Now()
		if err := r.expect(q, want); err != nil {
			return 0, err
		}
		slowest = max(slowest, time.Since(began))
	}
	return slowest, nil
}

// changeQuietService reports how long after its write a new Service answered.
func (r *noisyRun) changeQuietService() (time.Duration, error) {
	name := unique("new")
	service, slice := quiet.service(name, corev1.ClusterIPNone), quiet.slice(name, 0, "10.244.1.1")
	if err := store.Load(r.ctx, slices.Values([]bulk.Object{service, slice})); err != nil {
		return 0, err
	}
	began := time.Now()
	err := r.await(a(quiet.name(name)), "NOERROR 10.244.1.1")
	took := time.Since(began)
	for _, object := range []bulk.Object{service, slice} {
		if err == nil {
			err = store.Delete(r.ctx, object)
		}
	}
	time.Sleep(100 * time.Millisecond)
	return took, err
}

func (r *noisyRun) expect(q question, want string) error {
	if got := summary(r.ctx, r.Addr, q); got != want {
		return fmt.Errorf("%s: got %q, want %q", q, got, want)
	}
	return nil
}

func (r *noisyRun) await(q question, want string) (err error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		err = r.expect(q, want)
		if err == nil {
			break
		}
	}
	return err
}

// atOnce paces its clients only so much that the server's socket drops none.
func atOnce(count int, do func(int) error) error {
	var clients errgroup.Group
	for i := range count {
		clients.Go(func() error { return do(i) })
		time.Sleep(time.Millisecond)
	}
	return clients.Wait()
}

// flood sends questions at a rate and reads no reply. It calls meanwhile ten times a second.
func (r *noisyRun) flood(perSecond int, length time.Duration, q func(int) question, meanwhile func() error) error {
	conn, err := dns.Dial("udp", r.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	var checks errgroup.Group
	for i := range perSecond * int(length/time.Second) {
		next := q(i)
		if err := conn.WriteMsg(new(dns.Msg).SetQuestion(next.name, next.qtype).SetEdns0(1232, false)); err != nil {
			return err
		}
		if i%(perSecond/10) == 0 {
			checks.Go(meanwhile)
		}
		if i%(perSecond/200) == 0 {
			time.Sleep(time.Second / 200) // with no catching up, whose bursts would overflow the socket
		}
	}
	return checks.Wait()
}

func repeatedAddress(times int) func(tenant, int) []bulk.Object {
	return func(v tenant, scale int) []bulk.Object {
		objects := []bulk.Object{v.service("same", corev1.ClusterIPNone)}
		for number := range scale {
			slice := v.slice("same", number)
			slice.Endpoints = slices.Repeat([]discoveryv1.Endpoint{{Addresses: slices.Repeat([]string{"10.9.0.1"}, times)}}, 1000)
			objects = append(objects, slice)
		}
		return objects
	}
}

func askRepeatedAddress(r *noisyRun) error {
	return atOnce(10*r.scale, func(int) error {
		return r.expect(question{"1.0.9.10.in-addr.arpa.", dns.TypePTR}, "NOERROR 10-9-0-1."+r.v.name("same"))
	})
}

func addrsFrom(first, count int) (addrs []string) {
	for i := first; i < first+count; i++ {
		addrs = append(addrs, fmt.Sprintf("10.247.%d.%d", i/250, 1+i%250))
	}
	return addrs
}

func sharedAddresses(v tenant, scale int) (objects []bulk.Object) {
	for i := range 20 * scale {
		objects = append(objects, v.slice(fmt.Sprint("shares-", i), 0, addrsFrom(0, 1000)...))
	}
	return objects
}

func askSharedAddresses(r *noisyRun) error {
	reply, err := lab.Query(r.ctx, "tcp", r.Addr, "1.0.247.10.in-addr.arpa.", dns.TypePTR)
	if err == nil && len(reply.Answer) != 20*r.scale {
		err = fmt.Errorf("%d names, want one for each Service", len(reply.Answer))
	}
	return err
}

func manyBackends(v tenant, scale int) []bulk.Object {
	objects := []bulk.Object{v.service("many", corev1.ClusterIPNone)}
	for number := range 50 * scale {
		slice := v.slice("many", number, addrsFrom(100*number, 100)...)
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new("admin"), Port: new(int32(81))},
			discoveryv1.EndpointPort{Name: new("peer"), Port: new(int32(82))})
		objects = append(objects, slice)
	}
	return objects
}

func askManyBackends(r *noisyRun) error {
	q := question{r.v.name("many"), dns.TypeSRV}
	return r.flood(400*r.scale, 3*time.Second, func(int) question { return q }, func() error {
		reply, err := lab.Query(r.ctx, "udp", r.Addr, q.name, q.qtype)
		if err == nil && (!reply.Truncated || len(reply.Answer) < 10) {
			err = fmt.Errorf("got %d records, and TC is %v", len(reply.Answer), reply.Truncated)
		}
		return err
	})
}

func slowAlias(v tenant, _ int) []bulk.Object { return []bulk.Object{v.alias("slow", "slow.example")} }

func askSlowAlias(r *noisyRun) error {
	return atOnce(40*r.scale, func(int) error { return r.expect(question{r.v.name("slow"), dns.TypeAAAA}, "NOERROR slow.example.") })
}

func deadAliases(v tenant, scale int) []bulk.Object {
	objects := []bulk.Object{v.alias("healthy", "healthy.example")}
	for i := range 50 * scale {
		objects = append(objects, v.alias(fmt.Sprint("dead-", i), fmt.Sprint("n", i, ".dead.example")))
	}
	return objects
}

func askDeadAliases(r *noisyRun) error {
	dead := func(i int) question { return a(r.v.name(fmt.Sprint("dead-", i%(50*r.scale)))) }
	var first errgroup.Group
	first.Go(func() error {
		reply, err := lab.Query(r.ctx, "udp", r.Addr, dead(0).name, dns.TypeA)
		if err == nil && (reply.Rcode != dns.RcodeServerFailure || !strings.Contains(reply.String(), "timed out")) {
			err = fmt.Errorf("a dead alias is not called a timeout:\n%s", reply)
		}
		return err
	})
	// The flood starts once that question has reached the upstream, so that it is not shed.
	err := lab.Wait(r.ctx, func() error {
		if _, asked := r.askedUpstream.Load(dns.Question{Name: "n0.dead.example.", Qtype: dns.TypeA, Qclass: dns.ClassINET}); !asked {
			return errors.New("the upstream has not been asked for the first dead alias")
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Longer than forward takes to give up, so that targets known to be dead are asked about too.
	if err := r.flood(500*r.scale, 8*time.Second, dead, func() error {
		return r.expect(a(r.v.name("healthy")), "NOERROR healthy.example. 192.0.2.80")
	}); err != nil {
		return err
	}
	metrics, err := r.Metrics(r.ctx)
	if err != nil {
		return err
	}
	timeouts, _ := metrics.Value(ourMetrics+"answers_total", "outcome=timeout")
	if loops, _ := metrics.Value(ourMetrics+"answers_total", "outcome=loop"); loops > 0 || timeouts == 0 {
		return fmt.Errorf("%g loops and %g timeouts were counted", loops, timeouts)
	}
	return first.Wait()
}

func askLossyHost(r *noisyRun) error {
	return atOnce(r.scale, func(i int) error {
		return r.expect(a(fmt.Sprint("s", i, ".far.svc.cluster.local.")), "NOERROR 192.0.2.80")
	})
}

// startOddUpstream serves 192.0.2.80 for every name, but never for those in dead.example, late for
// slow.example, and only at the second try in the namespace lossy.
func startOddUpstream(tb testing.TB, seen *sync.Map) string {
	tb.Helper()
	conn, err := new(net.ListenConfig).ListenPacket(tb.Context(), "udp", fmt.Sprint("127.0.0.1:", lab.Port(tb)))
	lab.Check(tb, err)
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, r *dns.Msg) {
		q, reply := r.Question[0], new(dns.Msg).SetReply(r)
		_, again := seen.LoadOrStore(q, true)
		switch {
		case strings.HasSuffix(q.Name, ".dead.example."), strings.Contains(q.Name, ".lossy.") && !again:
			return
		case q.Name == "slow.example.":
			time.Sleep(1200 * time.Millisecond)
		}
		if q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET},
				A: net.IPv4(192, 0, 2, 80)}}
		}
		_ = w.WriteMsg(reply) // the client may have gone
	})
	go func() { _ = server.ActivateAndServe() }()
	<-started
	tb.Cleanup(func() { _ = server.Shutdown() })
	return conn.LocalAddr().String()
}
