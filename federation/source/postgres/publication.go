package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"starcast/federation/source"
	"starcast/internal/codec"
)

// setup is what following needs of a server, a role and a publication.
type setup struct {
	Epoch, Role, Level        string
	Replicates, Exists, Whole bool
	// Slots and Senders are in use.
	Slots, MaxSlots, Senders, MaxSenders int
}

// setupSQL takes the publication's name. Amazon RDS grants a role in place of the attribute.
const setupSQL = `
SELECT ` + epochSQL + ` AS epoch, current_user AS role, current_setting('wal_level') AS level,
	(SELECT rolreplication OR rolsuper OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false) FROM pg_roles WHERE rolname = current_user) AS replicates,
	p.oid IS NOT NULL AS exists, pubinsert AND pubupdate AND pubdelete AND pubtruncate AS whole,
	(SELECT count(*) FROM pg_replication_slots) AS slots, current_setting('max_replication_slots')::int AS maxslots,
	(SELECT count(*) FROM pg_stat_replication) AS senders, current_setting('max_wal_senders')::int AS maxsenders
FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = %s`

// member is a table or one of its partitions, at any depth.
type member struct {
	OID                                uint32
	Name                               string
	Root, Leaf, Listed, Filtered, Full bool
	// Identity names the columns of the replica identity's index, and Unsent the
	// generated columns that are not published.
	Identity, Unsent []string
}

// membersSQL takes the table's name and the publication's.
const membersSQL = `
SELECT c.oid::int8, c.oid::regclass::text AS name, c.oid = %[1]s::regclass AS root, relkind = 'r' AS leaf, t.pubname IS NOT NULL AS listed, relreplident = 'f' AS full,
	rowfilter IS NOT NULL OR EXISTS (
		SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid AND p.pubname = %[2]s AND prattrs IS NOT NULL) AS filtered,
	ARRAY(SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
		WHERE indrelid = c.oid AND indimmediate AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) AS identity,
	ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''
		AND (current_setting('server_version_num')::int < 180000 OR attname <> ALL (attnames))) AS unsent
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	LEFT JOIN (SELECT * FROM pg_publication_tables WHERE pubname = %[2]s) t ON schemaname = nspname AND tablename = relname
WHERE c.oid IN (SELECT %[1]s::regclass UNION SELECT relid FROM pg_partition_tree(%[1]s))`

// survey reads the setup, and the members of a table unless that is nil.
func (p *publisher) survey(ctx context.Context, t *source.Table) (found *setup, members []*member, stamp string, err error) {
	if _, err := p.Position(ctx); err != nil {
		return nil, nil, "", err
	}
	var (
		sc     script
		d      description
		setups []*setup
		tables []*source.Table
	)
	collect(&d, &sc, fmt.Sprintf(setupSQL, codec.QuoteLiteral(p.publication)), &setups)
	if t != nil {
		tables = append(tables, t)
		collect(&d, &sc, fmt.Sprintf(membersSQL, codec.QuoteLiteral(qualifiedName(t)), codec.QuoteLiteral(p.publication)), &members)
	}
	opened, err := p.Open(ctx, tables, source.Session{})
	if err != nil {
		return nil, nil, "", err
	}
	defer opened.Close()
	s := opened.(*snapshot)
	if s.version < followVersion {
		return nil, nil, "", refusal("the server is older than PostgreSQL %d", followVersion/10000).WithHint("Upgrade it, or remove the publication from the source.")
	}
	c := <-s.leader
	err = c.attempt(ctx, &sc)
	s.leader <- c
	if err = errors.Join(err, d.err); err == nil && len(setups) != 1 {
		err = errProtocol
	}
	if err != nil {
		return nil, nil, "", p.explain(ctx, err)
	}
	if t != nil {
		stamp = s.Stamp(t)
	}
	return setups[0], members, stamp, nil
}

func (p *publisher) Verify(ctx context.Context) error {
	found, _, _, err := p.survey(ctx, nil)
	if err != nil {
		return err
	}
	return p.checkSetup(found)
}

func (p *publisher) Published(ctx context.Context, t *source.Table) (*source.Published, error) {
	found, members, stamp, err := p.survey(ctx, t)
	if err != nil {
		return nil, err
	}
	if stamp == "" || t.Inherited || t.Kind != source.Ordinary && t.Kind != source.Partitioned {
		return nil, refusal("only logged tables without row security, inheritance or foreign partitions can be followed").
			WithHint("Give the table a max_staleness, or it is read live while its server is written to.")
	}
	published, err := p.judge(t, members)
	if err != nil {
		return nil, err
	}
	// The slot that the table needs may be one of those in use.
	found.Slots, found.Senders = 0, 0
	if err := p.checkSetup(found); err != nil {
		return nil, err
	}
	published.Stamp, published.Epoch = stamp, found.Epoch
	return published, nil
}

