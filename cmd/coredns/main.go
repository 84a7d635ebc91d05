// Command coredns is CoreDNS with the vclusterdns plugin compiled in.
package main

import (
	"errors"
	"flag"
	"log"
	"slices"

	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/coremain"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/version"
	"github.com/vclusterdns/vclusterdns/plugin/udpbatch"
)

func main() {
	order := slices.Clone(dnsserver.Directives)
	order = slices.Insert(order, slices.Index(order, "kubernetes"), config.Name)
	if err := dnsserver.SetDirectives(append(order, udpbatch.Name)); err != nil {
		log.Fatal(err)
	}
	dropIn := flag.Bool("drop-in", false, "Run vclusterdns in place of the Corefile's kubernetes plugin, inside a vCluster")
	podName := flag.String("pod", "", "With -drop-in outside a pod, the `NAMESPACE/NAME` of the pod whose annotation has the options")
	flag.Parse()
	if err := setUpDropIn(*dropIn, *podName); err != nil {
		log.Fatal(err)
	}
	coremain.GitCommit = config.Name + " " + version.String()
	coremain.Run()
}

func setUpDropIn(dropIn bool, podName string) error {
	if !dropIn && podName != "" {
		return errors.New("-pod works only with -drop-in")
	}
	if !dropIn {
		return nil
	}
	pod, err := findOwnPod(podName)
	if err != nil {
		return err
	}
	return useDropInLoader(pod)
}
