package values

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// The keys of vcluster.yaml that bear on DNS.
const (
	keyEnabled        = "controlPlane.coredns.enabled"
	keyEmbedded       = "controlPlane.coredns.embedded"
	keyManifests      = "controlPlane.coredns.overwriteManifests"
	keyCorefile       = "controlPlane.coredns.overwriteConfig"
	keyImage          = "controlPlane.coredns.deployment.image"
	keyReplicas       = "controlPlane.coredns.deployment.replicas"
	keySpread         = "controlPlane.coredns.deployment.topologySpreadConstraints"
	keyServicePorts   = "controlPlane.coredns.service.spec.ports"
	keyRegistry       = "controlPlane.advanced.defaultImageRegistry"
	keyClusterDomain  = "networking.advanced.clusterDomain"
	keyFallbackHost   = "networking.advanced.fallbackHostCluster"
	keyKubeletNames   = "networking.advanced.proxyKubelets.byHostname"
	keyResolveDNS     = "networking.resolveDNS"
	keyReplicate      = "networking.replicateServices"
	keyNetworkPolicy  = "policies.networkPolicy.enabled"
	keyFallbackDNS    = "policies.networkPolicy.fallbackDns"
	keyNamespaceSync  = "sync.toHost.namespaces.enabled"
	keyMultiNamespace = "experimental.multiNamespaceMode.enabled"
	keyStandalone     = "controlPlane.standalone.enabled"
	keyPrivateNodes   = "privateNodes.enabled"
)

// dnsKeys are those that decide what is written, or are written.
func dnsKeys() []string {
	return []string{
		keyEnabled, keyEmbedded, keyManifests, keyCorefile, keyImage, keyClusterDomain, keyFallbackHost, keyKubeletNames,
		keyResolveDNS, keyNetworkPolicy, keyFallbackDNS, keyReplicas, keySpread,
	}
}

// The defaults of vCluster's chart.
const (
	defaultDomain      = "cluster.local"
	defaultFallbackDNS = "8.8.8.8"
)

// settings are what a vcluster.yaml says about DNS, with vCluster's defaults filled in.
type settings struct {
	corefile      string
	image         string
	registry      string
	replicas      *int
	clusterDomain string
	fallbackHost  bool
	kubeletNames  bool
	networkPolicy bool
	fallbackDNS   []string
	rules         []rule
	spread        []*yaml.Node
	// ownPorts is set if the file makes vCluster's DNS Service send questions to another port than the usual one.
	ownPorts bool
	// written holds the keys that the file sets.
	written map[string]*yaml.Node
}

// reader keeps the first error, so that a run of reads needs one check.
type reader struct {
	doc     *yamledit.Document
	written map[string]*yaml.Node
	err     error
}

func newReader(doc *yamledit.Document) *reader {
	return &reader{doc: doc, written: map[string]*yaml.Node{}}
}

func (r *reader) node(key string) *yaml.Node {
	node, err := r.doc.Get(key)
	r.err = cmp.Or(r.err, err)
	r.written[key] = node
	return node
}

func (r *reader) refuse(key, format string, args ...any) {
	r.err = cmp.Or(r.err, r.doc.Errorf(r.written[key], key+" "+format, args...))
}

func (r *reader) text(key, fallback string) string {
	node := r.node(key)
	if node == nil {
		return fallback
	}
	if node.ShortTag() != "!!str" {
		r.refuse(key, "wants a string")
	}
	return node.Value
}

func (r *reader) flag(key string, fallback bool) bool {
	node := r.node(key)
	if node == nil {
		return fallback
	}
	// Like Helm, Decode takes yes, no, on and off. Unlike Helm, it takes them in quotes too.
	var value bool
	err := node.Decode(&value)
	if err != nil || node.Style != 0 && node.ShortTag() == "!!str" {
		r.refuse(key, "wants true or false without quotes, got %q", node.Value)
	}
	return value
}

func (r *reader) count(key string) *int {
	node := r.node(key)
	if node == nil {
		return nil
	}
	var n int
	err := node.Decode(&n)
	if err != nil || node.ShortTag() != "!!int" || n < 0 {
		r.refuse(key, "wants a whole number without quotes, got %q", node.Value)
	}
	return &n
}

func (r *reader) list(key string) []*yaml.Node {
	node := r.node(key)
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		r.refuse(key, "wants a list")
		return nil
	}
	return node.Content
}

func readSettings(doc *yamledit.Document, result *Result) (settings, error) {
	r := newReader(doc)
	refuseUnsupported(r)
	s := settings{
		corefile:      r.text(keyCorefile, ""),
		registry:      r.text(keyRegistry, ""),
		replicas:      r.count(keyReplicas),
		clusterDomain: canonicalDomain(cmp.Or(r.text(keyClusterDomain, ""), defaultDomain)),
		fallbackHost:  r.flag(keyFallbackHost, false),
		kubeletNames:  r.flag(keyKubeletNames, true),
		networkPolicy: r.flag(keyNetworkPolicy, false),
		fallbackDNS:   strings.Fields(r.text(keyFallbackDNS, defaultFallbackDNS)),
		spread:        r.list(keySpread),
		image:         r.text(keyImage, ""),
		ownPorts:      sendsElsewhere(r.list(keyServicePorts)),
		written:       r.written,
	}
	if !isDomain(s.clusterDomain) {
		r.refuse(keyClusterDomain, "wants a domain such as cluster.local, got %q", s.clusterDomain)
	}
	for _, server := range s.fallbackDNS {
		if s.networkPolicy && !isAddress(strings.TrimPrefix(strings.TrimPrefix(server, "dns://"), "tls://")) {
			r.refuse(keyFallbackDNS, "wants IP or IP:PORT, got %q", server)
		}
	}
	for _, key := range []string{keyNamespaceSync, keyMultiNamespace} {
		if r.flag(key, false) {
			result.warnf("with %s, a Service of a synced namespace keeps its name on the host, "+
				"and its twin is not named NAME-x-NAMESPACE-x-VCLUSTER: its translated name will not work inside the vCluster, "+
				"nor will an alias to that; virtual names and short targets work", key)
		}
	}
	for _, key := range []string{keyPrivateNodes, keyStandalone} {
		if r.flag(key, false) {
			result.warnf("with %s, Services have no twin named NAME-x-NAMESPACE-x-VCLUSTER: "+
				"names inside the vCluster work, translated names do not", key)
		}
	}
	entries := r.list(keyResolveDNS)
	if r.err != nil {
		return settings{}, r.err
	}
	var err error
	s.rules, err = readRules(doc, entries)
	return s, err
}

func sendsElsewhere(servicePorts []*yaml.Node) bool {
	return len(servicePorts) > 0 && !slices.ContainsFunc(servicePorts, func(port *yaml.Node) bool {
		return text(port, "port") == "53" && text(port, "targetPort") == strconv.Itoa(vcluster.DNSPort)
	})
}

func refuseUnsupported(r *reader) {
	if !r.flag(keyEnabled, true) {
		r.refuse(keyEnabled, "is false, so vCluster runs no CoreDNS to configure; remove the key, or set up your own CoreDNS by hand")
	}
	if r.flag(keyEmbedded, false) {
		r.refuse(keyEmbedded, "runs CoreDNS inside vCluster's own program, where no image applies; "+
			"remove the key and run this again (resolveDNS then becomes map rules), and put both back if you ever return")
	}
	if r.text(keyManifests, "") != "" {
		r.refuse(keyManifests, "replaces the Deployment and the Corefile, so vCluster would ignore ours; "+
			"remove the key, or put the image and Corefile into those manifests by hand")
	}
}
