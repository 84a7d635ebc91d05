package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// The ports and their claims lie below the ephemeral range, so no outgoing connection takes one.
const (
	firstPort = 12000
	portCount = 10000
)

// FreePort returns a port that is free on 127.0.0.1 for TCP and UDP. Until this process ends, no
// lab in any process is given it again, so a server can be restarted on it.
func FreePort() (int, error) {
	var err error
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		if err = claim(port); err != nil {
			continue
		}
		if err = probe(loopback(port)); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port from %d to %d: %w", firstPort, firstPort+portCount-1, err)
}

// FreeAddr returns 127.0.0.1:PORT for a [FreePort].
func FreeAddr() (string, error) {
	port, err := FreePort()
	return loopback(port), err
}

// claim binds a second port for good, as a lock that the kernel releases when this process ends.
func claim(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(socket)
	err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port + portCount})
	if err != nil {
		_ = syscall.Close(socket)
	}
	return err
}

func probe(addr string) error {
	// A child that is forked meanwhile would keep these sockets open until it has started its program.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var config net.ListenConfig
	tcp, err := config.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := config.ListenPacket(context.Background(), "udp", addr)
	if err != nil {
		return err
	}
	return udp.Close()
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// isLabAddr reports whether addr is a loopback address with a port. One without a port would be
// the machine's own resolver.
func isLabAddr(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsLoopback() && parsed.Port() != 53
}
