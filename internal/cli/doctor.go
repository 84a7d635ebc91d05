package cli

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

func doctorCommand() *cobra.Command {
	var (
		clusters            clusterFlags
		output              format
		virtualDNS, hostDNS []string
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and what an install would break",
		Long: `Find what keeps Service names from working, and what an install would break, each
with its remedy. It reads both clusters and changes nothing, and needs nothing of
vclusterdns to be installed.

` + clustersHelp,
		Example: `  vcluster connect dev -n team-a && vclusterdns doctor
  vclusterdns doctor --context prod --virtual-kubeconfig dev.kubeconfig --vcluster team-a/dev

  # Also check real answers, here through kubectl port-forward
  vclusterdns doctor --virtual-dns 127.0.0.1:1053`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var servers doctor.Servers
			if servers.Inside, err = parseServers("--virtual-dns", virtualDNS); err != nil {
				return err
			}
			if servers.Host, err = parseServers("--host-dns", hostDNS); err != nil {
				return err
			}
			source, err := clusters.source(cmd)
			if err != nil {
				return err
			}
			if source.Virtual == nil {
				return fmt.Errorf("doctor needs a way into the vCluster %s: %s", source.VCluster, howToReach(source.VCluster))
			}
			taken, err := snapshot.Take(cmd.Context(), source)
			if err != nil {
				return err
			}
			report := doctor.Examine(cmd.Context(), taken, servers)
			return output.conclude(cmd, report, len(report.Findings) > 0)
		},
	}
	cmd.Flags().StringSliceVar(&virtualDNS, "virtual-dns", nil, "check the answers of the vCluster's DNS at `ADDRESS`; repeatable")
	cmd.Flags().StringSliceVar(&hostDNS, "host-dns", nil, "check the answers of the host's DNS at `ADDRESS`; repeatable")
	complete(cmd, "virtual-dns", cobra.NoFileCompletions)
	complete(cmd, "host-dns", cobra.NoFileCompletions)
	output.register(cmd)
	clusters.register(cmd)
	return cmd
}

func parseServers(flag string, texts []string) ([]netip.AddrPort, error) {
	var servers []netip.AddrPort
	for _, text := range texts {
		server, ok := config.ParseServer(text)
		if !ok {
			return nil, fmt.Errorf("%s wants IP or IP:PORT, got %q", flag, text)
		}
		servers = append(servers, server)
	}
	return servers, nil
}
