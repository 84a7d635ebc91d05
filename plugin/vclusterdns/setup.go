// Package vclusterdns is a CoreDNS plugin that makes every Service name work on both sides of a
// vCluster. Without it an ExternalName Service resolves either inside or on the host, never both.
//
// Importing the package registers the plugin. It belongs directly before kubernetes in plugin.cfg.
package vclusterdns

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/hostdns"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

var log = clog.NewWithPlugin(config.Name)

func init() { plugin.Register(config.Name, setup) }

// block is the plugin in one server block, shared by all of that block's listeners.
type block struct {
	// options are complete only once every plugin of the block has been set up.
	options    func() *config.Options
	connection connection
	instance   caddy.Context
	// replaces is set if the block's instance is to take over from a running one.
	replaces bool
	// awaitsOptions is what AwaitOptions had last been told when the block was set up.
	awaitsOptions bool
	// These are set at start-up. perClient says that a reply may depend on who asks.
	perClient, hasCache bool
	uncachedZones       []string
	// The registry sets these at start-up, before any listener opens.
	state   state
	watcher *sharedWatcher
	// resolver is replaced when a bare inside learns its vCluster.
	resolver atomic.Pointer[resolve.Resolver]
	// started is set once start-up is over. The ready plugin may ask about the block before.
	started atomic.Bool
	hostDNS *hostdns.Client
	guard   *lookupGuard
	replies *replyCache
	answers *answerCounters
}

func setup(c *caddy.Controller) error {
	options, err := config.Parse(&c.Dispenser, c.ServerBlockKeys)
	if err != nil {
		return plugin.Error(config.Name, err)
	}
	connection, err := loadConnection(options)
	if err != nil {
		return plugin.Error(config.Name, err)
	}

	server := dnsserver.GetConfig(c)
	b := &block{
		options: sync.OnceValue(func() *config.Options {
			options.Overlay = server.Handler("kubernetes") != nil
			options.ServerAddrs = serverAddrs(server.ListenHosts)
			return options
		}),
		connection: connection, instance: c.Context(),
		replaces:      len(caddy.Instances()) > 1 || caddy.IsUpgrade(),
		awaitsOptions: optionsAwaited.Load(),
		hostDNS:       hostdns.New(config.Name, options.HostDNS),
		guard:         newLookupGuard(),
		replies:       newReplyCache(replyCacheBytes),
		answers:       newAnswerCounters(connection.scope.String()),
	}
	b.stepOverCache(server)
	server.AddPlugin(func(next plugin.Handler) plugin.Handler {
		growStacksEarly(*c)
		return &handler{block: b, next: next}
	})
	b.hook(c)
	return nil
}

// tellsClientsApart reports whether any server block has acl or view. It has to be called once the
// servers are made, since GetConfig adds a config for the block past the last.
func tellsClientsApart(c caddy.Controller) bool {
	for c.ServerBlockIndex, c.ServerBlockKeyIndex = 0, 0; dnsserver.GetConfig(&c).Zone != ""; c.ServerBlockIndex++ {
		if server := dnsserver.GetConfig(&c); server.Handler("acl") != nil || server.Handler("view") != nil {
			return true
		}
	}
	return false
}

// serverAddrs returns the addresses that others can reach this server at.
func serverAddrs(listenHosts []string) []netip.Addr {
	var addrs []netip.Addr
	add := func(addr netip.Addr) {
		if addr.IsValid() && !addr.IsLoopback() && !addr.IsUnspecified() {
			addrs = append(addrs, addr.Unmap().WithZone(""))
		}
	}
	everywhere := len(listenHosts) == 0
	for _, host := range listenHosts {
		addr, _ := netip.ParseAddr(host)
		everywhere = everywhere || host == "" || addr.IsUnspecified()
		add(addr)
	}
	if !everywhere {
		return addrs
	}
	interfaceAddrs, err := net.InterfaceAddrs()
	if err != nil {
		log.Warningf("NS records may lack this server's addresses: %v", err)
	}
	for _, interfaceAddr := range interfaceAddrs {
		prefix, _ := netip.ParsePrefix(interfaceAddr.String())
		add(prefix.Addr())
	}
	return addrs
}
