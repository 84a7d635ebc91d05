package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/miekg/dns"
)

const (
	targetAddress = "10.96.235.165"

	targetName     = "svc-a.a.svc.cluster.local"
	targetHostName = "svc-a-x-a-x-vcluster.vcluster.svc.cluster.local"
	aliasName      = "svc-b.b.svc.cluster.local"
	aliasHostName  = "svc-b-x-b-x-vcluster.vcluster.svc.cluster.local"
)

func showAliases(ctx context.Context, out io.Writer, a asker, s servers) error {
	fmt.Fprintf(out, `
1. In the vCluster, a/svc-a has the address %s. Two ExternalName Services point at it:

  b/svc-b       at its virtual name     %s
  b/translated  at its translated name  %s

`, targetAddress, targetName, targetHostName)
	rows := [][]string{{"ASKED", "NAME", "STOCK COREDNS", "VCLUSTERDNS"}}
	var wrong error
	for _, question := range []struct {
		side         string
		servers      pair
		name, target string
	}{
		{"inside", s.inside, aliasName, targetName},
		{"inside", s.inside, "translated.b.svc.cluster.local", targetName},
		{"on host", s.host, aliasHostName, targetHostName},
		{"on host", s.host, "translated-x-b-x-vcluster.vcluster.svc.cluster.local", targetHostName},
	} {
		stock, err := a.ask(ctx, question.servers.stock, question.name)
		if err != nil {
			return err
		}
		ours, err := a.ask(ctx, question.servers.ours, question.name)
		if err != nil {
			return err
		}
		rows = append(rows, []string{question.side, question.name, address(stock), address(ours)})
		wrong = errors.Join(wrong, expect(question.name, ours, "NOERROR "+question.target+". "+targetAddress))
	}
	return errors.Join(wrong, printTable(out, rows))
}

func address(reply *dns.Msg) string {
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			return a.A.String()
		}
	}
	if reply.Rcode != dns.RcodeSuccess {
		return "✗ " + dns.RcodeToString[reply.Rcode]
	}
	return "✗ no address"
}

func showHostNames(ctx context.Context, out io.Writer, a asker, s servers) error {
	fmt.Fprint(out, "\n2. Inside, with show_host_names, the virtual name leads through the translated names to the address:\n\n")
	return a.show(ctx, out, s.hostNames, aliasName, "NOERROR "+aliasHostName+". "+targetHostName+". "+targetAddress)
}
