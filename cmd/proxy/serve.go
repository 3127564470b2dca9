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
		Long: `Runs one peer. Clients connect to database starcast, in which each source is a schema.
If no user is configured there is one named starcast, whose password is $STARCAST_PASSWORD or
else is made up and printed.

SIGHUP reloads users, views, settings, sources and certificates. SIGINT or SIGTERM lets running
statements finish for up to ` + drainTime.String() + `; a second signal stops at once.`,
		Example: examples(
			"serve --config starcast.yaml",
			"serve --source crm=postgres://reader@crm/crm \\\n"+
				"    --source sales=postgres://reader@sales-1/shop --source sales=postgres://reader@sales-2/shop"),
		Args: cobra.NoArgs,
	}
	load := configFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error { return serve(command.Context(), load) }
	return command
}

func newLogger(format string, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func serve(ctx context.Context, load func() (*config.Config, error)) error {
	// A SIGHUP during the start waits for its end.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	cfg, err := load()
	if err != nil {
		return err
	}
	// The budget counts live data. The collector must leave little else beside it.
	debug.SetMemoryLimit(cfg.MemoryLimit + cfg.MemoryLimit/8 + 32<<20)
	if err := useTempDir(cfg); err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(cfg.Log.Level)
	log := newLogger(cfg.Log.Format, &level)
	running, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	peer, err := federation.Start(running, cfg, log)
	if err != nil && running.Err() != nil {
		log.Info("stopped while starting")
		return nil
	} else if err != nil {
		return err
	}
	for _, user := range cfg.Users {
		if user.Generated {
			fmt.Printf("The password of user %s is %s (set STARCAST_PASSWORD to choose one).\n", user.Name, user.Password)
		}
	}
	member := peer.Member()
	log.Info("ready", "peer", member.Name, "listen", peer.Address(), "http", peer.HTTPAddress(), "gossip", member.Gossip, "flight", member.Flight, "version", version)
	for running.Err() == nil {
		select {
		case <-hangups:
			level.Set(peer.Reload(running, load).Log.Level)
		case <-running.Done():
		}
	}

	log.Info("draining; a second signal stops at once")
	draining, stopNow := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopNow()
	draining, cancel := context.WithTimeout(draining, drainTime)
	defer cancel()
	peer.Shutdown(draining)
	log.Info("stopped")
	return nil
}
