package dns_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

var realClients = []string{"musl", "glibc", "go"}

// buildClients returns a directory with a static program for each of realClients.
func buildClients(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, build := range []lab.Command{
		{Path: lab.Need(t, "musl-gcc"), Args: []string{"-static", "-o", filepath.Join(dir, "musl"), "testdata/lookup.c"}},
		{Path: lab.Need(t, "gcc"), Args: []string{"-static", "-o", filepath.Join(dir, "glibc"), "testdata/lookup.c"}},
		{Path: "go", Args: []string{"build", "-trimpath", "-o", filepath.Join(dir, "go"), "./lookup"}, Env: []string{"CGO_ENABLED=0"}},
	} {
		_, err := lab.RunCommand(t.Context(), build)
		lab.Check(t, err)
	}
	return dir
}

// pod is where a real client runs: a root directory with a pod's resolv.conf, and a network of its
// own, because a C library asks port 53 and no other. All that this network has is a relay to server.
type pod struct {
	clients   string // from buildClients
	namespace string
	server    *lab.DNSServer
}

// lookUp returns the sorted addresses that a client finds for each name.
func (p pod) lookUp(t *testing.T, client string, names ...string) map[string][]string {
	t.Helper()
	root := t.TempDir()
	resolvConf := fmt.Sprintf("nameserver 127.0.0.1\nsearch %s\noptions ndots:%d\n", strings.Join(searchPath(p.namespace), " "), ndots)
	lab.Check(t, errors.Join(
		os.Link(filepath.Join(p.clients, client), filepath.Join(root, "lookup")),
		os.Mkdir(filepath.Join(root, "etc"), 0o700),
		os.WriteFile(filepath.Join(root, "etc", "resolv.conf"), []byte(resolvConf), 0o600),
		os.WriteFile(filepath.Join(root, "etc", "nsswitch.conf"), []byte("hosts: files dns\n"), 0o600)))
	command := exec.CommandContext(t.Context(), "/lookup", names...)
	command.Dir, command.Env, command.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Chroot: root}

	var output []byte
	err := inOwnNetwork(func() error {
		udp, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp4", "127.0.0.1:53")
		if err != nil {
			return err
		}
		tcp, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:53")
		if err != nil {
			return errors.Join(err, udp.Close())
		}
		serveDNS(t, udp, tcp, p.relay(t.Context()))
		output, err = command.Output()
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		lab.CannotRun(t, "a client with a network and a resolv.conf of its own needs root")
	}
	lab.Check(t, err)

	found := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		found[words[0]] = slices.Compact(slices.Sorted(slices.Values(words[1:])))
	}
	return found
}

func (p pod) relay(ctx context.Context) dns.HandlerFunc {
	return func(w dns.ResponseWriter, request *dns.Msg) {
		if reply, err := lab.Exchange(ctx, w.LocalAddr().Network(), p.server.Addr, request); err == nil {
			reply.Compress = true // or it might no longer fit
			_ = w.WriteMsg(reply) // the client may have gone
		}
	}
}

// inOwnNetwork runs a function on a thread whose sockets and processes have a loopback interface to
// themselves, and nothing else. Goroutines that it starts use the machine's network.
func inOwnNetwork(run func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = raiseLoopback()
		}
		if err == nil {
			err = run()
		}
		done <- err
	}()
	return <-done
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// check takes rows of a name and its addresses, which every client must find.
func (p pod) check(t *testing.T, rows ...string) {
	t.Helper()
	var names []string
	for _, row := range rows {
		names = append(names, strings.Fields(row)[0])
	}
	for _, client := range realClients {
		found := p.lookUp(t, client, names...)
		for _, row := range rows {
			if want := strings.Fields(row); !slices.Equal(found[want[0]], want[1:]) {
				t.Errorf("%s, in %s: %s gives %v, want %v", client, p.namespace, want[0], found[want[0]], want[1:])
			}
		}
	}
}

