package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vclusterdns/vclusterdns/internal/cli/values"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

type valuesFlags struct {
	options                     values.Options
	file, vcluster, chartValues string
	showHostNames               bool
	check, inPlace              bool
}

func valuesCommand() *cobra.Command {
	var f valuesFlags
	cmd := &cobra.Command{
		Use:   "values -f FILE --image IMAGE [--vcluster HOST_NS/NAME]",
		Short: "Print your vcluster.yaml with the vclusterdns image and Corefile",
		Long: `Print your vcluster.yaml with the vclusterdns image and Corefile.

The file may also be a parent chart's values, a Flux HelmRelease or an Argo CD Application.
Comments, order and layout are kept, and the DNS settings are carried over.
Without --vcluster, the result fits every vCluster.
Running it on its own output changes nothing. It contacts no cluster.`,
		Example: `  # Edit the file, then review it with git diff
  vclusterdns values -f vcluster.yaml --image registry.example.com/vclusterdns/coredns:v1 --in-place

  # For a vCluster that has no vcluster.yaml yet
  vclusterdns values -f /dev/null --image registry.example.com/vclusterdns/coredns:v1`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if f.chartValues != "" || f.options.RemoveReplication {
				return nil
			}
			return cmd.MarkFlagRequired("image")
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.file, "filename", "f", "", "your vcluster.yaml `FILE`, or - for standard input")
	flags.StringVar(&f.options.Path, "path", "", "where in the file vCluster's values are, as `KEY.KEY`, if they are not found")
	flags.StringVar(&f.vcluster, "vcluster", "", "the vCluster, as `HOST_NS/NAME`; without it, the plugin learns that in its pod")
	flags.StringVar(&f.options.Image, "image", "", "the CoreDNS `IMAGE` that has the plugin; not needed to move replication alone")
	flags.StringSliceVar(&f.options.HostDNS, "host-dns", nil,
		"`ADDRESS` of the host's DNS Service, for fallbackHostCluster and resolveDNS; repeatable")
	flags.StringVar(&f.options.HostDomain, "host-domain", "", "the host's cluster `DOMAIN`, if it is not cluster.local")
	flags.BoolVar(&f.showHostNames, "show-host-names", false,
		"answer with CNAMEs through the translated names; =false turns it off again")
	flags.BoolVarP(&f.inPlace, "in-place", "i", false, "write the result to the file instead of printing it")
	flags.BoolVar(&f.check, "check", false, "write nothing, and exit with 1 if a file would change")
	flags.StringVar(&f.chartValues, "chart-values", "", "add replicateServices.fromHost to this values `FILE` for the vclusterdns chart")
	flags.BoolVar(&f.options.ToHost, "to-host", false,
		"with --chart-values or --remove-replication, do the same for replicateServices.toHost")
	flags.BoolVar(&f.options.RemoveReplication, "remove-replication", false,
		"remove replicateServices.fromHost, once endpoint-sync has taken the replicas over")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	for _, name := range []string{"path", "vcluster", "image", "host-dns", "host-domain"} {
		complete(cmd, name, cobra.NoFileCompletions)
	}
	cmd.MarkFlagsMutuallyExclusive("check", "in-place")
	return cmd
}

// readFlags completes the options with the flags that need more than to be stored.
func (f *valuesFlags) readFlags(cmd *cobra.Command) error {
	if cmd.Flags().Changed("vcluster") {
		id, err := vcluster.ParseID(f.vcluster)
		if err != nil {
			return fmt.Errorf("--vcluster %w", err)
		}
		f.options.VCluster = id
	}
	if cmd.Flags().Changed("show-host-names") {
		f.options.ShowHostNames = &f.showHostNames
	}
	switch {
	case f.options.Image == "" && cmd.Flags().Changed("image"):
		return errors.New(`--image wants an image such as registry.example.com/vclusterdns/coredns:v1, got ""`)
	case f.options.ToHost && f.chartValues == "" && !f.options.RemoveReplication:
		return errors.New("--to-host works only with --chart-values or --remove-replication")
	}
	return nil
}

func (f *valuesFlags) run(cmd *cobra.Command) error {
	if err := f.readFlags(cmd); err != nil {
		return err
	}
	input, err := f.readInput(cmd)
	if err != nil {
		return err
	}
	result, err := values.Rewrite(input, f.options)
	if err != nil {
		return err
	}
	chart, err := f.chartResult(input)
	if err != nil {
		return err
	}
	for _, note := range slices.Concat(result.Notes, chart.Notes) {
		cmd.PrintErrln("note:", note)
	}
	for _, warning := range slices.Concat(result.Warnings, chart.Warnings) {
		cmd.PrintErrln("warning:", warning)
	}
	if f.check {
		return errors.Join(reportStale(cmd, input.Name, result), reportStale(cmd, f.chartValues, chart))
	}
	// The list reaches its new place before anything else is written.
	if err := save(cmd, f.chartValues, chart); err != nil {
		return err
	}
	if f.inPlace {
		return save(cmd, f.file, result)
	}
	_, err = cmd.OutOrStdout().Write(result.Data)
	return err
}

func (f *valuesFlags) readInput(cmd *cobra.Command) (values.File, error) {
	if f.file == "-" {
		if f.inPlace {
			return values.File{}, errors.New("--in-place wants a file, not standard input")
		}
		data, err := readLimited("standard input", cmd.InOrStdin())
		return values.File{Name: "standard input", Data: data}, err
	}
	if writesTo(cmd.OutOrStdout(), f.file) {
		return values.File{}, fmt.Errorf("the output goes to %s, which is also the input; "+
			"if the shell has emptied it, restore it, then use --in-place", f.file)
	}
	data, err := readFile(f.file)
	return values.File{Name: f.file, Data: data}, err
}

func (f *valuesFlags) chartResult(input values.File) (values.Result, error) {
	if f.chartValues == "" {
		return values.Result{}, nil
	}
	info, err := os.Stat(f.chartValues)
	if f.chartValues == "-" || err == nil && isFile(info, f.file) {
		return values.Result{}, errors.New("--chart-values wants a file of its own")
	}
	data, err := readFile(f.chartValues)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return values.Result{}, err
	}
	chart, err := values.ChartValues(input, values.File{Name: f.chartValues, Data: data}, f.options)
	if err == nil && f.options.RemoveReplication && len(chart.Changed) > 0 {
		err = fmt.Errorf("%s does not hold these mappings yet, so vCluster would delete the replicas; "+
			"run this without --remove-replication, install the chart, "+
			"and come back when `vclusterdns doctor` finds nothing", f.chartValues)
	}
	return chart, err
}

func reportStale(cmd *cobra.Command, name string, result values.Result) error {
	if len(result.Changed) == 0 {
		return nil
	}
	cmd.PrintErrf("%s would change: %s\n", name, strings.Join(result.Changed, ", "))
	return errFound
}

func save(cmd *cobra.Command, path string, result values.Result) error {
	if len(result.Changed) == 0 {
		return nil
	}
	if err := writeFile(path, result.Data); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	cmd.PrintErrf("wrote %s: %s\n", path, strings.Join(result.Changed, ", "))
	return nil
}
