package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
)

func explainCommand() *cobra.Command {
	var (
		clusters              clusterFlags
		output                format
		namespace, recordType string
	)
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Show how a name resolves, inside and on the host",
		Long: `Show how a name resolves, inside and on the host: each hop, the rule that applied,
and where it ends. NAME is a virtual name or a host name, full or short,
NAMESPACE/SERVICE, or an address.

` + clustersHelp,
		Example: `  vclusterdns explain svc-b.b.svc.cluster.local
  vclusterdns explain b/svc-b -o json
  vclusterdns explain svc-b-x-b-x-vcluster --context prod --virtual-kubeconfig dev.kubeconfig`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("explain wants one NAME, such as svc-b.b.svc.cluster.local")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			question, err := explain.ParseQuestion(args[0], namespace, recordType)
			if err != nil {
				return err
			}
			source, err := clusters.source(cmd)
			if err != nil {
				return err
			}
			taken, err := snapshot.Take(cmd.Context(), source)
			if err != nil {
				return err
			}
			report := explain.Explain(taken, question)
			if taken.Inside == nil {
				report.Notes = append(report.Notes, "To see the inside too, "+howToReach(source.VCluster)+".")
			}
			return output.conclude(cmd, report, report.Broken())
		},
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "default", "the virtual `NAMESPACE` that a short NAME is read in")
	cmd.Flags().StringVarP(&recordType, "type", "t", "A", "the record `TYPE`: A, AAAA, SRV, CNAME or PTR")
	complete(cmd, "namespace", cobra.NoFileCompletions)
	complete(cmd, "type", cobra.FixedCompletions([]string{"A", "AAAA", "SRV", "CNAME", "PTR"}, cobra.ShellCompDirectiveNoFileComp))
	output.register(cmd)
	clusters.register(cmd)
	return cmd
}
