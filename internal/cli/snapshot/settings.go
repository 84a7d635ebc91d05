package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Settings say how one side answers or, before the plugin is installed there, how it will.
type Settings struct {
	Config resolve.Config `json:"-"`
	// From names the Corefile that was read, if one was.
	From string `json:"from,omitempty"`
	// Installed says that the Corefile has the plugin, or that the drop-in image puts it there.
	Installed bool `json:"installed"`
	// DropIn says that the drop-in image runs the Corefile.
	DropIn bool `json:"dropIn,omitempty"`
	// Refused says why the drop-in image runs the Corefile without the plugin.
	Refused string `json:"-"`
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

	onHost bool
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

// IsFrom reports whether the plugin's settings are those of a server, which may be nil.
func (s Settings) IsFrom(server *Server) bool {
	return s.Installed && server != nil && slices.ContainsFunc(server.Files(), func(file File) bool { return file.Name == s.From })
}

// Domain is the first forward zone, with its final dot.
func (s Settings) Domain() string {
	return s.Config.Zones[slices.IndexFunc(s.Config.Zones, func(zone string) bool { return !resolve.IsReverse(zone) })]
}

// Name is the full DNS name of one of this side's Services.
func (s Settings) Name(service kubename.Ref) string {
	return dns.Fqdn(service.Name + "." + service.Namespace + ".svc." + strings.TrimPrefix(s.Domain(), "."))
}

// insideSettings reads those of a vCluster's CoreDNS. dropIn is the user's word that it is the drop-in.
func insideSettings(ctx context.Context, server *Server, vc vcluster.ID, hostDomain string, dropIn bool) Settings {
	settings, err := choose(server.Files(), server.Unread, vc)
	if err == nil && !settings.Installed && server.Corefile.Text != "" {
		if !dropIn {
			dropIn, settings.Unsure = server.runsDropIn(ctx)
		}
		if dropIn {
			files, adapted := server.Files(), corefile.DropIn(server.Corefile.Text)
			files[0].Text = adapted.Text
			if settings, err = choose(files, server.Unread, vc); adapted.Outcome == corefile.Refused {
				settings.Refused = adapted.Reason
			}
			settings.DropIn = true
		}
	}
	if err == nil && settings.onHost {
		err = fmt.Errorf("%s is for a host: it has `host` where a vCluster's has `inside %s`", settings.From, vc)
	}
	if err != nil {
		settings = defaultSettings()
		settings.Broken = err
	}
	if !settings.Installed {
		settings.Config.HostDomain = hostDomain
	}
	// Without an argument, `inside` learns the vCluster from its API server.
	settings.Config.Inside = cmp.Or(settings.Config.Inside, vc)
	return settings
}

// readHostSettings prefers the host's own CoreDNS, then the server that it forwards this vCluster's
// twins to, then any resolver of the chart.
func (s *Snapshot) readHostSettings(ctx context.Context, override File) (err error) {
	files, unread := s.HostDNS.Files(), s.HostDNS.Unread
	if override.Name != "" {
		files, unread = []File{override}, nil
	}
	if s.Host.Settings, err = choose(files, unread, s.VCluster); err != nil {
		return err
	}
	s.Forwards = readForwards(s.HostDNS, s.Host.Settings.Domain())
	if override.Name == "" && !s.Host.Settings.Installed {
		more, err := s.resolverCorefiles(ctx)
		if fatal(err) != nil {
			return err
		}
		if s.Host.Settings, err = choose(append(files, more...), cmp.Or(unread, err), s.VCluster); err != nil {
			return err
		}
	}
	if settings := s.Host.Settings; settings.Installed && !settings.onHost {
		return fmt.Errorf("%s is for a vCluster: it has `inside` where a host's has `host`", settings.From)
	}
	return nil
}

func (s *Snapshot) resolverCorefiles(ctx context.Context) ([]File, error) {
	if forward := s.ForwardOf(s.TwinName()); forward != nil {
		if service := s.Host.Index.ServiceAt(forward.To[0].Addr()); service != nil {
			// A missing permission is reported with the workloads.
			if deployment, _ := s.Host.behind(ctx, s.Host.Service(service.Ref)); deployment != nil {
				server, err := readServer(ctx, s.Host.workload(ctx, deployment), kubename.Ref{}, kubename.Ref{}, File{})
				if s.Resolver = server; err != nil || server.Corefile.Text != "" {
					return server.Files(), err
				}
			}
		}
	}
	var files []File
	configMaps, err := s.Host.configMaps.List(ctx, "", Resolver.selector())
	for _, configMap := range configMaps {
		files = append(files, fileOf(configMap, corefileName))
	}
	return files, err
}

// TwinName is the host name of a twin that every vCluster has.
func (s *Snapshot) TwinName() string {
	return s.Host.Settings.Name(s.VCluster.HostService(vcluster.DNSService()))
}

func defaultSettings() Settings {
	return Settings{Config: resolve.Config{Zones: []string{resolve.DefaultDomain, "in-addr.arpa.", "ip6.arpa."}, InsecurePods: true}}
}

// choose takes the first vclusterdns block that serves the vCluster. Failing that, it takes what
// the kubernetes plugin is set to, since an install carries that over.
func choose(files []File, unread error, vc vcluster.ID) (Settings, error) {
	stock := defaultSettings()
	stock.Unread = unread
	for _, file := range files {
		parsed, err := corefile.Parse(file.Text)
		if err != nil {
			return Settings{}, fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, block := range parsed.Blocks {
			kubernetes, ours := block.Find(corefile.Stock), block.Find(config.Name)
			if kubernetes != nil && stock.From == "" {
				stock.From, stock.ForwardsToHost = file.Name, forwardsByAddress(block)
				readStock(kubernetes, &stock.Config)
			}
			if ours == nil {
				continue
			}
			options, err := parsed.Options(file.Name, block, ours)
			if err != nil {
				return Settings{}, fmt.Errorf("CoreDNS cannot start with this Corefile: %w", err)
			}
			if kubernetes != nil {
				options.InsecurePods = answersPods(kubernetes)
			}
			if len(options.Namespaces) == 0 || slices.Contains(options.Namespaces, vc.Namespace) {
				return Settings{Config: options.Config, From: file.Name, Installed: true, ForwardsToHost: forwardsByAddress(block), onHost: ours.Find("host") != nil}, nil
			}
			stock.From, stock.Elsewhere = file.Name, true
		}
	}
	return stock, nil
}

// forwardsByAddress tells fallbackHostCluster's forward line from one that names a resolv.conf.
func forwardsByAddress(block *corefile.Statement) bool {
	forward := block.Find("forward", ".")
	return forward != nil && len(forward.Words) > 2 && !strings.HasPrefix(forward.Words[2], "/")
}

func readStock(kubernetes *corefile.Statement, cfg *resolve.Config) {
	if zones := canonical(kubernetes.Args()); slices.ContainsFunc(zones, func(zone string) bool { return !resolve.IsReverse(zone) }) {
		cfg.Zones = zones
	}
	cfg.InsecurePods = answersPods(kubernetes)
	if option := kubernetes.Find("fallthrough"); option != nil {
		if cfg.Fallthrough = canonical(option.Args()); len(option.Args()) == 0 {
			cfg.Fallthrough = []string{"."}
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
