package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Settings say how one side answers or, before the plugin is installed there, how it will.
type Settings struct {
	Config resolve.Config `json:"-"`
	// From names the file that they were read from, if any, and Server is the one that has it.
	From   string  `json:"from,omitempty"`
	Server *Server `json:"-"`
	// Installed says that the Corefile has the plugin, or that the drop-in image puts it there.
	Installed bool `json:"installed"`
	// DropIn says that the drop-in image runs the Corefile.
	DropIn bool `json:"dropIn,omitempty"`
	// Refusals say why the drop-in image gives a block no plugin, and Mistakes why it leaves out an option of its pod's.
	Refusals, Mistakes []error `json:"-"`
	// Unsure says why it is not known whether the image is the drop-in.
	Unsure error `json:"-"`
	// Broken says why CoreDNS cannot start with its Corefile. The settings are then the defaults.
	Broken error `json:"-"`
	// Elsewhere says that the Corefile has the plugin, but not for the vCluster's host namespace.
	Elsewhere bool `json:"-"`
	// ForwardsToHost says that what falls through goes to a server other than the node's resolver.
	ForwardsToHost bool `json:"-"`
	// Unread is set if a Corefile could not be read for want of a permission.
	Unread error `json:"-"`
}

func (s Settings) String() string {
	switch {
	case s.Installed && s.DropIn:
		return "the drop-in image, with settings from " + s.From
	case s.Installed:
		return "settings from " + s.From
	case s.Broken != nil:
		return "default settings, because its Corefile is broken"
	case s.Elsewhere:
		return "as it will answer once `host` in " + s.From + " lists this vCluster's namespace"
	case s.Unread != nil:
		return fmt.Sprintf("default settings, because of the %v", s.Unread)
	case s.From != "":
		return "as it will answer once installed: " + s.From + " has no vclusterdns yet"
	default:
		return "as it will answer once installed: found no Corefile with vclusterdns"
	}
}

// InstalledIn reports whether this is the server that runs the plugin.
func (s Settings) InstalledIn(server *Server) bool { return s.Installed && s.Server == server }

// Domains are the forward zones, each with its final dot. There is at least one.
func (s Settings) Domains() []string { return forwardZones(s.Config.Zones) }

func forwardZones(zones []string) []string {
	return slices.DeleteFunc(slices.Clone(zones), resolve.IsReverse)
}

// Domain is the first of Domains.
func (s Settings) Domain() string { return s.Domains()[0] }

// Name is the full DNS name of one of this side's Services.
func (s Settings) Name(service kubename.Ref) string {
	return dns.Fqdn(service.Name + "." + service.Namespace + ".svc." + strings.TrimPrefix(s.Domain(), "."))
}

func defaultSettings() Settings {
	return Settings{Config: resolve.Config{Zones: []string{resolve.DefaultDomain, "in-addr.arpa.", "ip6.arpa."}, InsecurePods: true}}
}

// VirtualSettings are the vCluster's or, if it was not read, what the host knows of them.
func (s *Snapshot) VirtualSettings() Settings {
	if s.Inside != nil {
		return s.Inside.Settings
	}
	return Settings{Config: resolve.Config{Zones: append([]string{resolve.DefaultDomain}, s.Host.Settings.Config.VirtualDomains...)}}
}

// readInsideSettings reads the settings of the vCluster's CoreDNS. A Corefile in the cluster that is broken
// is left for doctor to report, while one from a flag is the user's mistake, and an error.
func (s *Snapshot) readInsideSettings(source Source) error {
	server, err := s.readDNS()
	if err != nil {
		return err
	}
	if source.Corefile.Name != "" {
		server = server.running(source.Corefile)
		server.Unread = nil
	}
	s.DNS = server
	settings := choose(s.VCluster, server)
	// For a Corefile that has vclusterdns wherever it serves Services, the image makes no difference.
	adaptable := !settings.Installed || server.Has(corefile.Stock) || server.options() != ""
	if adaptable && server.Broken == nil && server.Corefile.Text != "" {
		dropIn := source.DropIn
		if !dropIn {
			dropIn, settings.Unsure = server.runsDropIn()
		}
		if dropIn {
			settings = dropInSettings(s.VCluster, server)
		} else if server.options() != "" && settings.Unsure == nil {
			settings.Mistakes = []error{errors.New(corefile.OptionsAnnotation + " has no effect, since only the drop-in image reads it")}
		}
	}
	if settings.Installed && settings.Config.OnHost() {
		err := fmt.Errorf("%s is for a host: it has `host` where a vCluster's has `inside %s`", settings.From, s.VCluster)
		if !s.FromTwins {
			return err
		}
		settings = defaultSettings()
		settings.Broken = err
	}
	if source.Corefile.Name != "" && settings.Broken != nil {
		return cannotStart(settings.Broken)
	}
	if !settings.Installed {
		settings.Config.HostDomain = s.Host.Settings.Domain()
	}
	// Without an argument, `inside` learns the vCluster from its API server.
	settings.Config.Inside = cmp.Or(settings.Config.Inside, s.VCluster)
	s.Inside.use(settings)
	return nil
}

func cannotStart(err error) error {
	return fmt.Errorf("CoreDNS cannot start with this Corefile: %w", err)
}

