package values

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

const (
	embeddedKubeconfig = "/data/vcluster/admin.conf"
	findHostDNS        = "`kubectl -n kube-system get service kube-dns` on the host shows it"
)

// startingCorefile answers as vCluster's default one does. The passes below make it ours.
const startingCorefile = followMarker + `
.:1053 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    hosts /etc/coredns/NodeHosts {
        ttl 60
        reload 15s
        fallthrough
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
}

import /etc/coredns/custom/*.server
`

// corefileWriter edits a Corefile in passes. Each sees the text as the last one left it.
type corefileWriter struct {
	settings
	options  Options
	result   *Result
	fileName string
	file     *corefile.File
	// follows is set if the Corefile began as ours, and so tracks the settings.
	follows bool
}

// settingError is about a key of vcluster.yaml, where other errors are about the Corefile.
type settingError struct{ error }

func (w *corefileWriter) errorAt(line int, format string, args ...any) error {
	return settingError{fmt.Errorf("%s:%d: %w", w.fileName, line, fmt.Errorf(format, args...))}
}

func writeCorefile(fileName string, s settings, options Options, result *Result) (string, error) {
	w := &corefileWriter{settings: s, options: options, result: result, fileName: fileName}
	text := s.corefile
	if strings.TrimSpace(text) == "" {
		text = startingCorefile
	}
	w.follows = strings.Contains(text, followMarker)
	text, err := w.run(text)
	if err == nil || errors.As(err, new(settingError)) || s.written[keyCorefile] == nil {
		return text, err
	}
	return "", w.errorAt(s.written[keyCorefile].Line, "%s: %w", keyCorefile, err)
}

func (w *corefileWriter) run(text string) (_ string, err error) {
	if w.file, err = corefile.Parse(text); err != nil {
		return "", err
	}
	if err := w.file.Apply(w.dropEmbedded); err != nil {
		return "", err
	}
	conversion, err := w.file.Convert("inside " + w.options.VCluster.String())
	if err != nil {
		return "", err
	}
	if conversion.NeedsStock != "" {
		w.result.warnf("%s keeps the kubernetes plugin, for %s; vclusterdns runs before it as an overlay, which answers aliases and host names and takes more memory",
			keyCorefile, conversion.NeedsStock)
	}
	for _, warning := range conversion.Warnings {
		w.result.warnf("%s %s", keyCorefile, warning)
	}
	if !w.file.Has("reload") {
		w.result.warnf("%s has no reload plugin, so a pod sees a change to it only when it is restarted; add `reload`, or restart the Deployment kube-system/coredns after each change", keyCorefile)
	}
	err = w.file.Apply(inPluginBlocks(w.followSettings), inPluginBlocks(w.setOptions), inPluginBlocks(w.addRules), inPluginBlocks(w.validate))
	if w.file.String() == text {
		return text, err
	}
	// With a space at the end of a line, YAML could not hold the text as a literal block.
	return regexp.MustCompile(`(?m)[ \t\r]+$`).ReplaceAllString(w.file.String(), ""), err
}

// inPluginBlocks limits a pass to the server blocks that have our plugin.
func inPluginBlocks(pass func(block, plugin *corefile.Statement) error) func(*corefile.Statement) error {
	return func(block *corefile.Statement) error {
		if plugin := block.Find(config.Name); plugin != nil {
			return pass(block, plugin)
		}
		return nil
	}
}

// dropEmbedded removes what only vCluster's embedded CoreDNS has: it would keep the pod from starting.
func (w *corefileWriter) dropEmbedded(block *corefile.Statement) error {
	if plugin := block.Find("vcluster"); plugin != nil {
		w.file.Replace(plugin)
		w.result.notef("%s loses the plugin `vcluster`, which served resolveDNS for the embedded CoreDNS", keyCorefile)
	}
	if stock := block.Find(corefile.Stock); stock != nil && stock.Find("kubeconfig", embeddedKubeconfig) != nil {
		w.file.Replace(stock.Find("kubeconfig", embeddedKubeconfig))
		w.result.notef("%s loses `kubeconfig %s`, a file that only the embedded CoreDNS has", keyCorefile, embeddedKubeconfig)
	}
	return nil
}

