//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

// contender is a server under test: vCluster's default Corefile with one plugin for the cluster's names.
type contender struct {
	name, plugin string
	// batched and shortRule are what the drop-in changes besides the plugin: it adds udpbatch, and
	// takes the .* off vCluster's rewrite rule.
	batched, shortRule bool
	// baseline runs the binary that -baseline names.
	baseline bool
}

const (
	floorPlugin = "floor"
	// floorAnswer is what ./floor says to every question.
	floorAnswer = "NOERROR 192.0.2.1"
)

var (
	dropIn     = contender{name: "drop-in", plugin: config.Name, batched: true, shortRule: true}
	stock      = contender{name: "stock", plugin: corefile.Stock}
	floor      = contender{name: "floor", plugin: floorPlugin, batched: true, shortRule: true}
	alone      = contender{name: "plugin alone", plugin: config.Name}
	batched    = contender{name: "plugin + udpbatch", plugin: config.Name, batched: true}
	tunedStock = contender{name: "tuned stock", plugin: corefile.Stock, batched: true, shortRule: true}

	baselineDropIn = contender{name: "baseline drop-in", plugin: config.Name, batched: true, shortRule: true, baseline: true}
	baselineAlone  = contender{name: "baseline alone", plugin: config.Name, baseline: true}
)

func (c contender) String() string { return c.name }

func (c contender) isStock() bool { return c.plugin == corefile.Stock }

// takes leaves the floor out of the workloads whose replies are not like its one record.
func (c contender) takes(workload string) bool {
	return c != floor || workload == hits || workload == chains
}

// corefile adds to vCluster's default one pprof, which is on no query's path, and time to read a
// large cluster.
func (c contender) corefile(nodeHosts string) string {
	const (
		zones   = " cluster.local in-addr.arpa ip6.arpa {\n"
		options = "pods insecure\nfallthrough in-addr.arpa ip6.arpa\nstartup_timeout 10m\n}"
	)
	plugins := c.plugin
	switch c.plugin {
	case config.Name:
		plugins += zones + "inside vcluster/vcluster\n" + options
	case corefile.Stock:
		plugins += zones + options
	}
	if c.batched {
		plugins += "\nudpbatch"
	}
	pattern := `\.nodes\.vcluster\.com`
	if !c.shortRule {
		pattern = ".*" + pattern
	}
	return `.:1053 {
errors
health
ready
rewrite name regex ` + pattern + ` kubernetes.default.svc.cluster.local
` + plugins + `
hosts ` + nodeHosts + ` {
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
pprof
}
`
}

// env leaves the garbage collector to the pacing of cmd/coredns, for stock too. The floor is another
// binary, and gets what that pacing would give so small a heap.
func (c contender) env() []string {
	if c == floor {
		return []string{"GOGC=300"}
	}
	return []string{"GOGC="}
}

// verify asks the server at addr one question, and checks the whole answer.
func (c contender) verify(ctx context.Context, addr string, q question) error {
	reply, err := lab.Exchange(ctx, "udp", addr, new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(4096, false))
	switch {
	case err != nil:
	case c == floor:
		err = lab.Expect(reply, floorAnswer)
	case c.isStock() && q.qtype == dns.TypeAAAA && q.to != nowhere:
		err = lab.Expect(reply, "NOERROR -") // It leaves out the CNAMEs of a chain that ends without data.
	default:
		err = q.check(reply)
	}
	if err != nil {
		question := strings.TrimSuffix(q.name, ".") + " " + dns.TypeToString[q.qtype]
		return fmt.Errorf("%s, asked %s: %w", c, question, err)
	}
	return nil
}
