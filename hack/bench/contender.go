//go:build linux

package main

import (
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

// contender is a server under test.
type contender string

const (
	ours  contender = "ours"
	stock contender = "stock"
	// baseline is ours, from the binary that -baseline names.
	baseline contender = "baseline"
)

// setup is a job for a DNS server, which each contender does with a Corefile of its own.
type setup int

const (
	inside setup = iota
	withMap
	onHost
)

const (
	stockPlugin = `kubernetes cluster.local in-addr.arpa ip6.arpa {
pods insecure
fallthrough in-addr.arpa ip6.arpa
startup_timeout 10m
}
`
	// pprof is on no query's path.
	commonPlugins = `errors
health
ready
prometheus :9153
forward . /etc/resolv.conf
cache 30
loop
reload
loadbalance
pprof
`
	vclusterPlugins = `rewrite name regex .*\.nodes\.vcluster\.com kubernetes.default.svc.cluster.local
hosts NODE_HOSTS {
ttl 60
reload 15s
fallthrough
}
`
	mappedDomain = "corp.example."
)

// corefile is vCluster's default for stock, and what the drop-in image makes of that for ours. On the
// host it is a separate resolver's.
func (c contender) corefile(s setup, nodeHosts string) (string, error) {
	plugins := stockPlugin + commonPlugins
	if s != onHost {
		plugins += strings.Replace(vclusterPlugins, "NODE_HOSTS", nodeHosts, 1)
	}
	mapTarget := namespaceName(0) + ".svc." + zone
	if c == stock && s == withMap {
		plugins += "rewrite name suffix ." + mappedDomain + " ." + mapTarget + " answer auto\n"
	}
	text := ".:1053 {\n" + plugins + "}\n"
	if c == stock {
		return text, nil
	}
	startup, err := corefile.Read("/Corefile", text, corefile.Pod{})
	if err != nil {
		return "", err
	}
	// The image itself learns its vCluster from a certificate.
	role := map[setup]string{
		inside:  "inside vcluster/vcluster",
		withMap: "inside vcluster/vcluster\nmap hostname *." + mappedDomain + " hostname *." + mapTarget,
		onHost:  "host",
	}[s]
	return strings.NewReplacer("inside", role, "lameduck 5s", "").Replace(corefile.DropIn{}.Adapt(startup).Text), nil
}
