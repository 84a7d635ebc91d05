package main

import (
	"log"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The image marks this file cap_net_bind_service=p, and the program makes that effective itself.
// With =ep, Linux would refuse to start it, on any port, in a pod that drops every capability.
func init() {
	if err := raiseBindCapability(); err != nil {
		log.Printf("[WARNING] Ports below 1024 may be refused: raising CAP_NET_BIND_SERVICE: %v", err)
	}
}

func raiseBindCapability() error {
	const bind = 1 << unix.CAP_NET_BIND_SERVICE
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	if sets[0].Permitted&bind == 0 || sets[0].Effective&bind != 0 {
		return nil
	}
	sets[0].Effective |= bind
	// Capabilities belong to a thread, and any thread may open a listener.
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
