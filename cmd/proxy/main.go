// Command starcast is a federated join proxy that speaks PostgreSQL's protocol.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// program is the name that the user typed. It is proxy after go install.
var program = filepath.Base(os.Args[0])

func main() {
	root := &cobra.Command{
		Use:   program,
		Short: "Join tables across databases as if one PostgreSQL held them all",
		Long: `Starcast makes many databases look like one PostgreSQL. It broadcasts the small tables
of a join to the peers that scan the large ones, and any PostgreSQL client can connect.`,
		Example: examples(
			"demo",
			"serve --source crm=postgres://reader@crm/crm --source sales=postgres://reader@sales/shop",
			"check --config starcast.yaml"),
		Version:       fullVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("starcast {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nRun '%s --help' for the flags", err, command.CommandPath())
	})
	root.AddCommand(newServeCommand(), newCheckCommand(), newDemoCommand(), newVersionCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
}

// examples returns command lines with the given arguments, for a help text.
func examples(arguments ...string) string {
	prefix := "  " + program + " "
	return prefix + strings.Join(arguments, "\n"+prefix)
}
