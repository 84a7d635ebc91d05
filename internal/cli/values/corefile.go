package values

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

const (
	corefilePath       = "/etc/coredns/Corefile"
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
	options Options
	result  *Result
	doc     *yamledit.Document
	file    *corefile.File
	// follows is set if the Corefile began as ours, and so tracks the settings.
	follows bool
}

// settingError is about a key of vcluster.yaml, where other errors are about the Corefile.
type settingError struct{ error }

func (w *corefileWriter) errorAt(node *yaml.Node, format string, args ...any) error {
	return settingError{w.doc.Errorf(node, format, args...)}
}

// With a space at the end of a line, YAML could not hold the Corefile as a literal block.
var trailingSpace = regexp.MustCompile(`(?m)[ \t\r]+$`)

func writeCorefile(doc *yamledit.Document, s settings, options Options, result *Result) (string, error) {
	text := s.corefile
	if strings.TrimSpace(text) == "" {
		text = startingCorefile
	}
	w := &corefileWriter{settings: s, options: options, result: result, doc: doc, follows: strings.Contains(text, followMarker)}
	err := w.edit(text)
	if err == nil {
		err = w.checkStart()
	}
	switch {
	case err == nil && w.file.String() == text:
		return text, nil
	case err == nil:
		return trailingSpace.ReplaceAllString(w.file.String(), ""), nil
	case errors.As(err, new(settingError)) || s.written[keyCorefile] == nil:
		return "", err
	}
	return "", doc.Errorf(s.written[keyCorefile], "%s: %w", keyCorefile, err)
}

func (w *corefileWriter) edit(text string) (err error) {
	w.file, err = corefile.Parse("", text)
	if err != nil {
		return err
	}
	if err := w.file.Apply(w.dropEmbedded); err != nil {
		return err
	}
	conversion, err := w.file.Convert(w.inside())
	if err != nil {
		return err
	}
	if conversion.NeedsStock != "" {
		w.result.warnf("%s keeps the kubernetes plugin, for %s; vclusterdns runs before it as an overlay, "+
			"which answers aliases and translated names and takes more memory", keyCorefile, conversion.NeedsStock)
	}
	for _, warning := range conversion.Warnings {
		w.result.warnf("%s %s", keyCorefile, warning)
	}
	if !w.file.Has("reload") {
		w.result.warnf("%s has no reload plugin, so a pod sees a change to it only when it is restarted; "+
			"add `reload`, or restart the Deployment kube-system/coredns after each change", keyCorefile)
	}
	return w.file.Apply(inPluginBlocks(w.followSettings), inPluginBlocks(w.setOptions), inPluginBlocks(w.addRules))
}

// inside returns the option that tells the plugin its side.
func (w *corefileWriter) inside() string {
	if w.options.hasVCluster() {
		return "inside " + w.options.VCluster.String()
	}
	return "inside"
}

// checkStart reads the result as CoreDNS and the plugin would, so that a Corefile that would
// not start, or that no question would reach, is never printed.
func (w *corefileWriter) checkStart() error {
	startup, err := corefile.Read(corefilePath, w.file.String(), corefile.Pod{Names: map[string]string{corefilePath: "Corefile"}})
	if err != nil {
		return err
	}
	if err := startup.Conflict(); err != nil {
		return err
	}
	if startup.MissingImport != nil {
		w.result.warnf("%s: %v; CoreDNS starts only if its pod has that file", keyCorefile, startup.MissingImport)
	}
	if w.ownPorts {
		return nil
	}
	unreached := startup.Unreached()
	// A file that is imported here, and that only the pod has, may serve Services or forward to these blocks.
	isFatal := startup.MissingImport == nil && servingCluster(unreached) == servingCluster(startup.Blocks)
	for _, block := range unreached {
		problem := block.At.Errorf("%s; write `%s`", block.WrongPort(), block.RightKeys())
		if isFatal && block.ServesCluster() {
			return problem
		}
		w.result.warnf("%s: %v", keyCorefile, problem)
	}
	return nil
}

// servingCluster counts the server blocks that answer for Services.
func servingCluster(blocks []corefile.ServerBlock) (count int) {
	for _, block := range blocks {
		if block.ServesCluster() {
			count++
		}
	}
	return count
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
	stock := block.Find(corefile.Stock)
	if stock != nil && stock.Find("kubeconfig", embeddedKubeconfig) != nil {
		w.file.Replace(stock.Find("kubeconfig", embeddedKubeconfig))
		w.result.notef("%s loses `kubeconfig %s`, a file that only the embedded CoreDNS has", keyCorefile, embeddedKubeconfig)
	}
	return nil
}

