package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

type doctorFlags struct {
	clusters                    clusterFlags
	output                      format
	all                         bool
	virtualDNS, hostDNS, ignore []string
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and what an install would break",
		Long: `Find what keeps Service names from working, and what an install would break, each
with its remedy. It checks what is configured and what runs. It reads both clusters
and changes nothing, and needs nothing of vclusterdns to be installed.

` + clustersHelp,
		Example: `  vcluster connect dev -n team-a && vclusterdns doctor
  vclusterdns doctor --context prod --virtual-kubeconfig dev.kubeconfig --vcluster team-a/dev

  # Every vCluster of a host, but for one known finding
  vclusterdns doctor --all --context prod --ignore dangling-alias:shop/legacy

  # Also check real answers, here through kubectl port-forward
  vclusterdns doctor --virtual-dns 127.0.0.1:1053`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "check every vCluster of the host, from the host's side alone")
	flags.StringSliceVar(&f.ignore, "ignore", nil,
		"leave out the findings of `CHECK[:NS/NAME]`, where NS/NAME is an object or a vCluster; repeatable")
	flags.StringSliceVar(&f.virtualDNS, "virtual-dns", nil, "check the answers of the vCluster's DNS at `ADDRESS`; repeatable")
	flags.StringSliceVar(&f.hostDNS, "host-dns", nil, "check the answers of the host's DNS at `ADDRESS`; repeatable")
	var checks []string
	for _, check := range doctor.Checks {
		checks = append(checks, string(check))
	}
	complete(cmd, "ignore", cobra.FixedCompletions(checks, cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "virtual-dns", cobra.NoFileCompletions)
	complete(cmd, "host-dns", cobra.NoFileCompletions)
	f.output.register(cmd)
	f.clusters.register(cmd)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	if f.all {
		return f.runAll(cmd, options)
	}
	source, err := f.clusters.source(cmd.Context())
	switch {
	case err != nil:
		return err
	case source.Virtual == nil:
		err = fmt.Errorf("doctor needs a way into the vCluster %s: %s. --all needs none", source.VCluster, howToReach(source.VCluster))
		return f.runOnControlPlane(cmd, source, err, options)
	case source.Host == nil && len(options.HostDNS) > 0:
		return errors.New("this vCluster is standalone, so --host-dns has no host to apply to")
	}
	taken, err := snapshot.Take(cmd.Context(), source)
	if errors.Is(err, snapshot.ErrInside) && source.Host != nil {
		return f.runOnControlPlane(cmd, source, err, options)
	}
	if err != nil {
		return err
	}
	report := doctor.Examine(cmd.Context(), taken, options)
	return f.output.conclude(cmd, report, len(report.Findings) > 0)
}

// runOnControlPlane is for a vCluster that cannot be read. Unless the host shows why, that error stands.
func (f *doctorFlags) runOnControlPlane(cmd *cobra.Command, source snapshot.Source, unread error, options doctor.Options) error {
	source.Virtual = nil
	taken, err := snapshot.Take(cmd.Context(), source)
	if err != nil {
		return unread
	}
	report := doctor.ExamineControlPlane(taken, unread, options)
	if len(report.Findings) == 0 {
		return unread
	}
	return f.output.conclude(cmd, report, true)
}

func (f *doctorFlags) runAll(cmd *cobra.Command, options doctor.Options) error {
	for _, name := range strings.Fields("vcluster virtual-kubeconfig virtual-context virtual-server corefile virtual-dns host-dns") {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is for one vCluster, and cannot go with --all", name)
		}
	}
	source, err := f.clusters.hostSource()
	if err != nil {
		return err
	}
	all, err := snapshot.TakeAll(cmd.Context(), source)
	if err != nil {
		return err
	}
	fleet := doctor.ExamineAll(all, options)
	return f.output.conclude(cmd, fleet, len(fleet.Findings) > 0)
}

func (f *doctorFlags) options() (options doctor.Options, err error) {
	for _, text := range f.ignore {
		ignore, err := doctor.ParseIgnore(text)
		if err != nil {
			return options, fmt.Errorf("--ignore %w", err)
		}
		options.Ignore = append(options.Ignore, ignore)
	}
	options.InsideDNS, err = parseServers("--virtual-dns", f.virtualDNS)
	if err != nil {
		return options, err
	}
	options.HostDNS, err = parseServers("--host-dns", f.hostDNS)
	return options, err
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
