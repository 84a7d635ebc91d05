// Package udpbatch is a CoreDNS plugin that cuts what a UDP query costs outside the plugin chain.
// CoreDNS gives each query two system calls and a new goroutine, whose stack then has to grow. For
// an answer that comes from memory, that is most of the work.
//
// The plugin serves the socket that CoreDNS opened, in CoreDNS's place. It opens none of its own, so
// a reload hands over the same socket as ever, with the packets that wait in it.
package udpbatch

import (
	"errors"
	"slices"
	"sync"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	clog "github.com/coredns/coredns/plugin/pkg/log"
	"github.com/coredns/coredns/plugin/pkg/parse"
	"github.com/coredns/coredns/plugin/pkg/transport"
	"github.com/miekg/dns"
)

// Name is the directive. It belongs last in [dnsserver.Directives]: it adds no handler to the
// chain, and has to see what the other plugins have set up.
const Name = "udpbatch"

var log = clog.NewWithPlugin(Name)

func init() { plugin.Register(Name, setup) }

// instance is the plugin's state for one load of the Corefile.
type instance struct {
	caddy *caddy.Instance
	// obstacle is why no block of this Corefile can have the plugin.
	obstacle error
	served   sync.Map // of *dnsserver.Server
	logged   sync.Map // of string
}

type instanceKey struct{}

func setup(c *caddy.Controller) error {
	c.Next()
	if len(c.RemainingArgs()) > 0 || c.NextArg() {
		return plugin.Error(Name, c.Errf("%s takes no arguments or options", Name))
	}
	if c.Next() {
		return plugin.Error(Name, plugin.ErrOnce)
	}

	i, ok := c.Get(instanceKey{}).(*instance)
	if !ok {
		i = &instance{obstacle: checkWriterHooks(c.Context())}
		c.Set(instanceKey{}, i)
		c.OnStartup(i.findCaddy)
	}
	switch {
	case i.obstacle != nil:
		i.standAside(i.obstacle)
	case !slices.ContainsFunc(c.ServerBlockKeys, isPlainDNS):
		i.standAside(errors.New(c.Key + " is not plain DNS"))
	default:
		dnsserver.GetConfig(c).UDPDecorateWriterFunc = i.serve
	}
	return nil
}

func isPlainDNS(key string) bool {
	scheme, _ := parse.Transport(key)
	return scheme == transport.DNS
}

// findCaddy runs at start-up, because by the time of serve a reload may be editing caddy's list.
func (i *instance) findCaddy() error {
	for _, candidate := range caddy.Instances() {
		candidate.StorageMu.RLock()
		if candidate.Storage[instanceKey{}] == i {
			i.caddy = candidate
		}
		candidate.StorageMu.RUnlock()
	}
	return nil
}

// serve is the hook that ServePacket calls before it reads from its socket. It calls ServePacket
// again, on a stand-in for the socket, and returns only when the server has stopped. The first call
// then finds its socket closed, which is how caddy expects a server to end.
func (i *instance) serve(server *dnsserver.Server) dns.DecorateWriter {
	if _, again := i.served.LoadOrStore(server, true); again {
		return nil
	}
	conn, err := takeOver(i.caddy, server)
	if err != nil {
		i.standAside(err)
		return nil
	}
	i.logOnce(log.Info, "Serving UDP in batches on "+server.Addr)
	if err := server.ServePacket(conn); err != nil {
		log.Errorf("Serving %s: %v", server.Addr, err)
	}
	return nil
}

func (i *instance) standAside(why error) {
	i.logOnce(log.Warning, "Not in use, CoreDNS serves as usual: "+why.Error())
}

// logOnce keeps the sockets of multisocket from repeating each other.
func (i *instance) logOnce(level func(...any), line string) {
	if _, again := i.logged.LoadOrStore(line, true); !again {
		level(line)
	}
}
