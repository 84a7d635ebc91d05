// Command coredns is CoreDNS with the vclusterdns plugin compiled in.
package main

import (
	"flag"
	"log"
	"slices"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/version"
	"github.com/vclusterdns/vclusterdns/plugin/udpbatch"
	_ "github.com/vclusterdns/vclusterdns/plugin/vclusterdns"
)

func main() {
	order := slices.Clone(dnsserver.Directives)
	order = slices.Insert(order, slices.Index(order, "kubernetes"), config.Name)
	if err := dnsserver.SetDirectives(append(order, udpbatch.Name)); err != nil {
		log.Fatal(err)
	}
	dropIn := flag.Bool("drop-in", false, "Run vclusterdns in place of the Corefile's kubernetes plugin, inside a vCluster")
	flag.Parse()
	if *dropIn {
		if err := useDropInLoader(); err != nil {
			log.Fatal(err)
		}
	}
	coremain.GitCommit = config.Name + " " + version.String()
	coremain.Run()
}
