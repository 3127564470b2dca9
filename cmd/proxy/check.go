package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"starcast/federation/check"
)

func newCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "Try a configuration and its sources, and say what to fix",
		Long: `Connects to every shard and replica, and checks privileges, collations, that shards agree on
their tables and hold no undeclared copies, the views, the certificate, and that the companion
PostgreSQL starts. It takes the flags of serve, opens no port and changes no source.

The exit status is 1 if there is a problem, and 0 if there are only warnings.`,
		Example: examples("check --config starcast.yaml"),
		Args:    cobra.NoArgs,
	}
	load := configFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := load()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := useTempDir(cfg); err != nil {
			return err
		}
		report, err := check.Run(ctx, cfg)
		if err != nil {
			return err
		}
		fmt.Print(report)
		if report.Count(check.Problem) > 0 {
			return errors.New("the check failed")
		}
		return nil
	}
	return command
}
