package corefile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin"
	"github.com/coredns/coredns/plugin/pkg/parse"
	"github.com/coredns/coredns/plugin/pkg/transport"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Source is a file in a CoreDNS pod. Errors call it by its Name.
type Source struct{ Name, Text string }

// Startup is what CoreDNS makes of a Corefile and its imports when it starts.
type Startup struct {
	Blocks []ServerBlock
	// Imported has the path of each file that an import has read.
	Imported map[string]bool
	// MissingImport is for an import that names one file, which was not given. CoreDNS does not
	// start without it, but only the caller knows whether it gave every file of the pod.
	MissingImport error

	origins []config.Position
}

// ServerBlock has its keys as Words, and its directives as Body, with imports and snippets in place.
type ServerBlock struct {
	*Statement
	At config.Position
	// Options are those of its vclusterdns directive, or nil.
	Options *config.Options
	// Addresses leave out a key that holds an environment variable.
	Addresses []Address
}

// Address is a zone that a server block serves, and where.
type Address struct{ Transport, Zone, Port string }

// Start reads the Corefile at path with CoreDNS's own parser, and our plugin's options with the
// plugin's. files are the pod's, by path. It opens no file and reads no environment variable, so it
// is safe on a Corefile from a cluster. It cannot check the options of other plugins.
func Start(path string, files map[string]Source) (*Startup, error) {
	s := &Startup{Imported: map[string]bool{}}
	text, err := s.expand(path, files)
	if err != nil {
		return nil, err
	}
	blocks, err := caddyfile.Parse("", strings.NewReader(text), nil)
	if err != nil {
		return nil, s.relocate(err)
	}
	for _, parsed := range blocks {
		block, err := s.readBlock(parsed, files[path].Name)
		if err != nil {
			return nil, err
		}
		s.Blocks = append(s.Blocks, block)
	}
	return s, nil
}

// Position says where one of the Startup's statements was written.
func (s *Startup) Position(statement *Statement) config.Position { return s.origin(statement.Line) }

func (s *Startup) origin(line int) config.Position {
	return s.origins[min(max(line, 1), len(s.origins))-1]
}

// relocate gives an error of CoreDNS's parser the position that the user knows.
func (s *Startup) relocate(err error) error {
	position, problem, _ := strings.Cut(err.Error(), " - ")
	line, notNumber := strconv.Atoi(strings.TrimPrefix(position, ":"))
	if notNumber != nil {
		return err
	}
	return s.origin(line).Errorf("%s", unmask(problem))
}

func (s *Startup) readBlock(parsed caddyfile.ServerBlock, corefile string) (ServerBlock, error) {
	block := ServerBlock{Statement: &Statement{}, At: config.Position{File: corefile, Line: 1}}
	for _, key := range parsed.Keys {
		block.Words = append(block.Words, unmask(key))
	}
	var ours []caddyfile.Token
	for name, tokens := range parsed.Tokens {
		var words []token
		for _, t := range tokens {
			words = append(words, token{unmask(t.Text), t.Line})
			if name == config.Name {
				at := s.origin(t.Line)
				ours = append(ours, caddyfile.Token{File: at.File, Line: at.Line, Text: unmask(t.Text)})
			}
		}
		directives, _, err := parseBody(words, 0, 1)
		if err != nil {
			return block, s.origin(tokens[0].Line).Errorf("the braces of %q do not follow a name", unmask(name))
		}
		block.Body = append(block.Body, directives...)
	}
	slices.SortFunc(block.Body, func(a, b *Statement) int { return cmp.Compare(a.Line, b.Line) })
	if len(block.Body) > 0 {
		// The expanded text has no blank lines, so the keys are on the line above the first directive.
		block.At = s.origin(block.Body[0].Line - 1)
	}

	var err error
	block.Addresses, err = readAddresses(block.Words)
	if err != nil {
		return block, block.At.Errorf("%w", err)
	}
	if len(ours) > 0 {
		tokens := caddyfile.NewDispenserTokens(ours[0].File, ours)
		block.Options, err = config.Parse(&tokens, block.Words)
	}
	return block, err
}

func readAddresses(keys []string) ([]Address, error) {
	var addresses []Address
	for _, key := range keys {
		if hasVariable(key) {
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

// ServesCluster reports whether the block answers for Services, with our plugin or with CoreDNS's own.
func (b ServerBlock) ServesCluster() bool { return b.Options != nil || b.Find(Stock) != nil }

// WrongPort says, as a sentence without its full stop, why a block of Unreached gets no question.
func (b ServerBlock) WrongPort() string {
	return fmt.Sprintf("vCluster's Service sends DNS questions to port %d, where the server block %q does not listen",
		vcluster.DNSPort, strings.Join(b.Words, " "))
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
