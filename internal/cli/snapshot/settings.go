package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// resolverSelector finds the Corefile of our chart's resolver, and no tenant's copy of its labels.
const resolverSelector = "app.kubernetes.io/name=vclusterdns,app.kubernetes.io/component=resolver,!" + vcluster.LabelManagedBy

// Corefile is a Corefile's text, and where it came from.
type Corefile struct {
	Name, Text string
}

// Settings say how one side answers or, before the plugin is installed there, how it will.
type Settings struct {
	Config resolve.Config `json:"-"`
	// From names the Corefile that was read, if one was.
	From string `json:"from,omitempty"`
	// Installed says that the Corefile has the plugin.
	Installed bool `json:"installed"`
	// Elsewhere says that the Corefile has the plugin, but not for the vCluster's host namespace.
	Elsewhere bool `json:"-"`
	// ForwardsToHost says that what falls through goes to a server other than the node's resolver.
	ForwardsToHost bool `json:"-"`
	// Unread is set if a Corefile could not be read for want of a permission.
	Unread error `json:"-"`
}

func (s Settings) String() string {
	switch {
	case s.Installed:
		return "settings from " + s.From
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

// Domain is the first forward zone, with its final dot.
func (s Settings) Domain() string {
	return s.Config.Zones[slices.IndexFunc(s.Config.Zones, func(zone string) bool { return !resolve.IsReverse(zone) })]
}

// Name is the full DNS name of one of this side's Services.
func (s Settings) Name(service kubename.Ref) string {
	return dns.Fqdn(service.Name + "." + service.Namespace + ".svc." + strings.TrimPrefix(s.Domain(), "."))
}

func insideSettings(ctx context.Context, source Source, hostDomain string) (Settings, error) {
	files, err := source.Corefile, error(nil)
	if files == nil {
		files, err = getCorefiles(ctx, source.Virtual, vcluster.CorefileConfigMap())
	}
	settings, err := choose(files, err, source.VCluster)
	switch {
	case err != nil:
		return Settings{}, err
	case !settings.Installed:
		settings.Config.Inside, settings.Config.HostDomain = source.VCluster, hostDomain
	case settings.Config.OnHost():
		return Settings{}, fmt.Errorf("%s is for a host: it has `host` where a vCluster's has `inside %s`", settings.From, source.VCluster)
	}
	return settings, nil
}

func hostSettings(ctx context.Context, source Source) (Settings, error) {
	files, err := source.HostCorefile, error(nil)
	if files == nil {
		files, err = findHostCorefiles(ctx, source.Host)
	}
	settings, err := choose(files, err, source.VCluster)
	if err == nil && !settings.Config.OnHost() {
		err = fmt.Errorf("%s is for a vCluster: it has `inside` where a host's has `host`", settings.From)
	}
	return settings, err
}

func findHostCorefiles(ctx context.Context, host kubernetes.Interface) ([]Corefile, error) {
	own, ownErr := getCorefiles(ctx, host, kubename.Ref{Namespace: "kube-system", Name: "coredns"})
	resolvers, err := List[*corev1.ConfigMap](ctx, "configmaps cluster-wide", resolverSelector, host.CoreV1().ConfigMaps("").List)
	for _, configMap := range resolvers {
		own = append(own, corefilesOf(configMap)...)
	}
	if ownErr != nil {
		err = ownErr
	}
	return own, err
}

func getCorefiles(ctx context.Context, client kubernetes.Interface, ref kubename.Ref) ([]Corefile, error) {
	configMap, err := client.CoreV1().ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w to get the ConfigMap %s", errPermission, ref)
	case err != nil:
		return nil, fmt.Errorf("cannot get the ConfigMap %s: %w", ref, err)
	}
	return corefilesOf(configMap), nil
}

func corefilesOf(configMap *corev1.ConfigMap) []Corefile {
	if text, ok := configMap.Data["Corefile"]; ok {
		return []Corefile{{Name: "ConfigMap " + kubename.Of(configMap).String(), Text: text}}
	}
	return nil
}

// choose takes the first vclusterdns block that serves the vCluster. Failing that, it takes what
// the kubernetes plugin is set to, since an install carries that over.
func choose(files []Corefile, readErr error, vc vcluster.ID) (Settings, error) {
	if readErr != nil && !errors.Is(readErr, errPermission) {
		return Settings{}, readErr
	}
	stock := Settings{Unread: readErr, Config: resolve.Config{Zones: []string{resolve.DefaultDomain, "in-addr.arpa.", "ip6.arpa."}, InsecurePods: true}}
	for _, file := range files {
		parsed, err := corefile.Parse(file.Text)
		if err != nil {
			return Settings{}, fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, block := range parsed.Blocks {
			kubernetes, ours := block.Find("kubernetes"), block.Find(config.Name)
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
				return Settings{Config: options.Config, From: file.Name, Installed: true, ForwardsToHost: forwardsByAddress(block)}, nil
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