func (w *corefileWriter) setOptions(block, plugin *corefile.Statement) error {
	w.setOption(plugin, "inside", w.options.VCluster.String())
	switch hostDNS := w.hostDNS(block, plugin); {
	case len(hostDNS) > 0 && (plugin.Find("host_dns") != nil || w.mapsToHost(plugin)):
		w.setOption(plugin, slices.Concat([]string{"host_dns"}, hostDNS)...)
	case len(hostDNS) > 0 && forwardsToHost(block, plugin) == nil:
		w.result.notef("--host-dns is not used, since no rule or setting leads to the host")
	}
	if w.networkPolicy && w.mapsToHost(plugin) {
		w.result.warnf("with %s, mapped host Services resolve but time out until policies.networkPolicy.workload.egress (in v0.30, extraWorkloadRules) allows them", keyNetworkPolicy)
	}
	if hostDNS := w.hostDNS(block, plugin); w.networkPolicy && len(hostDNS) > 0 && (w.fallbackHost || w.mapsToHost(plugin)) {
		w.result.warnf("with %s, CoreDNS may reach the host's kube-dns pods but not the chart's resolver; make sure that %s is the host's kube-dns Service",
			keyNetworkPolicy, strings.Join(hostDNS, " "))
	}
	if w.options.HostDomain != "" {
		w.setOption(plugin, "host_domain", canonicalDomain(w.options.HostDomain))
	}
	switch show, option := w.options.ShowHostNames, plugin.Find("show_host_names"); {
	case show == nil:
	case *show:
		w.setOption(plugin, "show_host_names")
	case option != nil:
		w.file.Replace(option)
	}
	return nil
}

// hostDNS returns the flag's addresses, or else those that the Corefile already has.
func (w *corefileWriter) hostDNS(block, plugin *corefile.Statement) []string {
	switch option := plugin.Find("host_dns"); {
	case len(w.options.HostDNS) > 0:
		return w.options.HostDNS
	case option != nil:
		return option.Args()
	case w.follows:
		return forwardsToHost(block, plugin)
	default:
		return nil
	}
}

func (w *corefileWriter) mapsToHost(plugin *corefile.Statement) bool {
	return slices.ContainsFunc(w.rules, rule.needsHostDNS) || slices.ContainsFunc(plugin.Body, func(option *corefile.Statement) bool {
		return option.Name() == "map" && len(option.Words) > 3 && rule{words: option.Words}.needsHostDNS()
	})
}

func (w *corefileWriter) setOption(plugin *corefile.Statement, words ...string) {
	switch option := plugin.Find(words[0]); {
	case option == nil:
		w.file.Append(plugin, strings.Join(words, " "))
	case !slices.Equal(option.Words, words):
		w.file.Reword(option, words...)
	}
}

func (w *corefileWriter) addRules(block, plugin *corefile.Statement) error {
	known := map[string][]string{} // by source
	ruleSource := func(words []string) string { return canonicalDomain(strings.Join(words[:min(3, len(words))], " ")) }
	for _, option := range plugin.Body {
		known[ruleSource(option.Words)] = option.Words
	}
	hasHostDNS, warned := plugin.Find("host_dns") != nil, false
	for _, rule := range w.rules {
		switch earlier := known[ruleSource(rule.words)]; {
		case slices.Equal(earlier, rule.words):
			continue
		case earlier != nil:
			return w.errorAt(rule.line, "%s maps a name that already has the rule `%s`; keep one", rule.origin, strings.Join(earlier, " "))
		case rule.needsHostDNS() && !hasHostDNS:
			return w.errorAt(rule.line, "%s leads to the host, so give --host-dns the address of the host's DNS Service: %s", rule.origin, findHostDNS)
		}
		if err := w.validateRule(rule); err != nil {
			return w.errorAt(rule.line, "%s cannot become a map rule: %w", rule.origin, err)
		}
		known[ruleSource(rule.words)] = rule.words
		w.file.Append(plugin, append(slices.Clone(rule.comments), strings.Join(rule.words, " "))...)
		if rule.words[1] == "hostname" && !warned && !servesRoot(block) {
			warned = true
			w.result.warnf("%s is now in the server block %q, which sees only names in its own zones", rule.origin, strings.Join(block.Words, " "))
		}
	}
	return nil
}

func servesRoot(block *corefile.Statement) bool {
	return slices.ContainsFunc(block.Words, func(key string) bool {
		zone, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSuffix(key, ","), "dns://"), ":")
		return zone == "." || zone == ""
	})
}

// validate runs the plugin's own parser, so that a Corefile that would not start is never printed.
func (w *corefileWriter) validate(block, plugin *corefile.Statement) error {
	_, err := w.file.Options("Corefile", block, plugin)
	return err
}

// validateRule checks one rule by itself, so that the error can name its entry in resolveDNS.
func (w *corefileWriter) validateRule(r rule) error {
	text := ". {\nvclusterdns " + w.clusterDomain + " " + defaultDomain + " {\ninside " + w.options.VCluster.String() +
		"\nhost_dns 192.0.2.1\n" + strings.Join(r.words, " ") + "\n}\n}"
	_, err := config.ParseCorefile("", []byte(text))
	if withoutPosition := errors.Unwrap(err); withoutPosition != nil {
		return withoutPosition
	}
	return err
}
