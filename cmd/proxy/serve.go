package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"starcast/federation"
	"starcast/internal/config"
)

// drainTime is how long statements may go on after a signal to stop.
const drainTime = 25 * time.Second

func newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run one peer until SIGINT or SIGTERM",
		Example: "  starcast serve --config starcast.yaml\n" +
			"  starcast serve --source crm=postgres://reader@crm/crm \\\n" +
			"    --source sales=postgres://reader@sales-1/shop --source sales=postgres://reader@sales-2/shop",
		Args: cobra.NoArgs,
	}
	load := configFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := load()
		if err != nil {
			return err
		}
		return serve(command.Context(), cfg)
	}
	return command
}

func newLogger(settings config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.Level}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func serve(ctx context.Context, cfg *config.Config) error {
	// The budget counts live data. The collector must leave little else beside it.
	debug.SetMemoryLimit(cfg.MemoryLimit + cfg.MemoryLimit/8 + 32<<20)
	if cfg.TempDir != "" {
		if err := os.Setenv("TMPDIR", cfg.TempDir); err != nil {
			return err
		}
	}
	log := newLogger(cfg.Log)
	running, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	peer, err := federation.Start(running, cfg, log)
	if err != nil {
		return err
	}
	for _, user := range cfg.Users {
		if user.Generated {
			fmt.Printf("The password of user %s is %s (set STARCAST_PASSWORD to choose one).\n", user.Name, user.Password)
		}
	}
	member := peer.Member()
	log.Info("ready", "peer", member.Name, "listen", peer.Address(), "gossip", member.Gossip, "flight", member.Flight)
	<-running.Done()

	log.Info("draining; a second signal stops at once")
	draining, stopNow := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopNow()
	draining, cancel := context.WithTimeout(draining, drainTime)
	defer cancel()
	peer.Shutdown(draining)
	log.Info("stopped")
	return nil
}
