package testbed

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"starcast/internal/dataset"
)

// Site is where one set of tables lives.
type Site struct {
	Dimensions *Database
	Shards     []*Database // each has a share of the fact tables' rows
	Oracle     *Database   // has everything; nil if there is none
}

// Servers says which server is to hold each database of a Site. One server may
// hold several, and Oracle may be nil.
type Servers struct {
	Dimensions *Server
	Shards     []*Server
	Oracle     *Server
}

// Site returns the databases that NewSite made under a name.
func (s Servers) Site(name string) *Site {
	site := &Site{Dimensions: s.Dimensions.Database(name + "_dimensions")}
	for i, server := range s.Shards {
		site.Shards = append(site.Shards, server.Database(fmt.Sprintf("%s_shard%d", name, i+1)))
	}
	if s.Oracle != nil {
		site.Oracle = s.Oracle.Database(name)
	}
	return site
}

// NewSite makes the empty databases of a site. Their names begin with name.
func (s Servers) NewSite(ctx context.Context, name string) (*Site, error) {
	site := s.Site(name)
	return site, site.each(ctx, func(ctx context.Context, d *Database, _ share) error {
		_, err := d.Server.NewDatabase(ctx, d.Name)
		return err
	})
}

// share is what one database holds.
type share struct {
	dimensions, facts bool
	part              dataset.Part // of the facts
}

// each works on all the databases at once.
func (s *Site) each(ctx context.Context, work func(context.Context, *Database, share) error) error {
	group, ctx := errgroup.WithContext(ctx)
	start := func(d *Database, held share) {
		group.Go(func() error {
			if err := work(ctx, d, held); err != nil {
				return fmt.Errorf("database %s: %w", d.Name, err)
			}
			return nil
		})
	}
	start(s.Dimensions, share{dimensions: true})
	for i, shard := range s.Shards {
		start(shard, share{facts: true, part: dataset.Part{Index: i, Of: len(s.Shards)}})
	}
	if s.Oracle != nil {
		start(s.Oracle, share{dimensions: true, facts: true, part: dataset.Part{Of: 1}})
	}
	return group.Wait()
}

// Load fills the site with generated tables. It sets options.Part itself, and
// calls options.Progress from several goroutines.
func (s *Site) Load(ctx context.Context, tables dataset.Tables, options dataset.LoadOptions) error {
	return s.each(ctx, func(ctx context.Context, d *Database, held share) error {
		var own dataset.Tables
		if held.dimensions {
			own = append(own, tables.Dimensions()...)
		}
		if held.facts {
			own = append(own, tables.Facts()...)
		}
		conn, err := pgconn.Connect(ctx, d.URL())
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		options := options
		options.Part = held.part
		return own.Load(ctx, conn, options)
	})
}

// trimScript removes what a database is not to hold. Its arguments are whether
// to keep the dimensions and the facts, the number of shards, and this one's.
const trimScript = `DO $$
DECLARE r record;
BEGIN
	FOR r IN SELECT quote_ident(relname) AS name, relkind, relname LIKE 'f\_%%' AS fact FROM pg_class
		WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm')
	LOOP
		IF NOT (CASE WHEN r.fact THEN %[2]t ELSE %[1]t END) THEN
			EXECUTE 'DROP ' || CASE r.relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END || ' IF EXISTS ' || r.name || ' CASCADE';
		ELSIF r.fact AND r.relkind = 'r' THEN
			EXECUTE 'DELETE FROM ONLY ' || r.name || ' WHERE abs(id %% %[3]d) <> %[4]d';
		END IF;
	END LOOP;
END $$`

// LoadScript fills the site from a script written for one database. Relations
// named f_* are facts, and a row of theirs lives on the shard that its column
// id names, modulo the number of shards. All others are dimensions.
func (s *Site) LoadScript(ctx context.Context, script string) error {
	return s.each(ctx, func(ctx context.Context, d *Database, held share) error {
		if err := d.Exec(ctx, script); err != nil {
			return err
		}
		return d.Exec(ctx, fmt.Sprintf(trimScript, held.dimensions, held.facts, held.part.Of, held.part.Index))
	})
}

// Sources returns the site as two sources with the given names.
func (s *Site) Sources(dimensions, facts string) []Source {
	sharded := Source{Name: facts}
	for _, shard := range s.Shards {
		sharded.URLs = append(sharded.URLs, shard.URL())
	}
	return []Source{{Name: dimensions, URLs: []string{s.Dimensions.URL()}}, sharded}
}

// ShardKeys returns the options that declare the fact tables' shard keys, and
// that their equal keys share a shard.
func ShardKeys(tables dataset.Tables) map[string]Table {
	options := map[string]Table{}
	var first string
	for _, table := range tables.Facts() {
		options[table.Name] = Table{ShardKey: table.ShardKey, ColocateWith: first}
		if first == "" {
			first = table.Name
		}
	}
	return options
}

// Lines joins the first column of rows into a text, such as EXPLAIN's.
func Lines(rows [][]string) string {
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(row[0] + "\n")
	}
	return text.String()
}
