package udpbatch

import (
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
)

// This file reads what CoreDNS and caddy do not export, and writes none of it. If a later version
// renames or retypes a field, the plugin stands aside and its tests fail.

func privateField[T any](structPointer any, name string) (value T, err error) {
	field := reflect.ValueOf(structPointer).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return value, fmt.Errorf("in this version of CoreDNS, %T has no field %s of type %s", structPointer, name, reflect.TypeFor[T]())
	}
	return *(*T)(field.Addr().UnsafePointer()), nil
}

// checkWriterHooks fails if another plugin has set the hook, of which a listener has only one.
func checkWriterHooks(context caddy.Context) error {
	configs, err := privateField[[]*dnsserver.Config](context, "configs")
	if slices.ContainsFunc(configs, func(c *dnsserver.Config) bool { return c.UDPDecorateWriterFunc != nil }) {
		return errors.New("another plugin, such as shed, writes the UDP replies")
	}
	return err
}

// checkOpcodes fails if the server accepts other messages than dns.DefaultMsgAcceptFunc does.
func checkOpcodes(server *dnsserver.Server) error {
	opcodes, err := privateField[map[int]struct{}](server, "allowedOpcodes")
	if len(opcodes) > 0 {
		return fmt.Errorf("%s accepts more than queries and notifications", server.Addr)
	}
	return err
}

// socketOf returns the socket that caddy has opened for a server, or inherited for it.
func socketOf(instance *caddy.Instance, server *dnsserver.Server) (net.PacketConn, error) {
	for _, listener := range instance.Servers() {
		owner, err := privateField[caddy.Server](&listener, "server")
		if err != nil {
			return nil, err
		}
		if owner == server {
			return privateField[net.PacketConn](&listener, "packet")
		}
	}
	return nil, fmt.Errorf("caddy lists no socket for %s", server.Addr)
}
