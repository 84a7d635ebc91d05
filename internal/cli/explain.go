package cli

import (
	"errors"
	"strings"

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
		Use:   "explain NAME | explain KIND [NAMESPACE/]NAME",
		Short: "Show how a name resolves, or where a route leads",
		Long: `Show how a name resolves, inside and on the host: each hop, the rule that applied,
and where it ends. NAME is a virtual name or a host name, full or short,
NAMESPACE/SERVICE, or an address.

With a KIND, which is ingress, httproute or tlsroute, show where each backend of that
route leads, and why.

` + clustersHelp,
		Example: `  vclusterdns explain svc-b.b.svc.cluster.local
  vclusterdns explain b/svc-b -o json
  vclusterdns explain ingress shop/web
  vclusterdns explain svc-b-x-b-x-vcluster --context prod --virtual-kubeconfig dev.kubeconfig`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 && len(args) != 2 {
				return errors.New("explain wants one NAME, such as svc-b.b.svc.cluster.local, or a route, such as ingress shop/web")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			question, route, err := parseQuestion(cmd, args, namespace, recordType)
			if err != nil {
				return err
			}
			source, err := clusters.source(cmd.Context())
			if err != nil {
				return err
			}
			taken, err := snapshot.Take(cmd.Context(), source)
			if err != nil {
				return err
			}
			if route != nil {
				// ingress/web is a Service's name too, and means the route only if there is such a route and no such Service.
				switch report, err := explain.ExplainRoute(cmd.Context(), taken, *route); {
				case question != nil && (err != nil || explain.Exists(taken, *question)):
				case err != nil:
					return err
				default:
					return output.conclude(cmd, report, report.Broken())
				}
			}
			report := explain.Explain(taken, *question)
			if taken.Inside == nil {
				report.Notes = append(report.Notes, "To see the inside too, "+howToReach(source.VCluster)+".")
			}
			return output.conclude(cmd, report, report.Broken())
		},
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "default", "the virtual `NAMESPACE` that a short NAME, or a route, is read in")
	cmd.Flags().StringVarP(&recordType, "type", "t", "A", "the record `TYPE`: A, AAAA, SRV, CNAME or PTR")
	complete(cmd, "namespace", cobra.NoFileCompletions)
	complete(cmd, "type", cobra.FixedCompletions([]string{"A", "AAAA", "SRV", "CNAME", "PTR"}, cobra.ShellCompDirectiveNoFileComp))
	output.register(cmd)
	clusters.register(cmd)
	return cmd
}

// parseQuestion returns each reading that the arguments have.
func parseQuestion(cmd *cobra.Command, args []string, namespace, recordType string) (*explain.Question, *explain.RouteQuestion, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	route, routeErr := explain.ParseRouteQuestion(kind, name, namespace)
	if len(args) == 2 || strings.Contains(name, "/") {
		if routeErr == nil && cmd.Flags().Changed("type") {
			routeErr = errors.New("--type is for a name, and not for a route")
		}
		return nil, &route, routeErr
	}
	switch question, err := explain.ParseQuestion(args[0], namespace, recordType); {
	case routeErr != nil || cmd.Flags().Changed("type"):
		return &question, nil, err
	case err != nil:
		return nil, &route, nil
	default:
		return &question, &route, nil
	}
}