func (w *corefileWriter) setOptions(block, plugin *corefile.Statement) error {
	if named := plugin.Find("inside"); named != nil && len(named.Args()) > 0 && !w.options.hasVCluster() {
		w.result.notef("`inside %s` becomes `inside`, which fits every vCluster; give --vcluster to keep the name", named.Args()[0])
	}
	w.setOption(plugin, strings.Fields(w.inside())...)

	hostDNS, mapsToHost := w.hostDNS(block, plugin), w.mapsToHost(plugin)
	switch {
	case len(hostDNS) == 0:
	case mapsToHost || plugin.Find("host_dns") != nil:
		w.setOption(plugin, slices.Concat([]string{"host_dns"}, hostDNS)...)
	case forwardsToHost(block, plugin) == nil:
		w.result.notef("--host-dns is not used, since no rule or setting leads to the host")
	}
	if w.networkPolicy && mapsToHost {
		w.result.warnf("with %s, mapped host Services resolve but time out until "+
			"policies.networkPolicy.workload.egress (in v0.30, extraWorkloadRules) allows them", keyNetworkPolicy)
	}
	if w.networkPolicy && len(hostDNS) > 0 && (w.fallbackHost || mapsToHost) {
		w.result.warnf("with %s, CoreDNS may reach the host's kube-dns pods but not the chart's resolver; "+
			"make sure that %s is the host's kube-dns Service", keyNetworkPolicy, strings.Join(hostDNS, " "))
	}
	if w.options.HostDomain != "" {
		w.setOption(plugin, "host_domain", canonicalDomain(w.options.HostDomain))
	}
	show, option := w.options.ShowHostNames, plugin.Find("show_host_names")
	switch {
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
	option := plugin.Find("host_dns")
	switch {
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
	return slices.ContainsFunc(w.rules, func(r rule) bool { return needsHostDNS(r.words) }) ||
		slices.ContainsFunc(plugin.Body, func(option *corefile.Statement) bool { return needsHostDNS(option.Words) })
}

func (w *corefileWriter) setOption(plugin *corefile.Statement, words ...string) {
	option := plugin.Find(words[0])
	switch {
	case option == nil:
		w.file.Append(plugin, strings.Join(words, " "))
	case !slices.Equal(option.Words, words):
		w.file.Reword(option, words...)
	}
}

func (w *corefileWriter) addRules(block, plugin *corefile.Statement) error {
	bySource := map[string][]string{}
	ruleSource := func(words []string) string { return canonicalDomain(strings.Join(words[:min(3, len(words))], " ")) }
	for _, option := range plugin.Body {
		bySource[ruleSource(option.Words)] = option.Words
	}
	hasHostDNS, warned := plugin.Find("host_dns") != nil, false
	for _, rule := range w.rules {
		earlier := bySource[ruleSource(rule.words)]
		switch {
		case slices.Equal(earlier, rule.words):
			continue
		case earlier != nil:
			return w.errorAt(rule.entry, "%s maps a name that already has the rule `%s`; keep one", rule.origin, strings.Join(earlier, " "))
		case needsHostDNS(rule.words) && !hasHostDNS:
			return w.errorAt(rule.entry, "%s leads to the host, so give --host-dns the address of the host's DNS Service: %s",
				rule.origin, findHostDNS)
		}
		if err := w.validateRule(rule); err != nil {
			return w.errorAt(rule.entry, "%s cannot become a map rule: %w", rule.origin, err)
		}
		bySource[ruleSource(rule.words)] = rule.words
		w.file.Append(plugin, append(yamledit.Comments(rule.entry), strings.Join(rule.words, " "))...)
		if rule.words[1] == "hostname" && !warned && !servesRoot(block) {
			warned = true
			w.result.warnf("%s is now in the server block %q, which sees only names in its own zones",
				rule.origin, strings.Join(block.Words, " "))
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

// validateRule checks one rule by itself, so that the error can name its entry in resolveDNS.
func (w *corefileWriter) validateRule(r rule) error {
	plugin := config.Line{Words: []string{config.Name, w.clusterDomain, defaultDomain}}
	for _, words := range [][]string{strings.Fields(w.inside()), {"host_dns", "192.0.2.1"}, r.words} {
		plugin.Body = append(plugin.Body, config.Line{Words: words})
	}
	_, err := config.Read([]config.Line{plugin}, nil)
	return errors.Unwrap(err) // The position is none of the user's.
}