func TestLongRealClientsFollowAChainAlongAPodsSearchPath(t *testing.T) {
	t.Parallel()
	clients := buildClients(t)
	pod{clients, "b", one.start(t, readyMade(t, "inside"))}.check(t,
		"chain 10.96.235.165", "bare-pod.a 10.244.0.21", "to-dual.b.svc 10.96.1.2 fd00:96::102",
		"translated 10.96.235.165", "outside 192.0.2.80", "dangling")
	pod{clients, "prod", host.start(t, readyMade(t, "host-ingress"))}.check(t,
		"chain-x-b-x-vcluster.vcluster 10.96.235.165", "chain.b 10.96.235.165", "invoices 10.96.2.1",
		"escape-x-b-x-vcluster.vcluster")

	_, onlyV6 := outsideAddresses(outsideName("nxdomain", "address"))
	pod{clients, "clients", startBesideStock(t, "clients", "10.96.9.2")}.check(t,
		"nxdomain "+outsideV4(outsideName("address", "nxdomain")),
		"servfail "+outsideV4(outsideName("address", "servfail")),
		"refused "+outsideV4(outsideName("address", "refused")),
		"only-v6 "+onlyV6, "rewritten 10.96.9.2", "neither", "lost",
		"named "+bothFamilies("db.example.test"), "to-named "+bothFamilies("db.example.test"),
		"stub "+bothFamilies("api.legacy.svc.cluster.local"))
}

func bothFamilies(outsideName string) string {
	v4, v6 := outsideAddresses(outsideName)
	return v4 + " " + v6
}

func TestLongRealClientsAreNeverWorseOff(t *testing.T) {
	t.Parallel()
	clients, c := buildClients(t), newAnyCluster(0)
	two.apply(t, c.manifests...)
	stock, dropIn := c.startBoth(t, stockBlocks["default"])
	askStock, ns := asker(t, stock), c.namespaces[0]
	for _, client := range realClients {
		fromStock := pod{clients, ns, stock}.lookUp(t, client, c.names...)
		resolved := slices.DeleteFunc(slices.Clone(c.names), func(name string) bool { return len(fromStock[name]) == 0 })
		if t.Logf("%s: stock resolves %d of %d names", client, len(resolved), len(c.names)); len(resolved) < len(c.names)/3 {
			t.Error("that is too few for the comparison to mean much")
		}
		fromDropIn := pod{clients, ns, dropIn}.lookUp(t, client, resolved...)
		for _, name := range resolved {
			_, replies := byGlibc(askStock, ns, name) // Go searches as far as glibc does
			if len(fromDropIn[name]) == 0 || !c.sameAddresses(replies, fromStock[name], fromDropIn[name]) {
				t.Errorf("%s gets %v for %s, and %v from stock", client, fromDropIn[name], name, fromStock[name])
			}
		}

		lookUp, hasRule := clientRules[client]
		if !hasRule {
			continue
		}
		for _, name := range c.names {
			// Stock orders a Service's slices by chance, and what glibc takes depends on the order.
			predicted, replies := lookUp(askStock, ns, name)
			if !branches(replies) && !slices.Equal(slices.Compact(slices.Sorted(slices.Values(predicted))), fromStock[name]) {
				t.Errorf("%s gets %v for %s from stock, but its rule says %v: %s", client, fromStock[name], name, predicted, replies)
			}
		}
	}
}

// branches reports whether some name in the replies has a CNAME and another record.
func branches(r replies) bool {
	for _, reply := range []*dns.Msg{r.a, r.aaaa} {
		if reply == nil {
			continue
		}
		records := map[string]int{}
		for _, record := range reply.Answer {
			records[record.Header().Name]++
		}
		if slices.ContainsFunc(reply.Answer, func(record dns.RR) bool {
			return record.Header().Rrtype == dns.TypeCNAME && records[record.Header().Name] > 1
		}) {
			return true
		}
	}
	return false
}
