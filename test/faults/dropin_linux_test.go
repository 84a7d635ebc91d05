package faults

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestTheDropInIsNotReadyUntilItHasReadItsPod(t *testing.T) {
	api := ownCluster(t)
	account, name := newAccount(t), unique("coredns")
	lab.Check(t, api.Apply(t.Context(), `{apiVersion: v1, kind: Pod, spec: {containers: [{name: coredns, image: example.invalid/a}]},
metadata: {namespace: kube-system, name: `+name+`, annotations: {vclusterdns/options: map hostname a.example ip 192.0.2.1}}}`))
	api.Kill()
	// An overlay would otherwise be ready at once.
	const overlay = ".:53 {\nready\nkubernetes cluster.local {\npods verified\nstartup_timeout 100ms\n}\nforward . /etc/resolv.conf\n}"
	s := lab.CoreDNS(t, lab.CoreDNSOptions{
		Corefile: overlay, Args: []string{"-drop-in", "-pod", "kube-system/" + name}, Kubeconfig: account.Kubeconfig,
		Upstream: lab.Upstream(t), Binary: released(t),
	})
	if body, err := lab.Get(t.Context(), "http://"+s.ReadyAddr+"/ready"); err == nil || body != "kubernetes,vclusterdns" {
		t.Errorf("/ready says %q (%v), want a refusal that names the plugin", body, err)
	}
	if got := summary(t.Context(), s.Addr, a("www.example.org.")); got != "NOERROR 192.0.2.80" {
		t.Errorf("meanwhile an outside name gets %s", got)
	}

	restartAPI(t)
	lab.Check(t, s.WaitReady(t.Context()))
	lab.Check(t, s.WaitLog(t.Context(), "Reloading complete"))
	if got := summary(t.Context(), s.Addr, a("a.example.")); got != "NOERROR 192.0.2.1" {
		t.Errorf("once it is ready, the mapped name gets %s", got)
	}
}

// released has no race detector, which the kubernetes plugin trips at a reload: it sets klog's logger
// while the informers of the instance before still read it.
func released(tb testing.TB) string {
	tb.Helper()
	binary, err := lab.ReleaseBinary(tb.Context(), "coredns")
	lab.Check(tb, err)
	return binary
}

func TestClientsThatAreToldApartShareNoLookup(t *testing.T) {
	t.Parallel()
	const blocked = "127.0.0.2"
	alias := quiet.alias(unique("slow"), "slow.example")
	put(t, alias)
	t.Cleanup(func() { lab.Check(t, store.Delete(context.Background(), alias)) })
	upstream := startOddUpstream(t, new(sync.Map))
	stubZone := "slow.example:53 {\n%s\nforward . " + upstream + "\n}\n"
	for name, text := range map[string]string{
		"acl":                   with(corefile(inside), "acl slow.example {\nblock net "+blocked+"\n}"),
		"acl in another block":  corefile(inside) + fmt.Sprintf(stubZone, "acl {\nblock net "+blocked+"\n}"),
		"view in another block": "slow.example:53 {\nview a {\nexpr client_ip() == '" + blocked + "'\n}\ntemplate ANY ANY {\nrcode REFUSED\n}\n}\n" + corefile(inside),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.CoreDNS(t, lab.CoreDNSOptions{Corefile: text, Kubeconfig: newAccount(t).Kubeconfig, Upstream: upstream})
			lab.Check(t, s.WaitReady(t.Context()))
			// The allowed clients' lookups take over a second, and more of them run than may for one client.
			var asking sync.WaitGroup
			ask := func(client string, wantAddress bool) {
				from := dns.Client{Timeout: 10 * time.Second, Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(client)}}}
				reply, _, err := from.Exchange(new(dns.Msg).SetQuestion(alias.Name+".quiet.svc.cluster.local.", dns.TypeA), s.Addr)
				if err != nil || (len(reply.Answer) == 2) != wantAddress {
					t.Errorf("%s got %v, %v", client, reply, err)
				}
			}
			for i := range 20 {
				asking.Go(func() { ask(fmt.Sprint("127.0.1.", i+1), true) })
				asking.Go(func() { ask(blocked, false) })
			}
			asking.Wait()
		})
	}
}

// BenchmarkADeadUpstream sends 10,000 questions a second, for 20 s, for outside names that never get a
// reply. It fails if a cluster name misses an answer meanwhile.
func BenchmarkADeadUpstream(b *testing.B) {
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	var names strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&names, "n%d.dead.example A\n", i)
	}
	file := lab.TempFile(b, names.String())
	for program, args := range map[string][]string{"stock": nil, "drop-in": {"-drop-in"}} {
		b.Run(program, func(b *testing.B) {
			for b.Loop() {
				s := lab.CoreDNS(b, lab.CoreDNSOptions{
					Corefile: strings.Replace(corefile(), "vclusterdns", "kubernetes", 1), Args: args, Env: []string{"GOMAXPROCS=1"},
					Kubeconfig: account.Kubeconfig, Upstream: lab.SilentUpstream(b), MemoryLimit: 2 << 30,
				})
				lab.Check(b, s.WaitReady(b.Context()))
				var flood errgroup.Group
				flood.Go(func() error {
					_, err := lab.RunCommand(b.Context(), lab.Command{Path: lab.Need(b, "dnsperf"), Args: []string{
						"-s", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-d", file, "-l", "20", "-Q", "10000", "-q", "65000", "-c", "8", "-t", "1",
					}})
					return err
				})
				for range 200 {
					if got := summary(b.Context(), s.Addr, a(quiet.name("web"))); got != "NOERROR 10.96.1.1" && args != nil {
						b.Errorf("a cluster name got %s", got)
					}
					time.Sleep(100 * time.Millisecond)
				}
				lab.Check(b, flood.Wait())
				b.ReportMetric(peakMiB(b, s.PID()), "peak-MiB")
				lab.Check(b, s.Stop())
			}
		})
	}
}

func peakMiB(tb testing.TB, pid int) float64 {
	tb.Helper()
	process, err := procfs.NewProc(pid)
	lab.Check(tb, err)
	status, err := process.NewStatus()
	lab.Check(tb, err)
	return float64(status.VmHWM) / (1 << 20)
}

// BenchmarkManyTCPClients keeps 7,000 connections open, each of which has asked for one name.
func BenchmarkManyTCPClients(b *testing.B) {
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	stock := with(strings.Replace(corefile(), "vclusterdns", "kubernetes", 1), "timeouts {\nidle 60s\n}")
	for program, args := range map[string][]string{"stock": nil, "drop-in": {"-drop-in"}} {
		b.Run(program, func(b *testing.B) {
			for b.Loop() {
				s := lab.CoreDNS(b, lab.CoreDNSOptions{
					Corefile: stock, Args: args, Env: []string{"GOMAXPROCS=1"}, Kubeconfig: account.Kubeconfig, Upstream: lab.Upstream(b),
				})
				lab.Check(b, s.WaitReady(b.Context()))
				for range 7000 {
					conn, err := dns.Dial("tcp", s.Addr)
					lab.Check(b, err)
					b.Cleanup(func() { _ = conn.Close() })
					reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(quiet.name("web"), dns.TypeA), conn)
					lab.Check(b, err)
					lab.Check(b, lab.Expect(reply, "NOERROR 10.96.1.1"))
				}
				b.ReportMetric(peakMiB(b, s.PID()), "peak-MiB")
			}
		})
	}
}
