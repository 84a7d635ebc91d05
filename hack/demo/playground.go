package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// play prints commands to try, each indented by two spaces, and waits for Ctrl-C.
func (s *stage) play(ctx context.Context) error {
	kubectl, dig := command(ctx, "kubectl"), command(ctx, "dig")
	inside := kubectl + " --kubeconfig " + quote(s.lab.VClusters[0].Kubeconfig)
	host := kubectl + " --kubeconfig " + quote(s.lab.Host.Kubeconfig)
	ask := func(server, name string) string { return dig + " " + digServer(server) + " +noall +answer " + name }
	for _, section := range [][]string{
		{
			"The Services inside the vCluster, and their twins on the host:",
			inside + " get services -A",
			host + " get services -A",
		},
		{
			"An alias inside, inside with show_host_names, and on the host:",
			ask(s.servers.inside.ours, aliasName),
			ask(s.servers.hostNames, aliasName),
			ask(s.servers.host.ours, aliasHostName),
		},
		{
			"What stock CoreDNS says inside, and on the host:",
			ask(s.servers.inside.stock, aliasName),
			ask(s.servers.host.stock, aliasHostName) + " +comments",
		},
		{
			"Add an alias to the chain, and ask for it on the host:",
			inside + " -n b create service externalname mine --external-name svc-b",
			ask(s.servers.host.ours, "mine-x-b-x-vcluster.vcluster.svc.cluster.local"),
		},
		{
			"The replica of a host Service (the list is " + s.mappingsFile + "):",
			inside + " -n " + sourceNamespace + " get services,endpoints",
			ask(s.servers.inside.ours, replicaName),
		},
		{
			"An Ingress in front of the alias, and its backend on the host:",
			inside + " -n b describe ingress shop",
			host + " -n vcluster describe ingress " + ingressHostName,
		},
	} {
		fmt.Printf("\n%s\n", strings.Join(section, "\n  "))
	}
	fmt.Println("\nRun these in another terminal. Ctrl-C stops everything and removes its files.")
	<-ctx.Done()
	fmt.Println("\nStopping.")
	return nil
}

// command returns what to type for a program, which it fetches if it can.
func command(ctx context.Context, name string) string {
	if _, err := exec.LookPath(name); err == nil {
		return name
	}
	path, err := lab.Program(ctx, name)
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return name
	}
	return quote(path)
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
