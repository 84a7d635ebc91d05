package corefile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/parse"
	"github.com/coredns/coredns/plugin/pkg/transport"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// ServerBlock has its keys as Words, and its directives as Body, with imports and snippets in place.
type ServerBlock struct {
	*Statement
	// Options are those of its vclusterdns directive, or nil.
	Options *config.Options
	// Addresses leave out a key that holds a variable which is not known.
	Addresses []Address

	// file holds this block alone.
	file *File
}

// Address is a zone that a server block serves, and where.
type Address struct{ Transport, Zone, Port string }

// readBlock checks a block's keys, and our plugin's options. It cannot check those of other plugins.
func readBlock(file *File) (block ServerBlock, err error) {
	block = ServerBlock{Statement: file.Blocks[0], file: file}
	block.Addresses, err = readAddresses(block.Words)
	if err != nil {
		return block, block.At.Errorf("%w", err)
	}
	var ours []config.Line
	for _, directive := range block.Body {
		if directive.Name() == config.Name {
			ours = append(ours, lineOf(directive))
		}
	}
	if len(ours) > 0 {
		block.Options, err = config.Read(ours, block.Words)
	}
	return block, err
}

func lineOf(s *Statement) config.Line {
	line := config.Line{Words: s.Words, At: s.At, Braced: s.braced}
	for _, option := range s.Body {
		line.Body = append(line.Body, lineOf(option))
	}
	return line
}

func readAddresses(keys []string) ([]Address, error) {
	var addresses []Address
	for _, key := range keys {
		if key == "" || hasVariable(key) {
			continue
		}
		scheme, rest := parse.Transport(key)
		zones, port, err := plugin.SplitHostPort(rest)
		if err != nil {
			return nil, fmt.Errorf("the server block's key %q: %w", key, err)
		}
		if scheme == transport.DNS {
			port = cmp.Or(port, transport.Port)
		}
		for _, zone := range zones {
			addresses = append(addresses, Address{scheme, plugin.Name(zone).Normalize(), port})
		}
	}
	return addresses, nil
}

// Conflict is the error for two server blocks that have one zone and port. CoreDNS does not start
// then, unless `view` or `bind` tells them apart.
func (s *Startup) Conflict() error {
	taken := map[Address]config.Position{}
	for _, block := range s.Blocks {
		if block.Find("view") != nil || block.Find("bind") != nil {
			continue
		}
		for _, address := range block.Addresses {
			if first, ok := taken[address]; ok {
				return block.At.Errorf("the zone %q already has a server block on that port, at %s", address.Zone, first)
			}
			taken[address] = block.At
		}
	}
	return nil
}

// Has reports whether any server block has this plugin.
func (s *Startup) Has(plugin string) bool {
	return slices.ContainsFunc(s.Blocks, func(block ServerBlock) bool { return block.Find(plugin) != nil })
}

// UnknownPlugin returns the first directive that our images lack, at which they would stop, or nil.
func (s *Startup) UnknownPlugin() *Statement {
	known := Plugins()
	for _, block := range s.Blocks {
		for _, directive := range block.Body {
			if !slices.Contains(known, directive.Name()) && !hasVariable(directive.Name()) {
				return directive
			}
		}
	}
	return nil
}

// Unreached returns the server blocks that get no question in a vCluster's DNS pod, since they do
// not listen where its Service sends. A block that another forwards to, within the pod, is reached.
func (s *Startup) Unreached() []ServerBlock {
	ports := s.loopbackPorts()
	ports[strconv.Itoa(vcluster.DNSPort)] = true
	var unreached []ServerBlock
	for _, block := range s.Blocks {
		// A block for TLS or the like has clients of its own.
		reached := slices.ContainsFunc(block.Addresses, func(a Address) bool { return ports[a.Port] || a.Transport != transport.DNS })
		if !reached && !slices.ContainsFunc(block.Words, hasVariable) {
			unreached = append(unreached, block)
		}
	}
	return unreached
}

func (s *Startup) loopbackPorts() map[string]bool {
	ports := map[string]bool{}
	for _, block := range s.Blocks {
		for _, directive := range block.Body {
			if directive.Name() != "forward" {
				continue
			}
			for _, server := range Upstreams(directive) {
				if server.Addr().IsLoopback() {
					ports[strconv.Itoa(int(server.Port()))] = true
				}
			}
		}
	}
	return ports
}

// Upstreams returns the servers that a forward directive names by their addresses.
func Upstreams(forward *Statement) []netip.AddrPort {
	var servers []netip.AddrPort
	for _, word := range forward.Args() {
		if server, ok := config.ParseServer(strings.TrimPrefix(word, "dns://")); ok {
			servers = append(servers, server)
		}
	}
	return servers
}

func (b ServerBlock) keys() string { return strings.Join(b.Words, " ") }

// ServesCluster reports whether the block answers for Services, with our plugin or with CoreDNS's own.
func (b ServerBlock) ServesCluster() bool { return b.Options != nil || b.Find(Stock) != nil }

// WrongPort says, as a sentence without its full stop, why a block of Unreached gets no question.
func (b ServerBlock) WrongPort() string {
	return fmt.Sprintf("vCluster's Service sends DNS questions to port %d, where the server block %q does not listen",
		vcluster.DNSPort, b.keys())
}

// RightKeys are the keys with which a block of Unreached would be reached.
func (b ServerBlock) RightKeys() string {
	var keys []string
	for _, address := range b.Addresses {
		keys = append(keys, fmt.Sprintf("%s:%d", cmp.Or(strings.TrimSuffix(address.Zone, "."), "."), vcluster.DNSPort))
	}
	return strings.Join(keys, " ")
}

// Zones are those of the block's Addresses.
func (b ServerBlock) Zones() []string {
	var zones []string
	for _, address := range b.Addresses {
		zones = append(zones, address.Zone)
	}
	return zones
}