// checkSetup names all that is wrong at once, since a part of it takes a restart.
func (p *publisher) checkSetup(s *setup) error {
	var faults, fixes []string
	need := func(met bool, fault, fix string) {
		if !met {
			faults, fixes = append(faults, fault), append(fixes, fix)
		}
	}
	name := codec.QuoteName(p.publication)
	need(s.Level == "logical", "wal_level is "+s.Level, "ALTER SYSTEM SET wal_level = logical; -- then restart the server")
	const spare = 10
	need(s.Slots < s.MaxSlots, "no replication slot is free", fmt.Sprintf("ALTER SYSTEM SET max_replication_slots = %d; -- then restart the server", s.MaxSlots+spare))
	need(s.Senders < s.MaxSenders, "no WAL sender is free", fmt.Sprintf("ALTER SYSTEM SET max_wal_senders = %d; -- then restart the server", s.MaxSenders+spare))
	need(s.Replicates, fmt.Sprintf("role %q may not replicate", s.Role), "ALTER ROLE "+codec.QuoteName(s.Role)+" REPLICATION;")
	need(s.Exists, fmt.Sprintf("publication %q does not exist", p.publication), "CREATE PUBLICATION "+name+";")
	need(s.Whole || !s.Exists, fmt.Sprintf("publication %q leaves out some operations", p.publication),
		"ALTER PUBLICATION "+name+" SET (publish = 'insert, update, delete, truncate');")
	if len(faults) == 0 {
		return nil
	}
	return refusal("%s", strings.Join(faults, ", and ")).WithHint("%s", strings.Join(fixes, "\n"))
}

// judge works out how a table's changes are published, if they all are.
func (p *publisher) judge(t *source.Table, members []*member) (*source.Published, error) {
	published := &source.Published{Missing: map[int]error{}}
	leaves := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !m.Leaf })
	name := codec.QuoteName(p.publication)
	add := "ALTER PUBLICATION " + name + " ADD TABLE " + qualifiedName(t) + ";"
	if slices.ContainsFunc(members, func(m *member) bool { return m.Filtered }) {
		return nil, refusal("publication %q filters its rows or columns", p.publication).
			WithHint("ALTER PUBLICATION %s DROP TABLE %s;\n%s", name, qualifiedName(t), add)
	}
	if !slices.ContainsFunc(members, func(m *member) bool { return m.Root && m.Listed }) && slices.ContainsFunc(leaves, func(m *member) bool { return !m.Listed }) {
		// A published table without a replica identity refuses updates and deletes.
		return nil, refusal("it is not in publication %q", p.publication).
			WithHint("%s%s", identifyFully(leaves, func(m *member) bool { return len(m.Identity) == 0 }), add)
	}
	for _, m := range members {
		published.Relations = append(published.Relations, m.OID)
	}
	for i, c := range t.Columns {
		if c.AsText {
			published.Missing[i] = refusal("the type of column %q is read as text, which the log does not carry", c.Name)
		} else if slices.ContainsFunc(members, func(m *member) bool { return slices.Contains(m.Unsent, c.Name) }) {
			published.Missing[i] = refusal("generated column %q is not published", c.Name).
				WithHint("ALTER PUBLICATION %s SET (publish_generated_columns = stored); -- from PostgreSQL 18", name)
		}
	}
	keyed := func(m *member) bool { return len(m.Identity) > 0 }
	for _, key := range t.Keys {
		unfit := func(at int) bool {
			c := t.Columns[at]
			return !c.NotNull || published.Missing[at] != nil ||
				slices.ContainsFunc(leaves, func(m *member) bool { return keyed(m) && !slices.Contains(m.Identity, c.Name) })
		}
		if !slices.ContainsFunc(key.Columns, unfit) {
			published.Key = key.Columns
			return published, nil
		}
	}
	if slices.ContainsFunc(leaves, keyed) {
		return nil, refusal("its replica identity is not a key that Starcast can read").WithHint("%s", strings.TrimSpace(identifyFully(leaves, keyed)))
	}
	return published, nil
}

// identifyFully returns a line of SQL for each of the leaves that needs it.
func identifyFully(leaves []*member, needs func(*member) bool) string {
	var sql strings.Builder
	for _, m := range leaves {
		if !m.Full && needs(m) {
			fmt.Fprintf(&sql, "ALTER TABLE %s REPLICA IDENTITY FULL;\n", m.Name)
		}
	}
	return sql.String()
}
