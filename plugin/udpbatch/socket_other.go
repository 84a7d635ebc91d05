//go:build !linux

package udpbatch

import (
	"errors"
	"net"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
)

func takeOver(*caddy.Instance, *dnsserver.Server) (net.PacketConn, error) {
	return nil, errors.New("only Linux reads and writes in batches")
}
