package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"starcast/internal/demo"
)

// maxDemoScale is about 80 GB of temporary files.
const maxDemoScale = 100

func newDemoCommand() *cobra.Command {
	var (
		once  bool
		scale float64
	)
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run a join across sample databases and three peers",
		Long: `Starts sample PostgreSQL servers and three peers on this machine, and shows a hinted join
with its plan and time. On a terminal they stay up until Ctrl-C, so that you can connect
with psql. Everything is removed at the end.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !(scale > 0 && scale <= maxDemoScale) {
				return fmt.Errorf("--scale must be above 0 and at most %d", maxDemoScale)
			}
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			stay := !once && term.IsTerminal(int(os.Stdout.Fd()))
			return demo.Run(ctx, demo.Options{Binary: binary, Scale: scale, Stay: stay, Out: os.Stdout})
		},
	}
	command.Flags().BoolVar(&once, "once", false, "clean up and exit after the join, even on a terminal")
	command.Flags().Float64Var(&scale, "scale", 0.2, "size of the data: 1 is six million sales")
	return command
}