// Broken is the error for a side whose answers cannot be worked out, since its Corefile is broken.
func (s *Snapshot) Broken() error {
	if err := s.VirtualSettings().Broken; err != nil {
		return fmt.Errorf("vCluster: %w", cannotStart(err))
	}
	if err := s.Host.Settings.Broken; err != nil {
		return fmt.Errorf("host: %w", cannotStart(err))
	}
	return nil
}

func dropInSettings(vc vcluster.ID, server *Server) Settings {
	adapted := corefile.DropIn{Options: server.options()}.Adapt(server.Startup)
	running := *server
	running.Startup = adapted.Startup
	settings := choose(vc, &running)
	settings.DropIn, settings.Refusals, settings.Mistakes = true, adapted.Refusals, adapted.Mistakes
	return settings
}

// readHostSettings prefers the host's own CoreDNS, then the server that it forwards this vCluster's
// twins to, then any resolver of the chart.
func (s *Snapshot) readHostSettings(override File) error {
	server, err := s.readHostDNS()
	if err != nil {
		return err
	}
	s.HostDNS = server
	if override.Name != "" {
		server = serverOf(override)
		if server.Broken != nil {
			return cannotStart(server.Broken)
		}
	}
	s.Host.use(choose(s.VCluster, server))
	s.Forwards = readForwards(s.HostDNS, s.Host.Settings.Domain())
	if override.Name == "" && !s.Host.Settings.Installed {
		resolvers, err := s.readResolvers()
		if fatal(err) != nil {
			return err
		}
		s.Host.use(choose(s.VCluster, append([]*Server{server}, resolvers...)...))
		if !s.Host.Settings.Installed {
			s.Host.Settings.Unread = cmp.Or(server.Unread, err)
		}
	}
	if settings := s.Host.Settings; settings.Installed && !settings.Config.OnHost() {
		return fmt.Errorf("%s is for a vCluster: it has `inside` where a host's has `host`", settings.From)
	}
	return nil
}

func (s *Snapshot) readResolvers() ([]*Server, error) {
	if forward := s.TwinsForward(); forward != nil {
		if service := s.Host.Index.ServiceAt(forward.To[0].Addr()); service != nil {
			server, err := readServer(s.Host.workloadWith(service.Namespace, s.Host.Service(service.Ref).Spec.Selector))
			if err != nil || server.Corefile.Text != "" {
				return []*Server{server}, err
			}
		}
	}
	var servers []*Server
	configMaps, err := s.Host.configMaps.List("", Resolver.selector())
	for _, configMap := range configMaps {
		servers = append(servers, serverOf(fileOf(configMap, corefileName)))
	}
	return servers, err
}

// choose takes the first vclusterdns block that serves the vCluster. Failing that, it takes what
// the kubernetes plugin is set to, since an install carries that over.
func choose(vc vcluster.ID, servers ...*Server) Settings {
	stock := defaultSettings()
	stock.Unread = servers[0].Unread
	for _, server := range servers {
		if server.Broken != nil {
			return Settings{Config: defaultSettings().Config, Server: server, Broken: server.Broken}
		}
		for _, block := range server.Blocks {
			kubernetes := block.Find(corefile.Stock)
			if kubernetes != nil && stock.From == "" {
				stock.From, stock.ForwardsToHost = block.At.File, forwardsByAddress(block)
				readStock(kubernetes, &stock.Config)
			}
			if block.Options == nil {
				continue
			}
			config := block.Options.Config
			if kubernetes != nil {
				config.InsecurePods = answersPods(kubernetes)
			}
			if len(config.Namespaces) == 0 || slices.Contains(config.Namespaces, vc.Namespace) {
				toHost := forwardsByAddress(block)
				return Settings{Config: config, From: block.At.File, Server: server, Installed: true, ForwardsToHost: toHost}
			}
			stock.From, stock.Elsewhere = block.At.File, true
		}
	}
	return stock
}

// forwardsByAddress tells fallbackHostCluster's forward line from one that names a resolv.conf.
func forwardsByAddress(block corefile.ServerBlock) bool {
	forward := block.Find("forward", ".")
	return forward != nil && len(forward.Words) > 2 && !strings.HasPrefix(forward.Words[2], "/")
}

func readStock(kubernetes *corefile.Statement, config *resolve.Config) {
	if zones := canonical(kubernetes.Args()); len(forwardZones(zones)) > 0 {
		config.Zones = zones
	}
	config.InsecurePods = answersPods(kubernetes)
	if option := kubernetes.Find("fallthrough"); option != nil {
		config.Fallthrough = canonical(option.Args())
		if len(option.Args()) == 0 {
			config.Fallthrough = []string{"."}
		}
	}
}

func answersPods(kubernetes *corefile.Statement) bool {
	return kubernetes.Find("pods") != nil && kubernetes.Find("pods", "disabled") == nil
}

// canonical keeps the zones that are written as names, and not as address ranges.
func canonical(words []string) []string {
	var zones []string
	for _, word := range words {
		if _, ok := dns.IsDomainName(word); ok && !strings.ContainsAny(word, "/:{") {
			zones = append(zones, dns.CanonicalName(word))
		}
	}
	return zones
}
