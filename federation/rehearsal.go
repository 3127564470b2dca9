package federation

import (
	"context"
	"log/slog"
	"slices"

	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/federation/source"
	"starcast/internal/config"
)

// Survey returns the catalog that a peer would have with the sources. It returns
// what is known when ctx ends, and leaves the shards open.
func Survey(ctx context.Context, cfg *config.Config, sources []*catalog.Source) *catalog.Catalog {
	return survey(ctx, sources, collationNamed(cfg.Collation))
}

func survey(ctx context.Context, sources []*catalog.Source, collation source.Collation) *catalog.Catalog {
	// Views may name those of schema starcast, of which only the columns are read here.
	keeper := catalog.NewKeeper(append(slices.Clone(sources), new(Peer).systemSource()), catalog.Options{Collation: collation})
	defer keeper.Close()
	found, _ := keeper.Refresh(ctx)
	return found
}

// Rehearse defines the tables, users and views on a companion of its own, which
// it then removes. See companion.ErrIncomplete.
func Rehearse(ctx context.Context, cfg *config.Config, tables *catalog.Catalog) error {
	postgres, err := companion.Start(ctx, companionOptions(cfg, tables.Collation, slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer postgres.Close()
	return postgres.Sync(ctx, tables)
}

func companionOptions(cfg *config.Config, collation source.Collation, log *slog.Logger) companion.Options {
	return companion.Options{
		Users: cfg.Users, Views: cfg.Views, Settings: settingsOf(cfg), Collation: collation, MaxClients: cfg.MaxConnections, Logger: log,
		Clustered: cfg.Cluster.Enabled,
	}
}
