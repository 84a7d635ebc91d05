package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vclusterdns/vclusterdns/internal/cli/explain"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
)

type explainFlags struct {
	clusters              clusterFlags
	output                format
	namespace, recordType string
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain NAME | explain KIND [NAMESPACE/]NAME",
		Short: "Show how a name resolves, or where a route leads",
		Long: `Show how a name resolves, inside and on the host: each hop, the rule that applied,
and where it ends. NAME is a virtual or a translated name, full or short,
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
		RunE:              f.run,
	}
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "default", "the virtual `NAMESPACE` that a short NAME, or a route, is read in")
	cmd.Flags().StringVarP(&f.recordType, "type", "t", "A", "the record `TYPE`: A, AAAA, SRV, CNAME or PTR")
	complete(cmd, "namespace", cobra.NoFileCompletions)
	complete(cmd, "type", cobra.FixedCompletions([]string{"A", "AAAA", "SRV", "CNAME", "PTR"}, cobra.ShellCompDirectiveNoFileComp))
	f.output.register(cmd)
	f.clusters.register(cmd)
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	question, route, err := parseQuestion(cmd, args, f.namespace, f.recordType)
	if err != nil {
		return err
	}
	source, err := f.clusters.source(cmd.Context())
	if err != nil {
		return err
	}
	taken, err := snapshot.Take(cmd.Context(), source)
	if err != nil {
		return err
	}
	if err := taken.Broken(); err != nil {
		return err
	}
	// ingress/web is a Service's name too. It means the route only if there is such a route and no such Service.
	if route != nil && (question == nil || !question.Exists(taken)) {
		report, err := explain.ExplainRoute(taken, *route)
		if err == nil {
			return f.output.conclude(cmd, report, report.Broken())
		}
		if question == nil {
			return err
		}
	}
	report := explain.Explain(taken, *question)
	if taken.Inside == nil {
		report.Notes = append(report.Notes, "To see the inside too, "+howToReach(source.VCluster)+".")
	}
	return f.output.conclude(cmd, report, report.Broken())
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
	question, err := explain.ParseQuestion(args[0], namespace, recordType)
	switch {
	case routeErr != nil || cmd.Flags().Changed("type"):
		return &question, nil, err
	case err != nil:
		return nil, &route, nil
	default:
		return &question, &route, nil
	}
}
