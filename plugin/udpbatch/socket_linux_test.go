package udpbatch

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/coredns/caddy"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestWhereItCannotWorkItSaysSoOnceAndCoreDNSServes(t *testing.T) {
	const sockets = "multisocket 3"
	for _, test := range []struct{ name, corefile, want string }{
		{"TSIG", block(".", sockets, "tsig {\nsecret key. c2VjcmV0\n}", Name), "has TSIG keys"},
		{"TSIG in another block", block(".", Name) + block("example.org", "tsig {\nsecret key. c2VjcmV0\n}"), "has TSIG keys"},
		{"the PROXY protocol", block(".", sockets, "proxyproto", Name), "speaks the PROXY protocol"},
		{"shed", block(".", sockets, "shed", Name), "such as shed"},
		{"shed in an earlier block", block("example.org", "shed") + block(".", Name) + block("example.net", Name), "such as shed"},
		{"shed in a later block", block(".", Name) + block("example.org", "shed"), "such as shed"},
		{"updates", block(".", "script UPDATE", Name), "accepts more than queries"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dial(t, start(t, test.corefile).addr).expectBatched("", false)
			expectOneLine(t, "[WARNING]", test.want)
		})
	}
	t.Run("no plain DNS", func(t *testing.T) {
		lab.Check(t, caddy.ValidateAndExecuteDirectives((&server{port: "853"}).input(block("tls://.", Name)), nil, true))
		expectOneLine(t, "[WARNING]", "tls://.:853 is not plain DNS")
	})
}

func expectOneLine(t *testing.T, level, want string) {
	t.Helper()
	if text := logged.take(); strings.Count(text, "plugin/udpbatch") != 1 || !strings.Contains(text, level+" plugin/udpbatch") || !strings.Contains(text, want) {
		t.Errorf("want one %s with %q, got:\n%s", level, want, text)
	}
}

func TestItServesEveryBlockOfItsListenerOnEverySocket(t *testing.T) {
	s := start(t, block("example.com", "multisocket 3")+block("example.org", Name)+block(".", Name))
	for range 20 {
		for _, zone := range []string{"example.com.", "example.org.", ""} {
			dial(t, s.addr).expectBatched(zone, true)
		}
	}
	expectOneLine(t, "[INFO]", "Serving UDP in batches on dns://"+s.addr)
}

// inOwnProcess runs the test again, in a network namespace that has only loopback. It reports
// whether this is that run.
func inOwnProcess(t *testing.T) bool {
	t.Helper()
	const marker = "UDPBATCH_TEST_CHILD"
	if os.Getenv(marker) != "" {
		up, err := unix.NewIfreq("lo")
		lab.Check(t, err)
		up.SetUint16(unix.IFF_UP)
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
		lab.Check(t, err)
		lab.Check(t, errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up), unix.Close(fd)))
		return true
	}
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run", "^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
	}
	out, err := child.CombinedOutput()
	if errors.Is(err, os.ErrPermission) {
		lab.CannotRun(t, "a network of its own takes root, or unprivileged user namespaces: "+err.Error())
	}
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

func addToLoopback(t *testing.T, addr string) {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0)
	lab.Check(t, err)
	defer unix.Close(fd)
	request := struct { // in6_ifreq
		addr          [16]byte
		bits, ifindex uint32
	}{netip.MustParseAddr(addr).As16(), 128, 1}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request))); errno != 0 {
		t.Fatal(errno)
	}
	lab.Check(t, lab.Wait(t.Context(), func() error { // it is tentative at first
		conn, err := net.ListenPacket("udp", net.JoinHostPort(addr, "0"))
		if err == nil {
			err = conn.Close()
		}
		return err
	}))
}

func TestAReplyComesFromTheAddressThatWasAsked(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	addToLoopback(t, "fd00::1")
	addToLoopback(t, "fd00::2")
	asked := []string{"127.0.0.1", "127.0.0.2", "::1", "fd00::1", "127.0.0.3", "fd00::2"}
	for _, bind := range []string{"", "bind 0.0.0.0", "bind ::", "bind " + strings.Join(asked, " ")} {
		s := start(t, ".:PORT {\n"+bind+"\nudpbatch\nscript\n}")
		var clients []client
		for _, addr := range asked {
			// From here, the kernel's own choice would be to reply from 127.0.0.1 or ::1.
			from := net.IPv6loopback
			if !strings.Contains(addr, ":") {
				from = net.IPv4(127, 0, 0, 1)
			}
			clients = append(clients, dialFrom(t, &net.UDPAddr{IP: from}, net.JoinHostPort(addr, s.port)))
		}
		for range 10 { // so that one batch has several destinations
			for _, c := range clients {
				c.send("who.")
			}
		}
		for _, c := range clients {
			for range 10 {
				if got, want := c.expect("who.").Answer[0].(*dns.TXT).Txt[0], c.LocalAddr().(*net.UDPAddr).IP.String(); got != want {
					t.Errorf("%q: the plugin saw the client %s, want %s", bind, got, want)
				}
			}
			c.expectBatched("", true)
		}
		s.stop()
	}
}

func TestAKernelThatRefusesABatchCallLeavesItToCoreDNS(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	for _, refused := range []struct {
		name   string
		number uint32
	}{{"sendmmsg", unix.SYS_SENDMMSG}, {"recvmmsg", unix.SYS_RECVMMSG}} {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: refused.number, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
			t.Fatal(errno)
		}
		s := start(t, block(".", Name))
		dial(t, s.addr).expectBatched("", false)
		expectOneLine(t, "[WARNING]", refused.name+": operation not permitted")
		s.stop()
	}
}
