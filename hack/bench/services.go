//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	smallSize  = 1_000
	targetSize = 10_000
	largeSize  = 100_000
	maxSize    = 200_000

	zone = "cluster.local."
)

// Every namespace has 100 Services and 450 endpoints: 88 Services with a ClusterIP, a StatefulSet's, an
// alias to an outside name, three chains of three aliases, and a headless Service.
const (
	perNamespace     = 100
	withClusterIP    = 88
	membersSlot      = 88
	outsideSlot      = 89
	firstChainSlot   = 90
	chainLength      = 3
	chainsEach       = 3
	headlessSlot     = 99
	headlessBackends = 100
)

// While the host's side is measured, the first Services have twins too.
const twins = smallSize

var benchVCluster = vcluster.ID{Namespace: "tenant", Name: "dev"}

// service is a Service's number. All else about it follows from that, so the right answers are
// known without asking any server, and a larger cluster holds every smaller one.
type service int

func serviceAt(namespace, slot int) service { return service(namespace*perNamespace + slot) }

func namespaceName(number int) string { return fmt.Sprintf("team-%04d", number) }

func memberName(number int) string { return fmt.Sprintf("member-%d", number) }

func (s service) slot() int          { return int(s) % perNamespace }
func (s service) namespace() string  { return namespaceName(int(s) / perNamespace) }
func (s service) name() string       { return fmt.Sprintf("service-%06d", int(s)) }
func (s service) ref() kubename.Ref  { return kubename.Ref{Namespace: s.namespace(), Name: s.name()} }
func (s service) twin() kubename.Ref { return benchVCluster.HostService(s.ref()) }
func (s service) isHeadless() bool   { return s.slot() == headlessSlot || s.slot() == membersSlot }
func (s service) isAlias() bool      { return s.slot() >= withClusterIP && !s.isHeadless() }

func (s service) dnsName() string {
	if s == outside {
		return outsideName
	}
	return s.name() + "." + s.namespace() + ".svc." + zone
}

// target is the next alias of the chain or, for its last, a Service with a ClusterIP.
func (s service) target() service {
	switch {
	case s.slot() == outsideSlot:
		return outside
	case (s.slot()-firstChainSlot)%chainLength < chainLength-1:
		return s + 1
	}
	return s - firstChainSlot
}

func (s service) clusterIP() string { return address(10<<24|97<<16, int(s)) }

func (s service) backends() int {
	switch {
	case s.slot() == headlessSlot:
		return headlessBackends
	case s.isAlias():
		return 0
	case s.slot() < 83:
		return 4
	}
	return 3
}

// spares is how many addresses a Service's first backend moves between.
const spares = 4

// backendAddrs gives the first backend the spare address of that number.
func (s service) backendAddrs(spare int) []string {
	first := int(s)/perNamespace*1024 + min(s.slot(), firstChainSlot)*(4+spares)
	addrs := []string{address(10<<24|128<<16, first+spare)}
	for i := 1; i < s.backends(); i++ {
		addrs = append(addrs, address(10<<24|128<<16, first+spares+i))
	}
	return addrs
}

func address(base uint32, offset int) string {
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], base+uint32(offset)) //nolint:gosec // maxSize bounds it
	return netip.AddrFrom4(octets).String()
}
