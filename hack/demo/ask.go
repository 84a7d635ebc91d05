package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"text/tabwriter"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// asker asks for A records with dig, or with Go's DNS library where dig is not installed.
type asker struct{ dig string }

func newAsker() asker {
	dig, _ := lab.FindProgram("dig")
	return asker{dig}
}

func (a asker) ask(ctx context.Context, server, name string) (*dns.Msg, error) {
	if a.dig == "" {
		return lab.Query(ctx, "udp", server, name, dns.TypeA)
	}
	reply, err := lab.Dig(ctx, server, name, "A")
	if err != nil {
		return nil, err
	}
	return reply.Msg, nil
}

// show prints an answer in full, and returns an error unless its [lab.Summary] is want.
func (a asker) show(ctx context.Context, out io.Writer, server, name, want string) error {
	reply, err := a.ask(ctx, server, name)
	if err != nil {
		return err
	}
	if a.dig == "" {
		fmt.Fprintf(out, "  (dig is not installed, so Go asks %s for %s)\n", server, name)
	} else {
		fmt.Fprintf(out, "  $ dig %s +noall +answer %s\n", digServer(server), name)
	}
	var rows [][]string
	for _, record := range reply.Answer {
		rows = append(rows, strings.Split(record.String(), "\t"))
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	return expect(name, reply, want)
}

func expect(name string, reply *dns.Msg, want string) error {
	if err := lab.Expect(reply, want); err != nil {
		return fmt.Errorf("wrong answer for %s: %w", name, err)
	}
	return nil
}

func digServer(addr string) string {
	host, port, _ := net.SplitHostPort(addr) // the lab made it
	return "@" + host + " -p " + port
}

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
	}
	return table.Flush()
}
