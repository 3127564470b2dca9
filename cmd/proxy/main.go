// Command starcast is a federated join proxy that speaks PostgreSQL's protocol.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use:           "starcast",
		Short:         "Join tables across databases as if one PostgreSQL held them all",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newDemoCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "starcast:", err)
		os.Exit(1)
	}
}
