// Package cli is the vclusterdns command: its flags, files, output and exit codes.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/internal/version"
)

// The exit codes, as `kubectl diff` has them.
const (
	exitOK    = 0
	exitFound = 1
	exitError = 2
)

// errFound ends a command that did its job and has bad news, which it has already printed.
var errFound = errors.New("found something")

// Run runs the command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "vclusterdns",
		Short: "Make Service names work on both sides of a vCluster",
		Long: `Make Service names work on both sides of a vCluster.

Start with doctor, which only reads. Then let values write your vcluster.yaml.
When a name does not resolve, ask explain.

Exit codes: 0 all is well; 1 a finding, a name that does not resolve, or a file
that --check would change; 2 the command could not do its job.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("vclusterdns {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help' for usage", err, cmd.CommandPath())
	})
	root.AddCommand(doctorCommand(), valuesCommand(), explainCommand(), versionCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errFound):
		return exitFound
	default:
		root.PrintErrln("error:", err)
		return exitError
	}
}

func versionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return output.print(cmd.OutOrStdout(), versionInfo{version.String()})
		},
	}
	output.register(cmd)
	return cmd
}

type versionInfo struct {
	Version string `json:"version"`
}

func (v versionInfo) String() string { return "vclusterdns " + v.Version + "\n" }

// format is the value of --output.
type format string

func (f *format) register(cmd *cobra.Command) {
	*f = "text"
	cmd.Flags().VarP(f, "output", "o", "text, json or yaml")
	complete(cmd, "output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }

func (*format) Type() string { return "FORMAT" }

func (f *format) Set(value string) error {
	if value != "text" && value != "json" && value != "yaml" {
		return errors.New("wants text, json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *format) print(w io.Writer, report fmt.Stringer) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	case "yaml":
		data, err := yaml.Marshal(report)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	default:
		_, err := io.WriteString(w, report.String())
		return err
	}
}

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	// This fails only for a flag that does not exist.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, with))
}

// conclude prints a report, and ends the command with the exit code for it.
func (f *format) conclude(cmd *cobra.Command, report fmt.Stringer, found bool) error {
	if err := f.print(cmd.OutOrStdout(), report); err != nil || !found {
		return err
	}
	return errFound
}
