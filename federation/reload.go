package federation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// retireInterval is how often a shard that is no longer configured is looked at,
// to close it once nothing reads it.
const retireInterval = time.Second

// Reload puts into effect the configuration that load returns, or else logs why
// not and changes nothing. It returns the configuration that is then in effect.
// It may not be called during another Reload or Shutdown.
func (p *Peer) Reload(ctx context.Context, load func() (*config.Config, error)) *config.Config {
	next, err := load()
	if err == nil {
		err = p.reload(ctx, next)
	}
	if err != nil {
		p.metrics.reloads.WithLabelValues("refused").Inc()
		p.log.Error("reload refused; the old configuration stays in effect", "error", describe(err))
	} else {
		p.metrics.reloads.WithLabelValues("applied").Inc()
		p.log.Info("reloaded", "fingerprint", next.Fingerprint())
	}
	return p.config.Load()
}

func (p *Peer) reload(ctx context.Context, next *config.Config) error {
	old := p.config.Load()
	if keys := keepFixed(old, next); len(keys) > 0 {
		p.log.Warn("some changes need a restart, and are left out", "keys", keys)
	}
	certificate, err := Certificate(next)
	if err != nil {
		return err
	}
	// The last source is schema starcast.
	had, system := p.sources[:len(p.sources)-1], p.sources[len(p.sources)-1]
	sources, err := openSources(next, old.Sources, had)
	if err != nil {
		return err
	}
	var changed []string
	for _, s := range next.Sources {
		if !slices.ContainsFunc(old.Sources, func(o config.Source) bool { return reflect.DeepEqual(o, s) }) {
			changed = append(changed, s.Name)
		}
	}
	if len(changed) > 0 || next.Fingerprint() != old.Fingerprint() {
		err = p.try(ctx, next, sources, changed)
	}
	if err == nil {
		err = p.catalogs.companion.Reconfigure(ctx, next.Users, next.Views, settingsOf(next))
	}
	if err != nil && !errors.Is(err, companion.ErrIncomplete) {
		closeSources(without(sources, had))
		return err
	}

	// From here on the new configuration is in effect.
	p.config.Store(next)
	p.sources = append(slices.Clip(sources), system)
	err = errors.Join(p.server.SetUsers(passwordsOf(next)), p.catalogs.replace(ctx, p.sources, changed))
	if certificate != nil {
		err = errors.Join(err, p.server.SetCertificate(certificate))
	}
	if err != nil {
		p.log.Error("the new configuration is not in effect in full", "error", describe(err))
	}
	p.node.SetFingerprint(next.Fingerprint())
	p.running.Go(func() { p.retire(without(had, sources)) })
	return nil
}

// keepFixed gives next the old values of the keys that only a start reads, and
// returns those of them that differed. A generated password stays too.
func keepFixed(old, next *config.Config) (keys []string) {
	if old.Users[0].Generated && next.Users[0].Generated {
		next.Users = old.Users
	}
	if next.Settings.BroadcastLimit == config.DefaultSettings(next.MemoryLimit).BroadcastLimit {
		next.Settings.BroadcastLimit = config.DefaultSettings(old.MemoryLimit).BroadcastLimit
	}
	if next.TLS.Cert == "" {
		keep(&keys, "tls", old.TLS, &next.TLS)
	}
	keep(&keys, "listen", old.Listen, &next.Listen)
	keep(&keys, "http", old.HTTP, &next.HTTP)
	keep(&keys, "memory_limit", old.MemoryLimit, &next.MemoryLimit)
	keep(&keys, "max_connections", old.MaxConnections, &next.MaxConnections)
	keep(&keys, "temp_dir", old.TempDir, &next.TempDir)
	keep(&keys, "catalog_refresh", old.CatalogRefresh, &next.CatalogRefresh)
	keep(&keys, "collation", old.Collation, &next.Collation)
	keep(&keys, "log.format", old.Log.Format, &next.Log.Format)
	keep(&keys, "cluster", old.Cluster, &next.Cluster)
	return keys
}

func keep[T any](differing *[]string, key string, old T, next *T) {
	if !reflect.DeepEqual(old, *next) {
		*differing, *next = append(*differing, key), old
	}
}

// openSources returns cfg's sources. One that differs from an earlier one in its
// tables' options at most has the same shards, with their connections and copies.
// Had[i] is what before[i] was opened as.
func openSources(cfg *config.Config, before []config.Source, had []*catalog.Source) ([]*catalog.Source, error) {
	sources, err := Sources(cfg)
	if err != nil {
		return nil, err
	}
	for i, configured := range cfg.Sources {
		configured.Tables = nil
		sources[i].Layout = (&config.Config{Sources: []config.Source{configured}}).Fingerprint()
		for j, earlier := range before {
			if earlier.Tables = nil; reflect.DeepEqual(earlier, configured) {
				closeSources(sources[i : i+1])
				sources[i].Shards = had[j].Shards
			}
		}
	}
	return sources, nil
}

// without returns the sources whose shards are not those of one of the others.
func without(sources, others []*catalog.Source) []*catalog.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(s *catalog.Source) bool {
		return slices.ContainsFunc(others, func(other *catalog.Source) bool { return slices.Equal(s.Shards, other.Shards) })
	})
}

// try fails if a configuration would break a source that works, or has a new
// mistake in a table's options or in a view. A new source may be down, as at a start.
func (p *Peer) try(ctx context.Context, next *config.Config, sources []*catalog.Source, changed []string) error {
	now := p.catalogs.Current()
	patient, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	then := survey(patient, sources, now.Collation)
	for _, name := range changed {
		was, would := now.Source(name), then.Source(name)
		if was != nil && was.Err == nil && would.Err != nil {
			return fmt.Errorf("source %q could no longer be read: %w", name, would.Err)
		}
		for _, table := range would.Tables {
			if sqlerr.Is(table.Err, sqlerr.ConfigFileError) {
				return table.Err
			}
		}
	}
	err := Rehearse(ctx, next, then)
	if err == nil || errors.Is(err, companion.ErrIncomplete) && p.catalogs.knows(err) {
		return nil
	}
	// This one ends the reload, so it may not pass for ErrIncomplete.
	return errors.New(describe(err))
}

// knows reports whether the views have this problem already.
func (c *catalogs) knows(problem error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.problems["public"] == describe(problem)
}

// replace changes the sources. No sync happens until the changed ones have been
// described, so their tables are never seen to be missing.
func (c *catalogs) replace(ctx context.Context, sources []*catalog.Source, changed []string) error {
	c.mu.Lock()
	c.keeper.Replace(sources)
	if len(changed) > 0 {
		patient, cancel := context.WithTimeout(ctx, startWait)
		defer cancel()
		c.keeper.Refresh(patient, changed...)
	}
	c.mu.Unlock()
	_, err := c.sync(ctx)
	return err
}

// retire closes sources once the statements that were reading them have ended.
func (p *Peer) retire(sources []*catalog.Source) {
	defer closeSources(sources)
	for busy := len(sources) > 0; busy; {
		select {
		case <-p.background.Done():
			return
		case <-time.After(retireInterval):
		}
		busy = slices.ContainsFunc(sources, func(s *catalog.Source) bool { return slices.ContainsFunc(s.Shards, p.coordinator.Worker.Uses) })
	}
}
