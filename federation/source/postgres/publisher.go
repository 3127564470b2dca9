package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"starcast/federation/source"
	"starcast/federation/source/postgres/replication"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

// followVersion is the first server whose catalog shows all that a publication
// leaves out.
const followVersion = 150000

// publicationsSQL changes with any of the database's publications.
const publicationsSQL = `concat((SELECT sum(hashtext(concat(oid, ' ', xmin))) FROM pg_publication), ' ',
	(SELECT sum(hashtext(concat(oid, ' ', xmin))) FROM pg_publication_rel), ' ', (SELECT sum(hashtext(concat(oid, ' ', xmin))) FROM pg_publication_namespace))`

// epochSQL is read before a slot is made. Making it waits for the transactions that
// are running, whose earlier writes a publication that changed meanwhile leaves out.
const epochSQL = `concat(` + startTimeSQL + `, ' ', ` + publicationsSQL + `)`

// synchronousSQL is true if the server would take a follower for a synchronous
// standby, and call a commit safe that only a cache has.
const synchronousSQL = `current_setting('synchronous_standby_names') ~* '\*|` + replication.ApplicationName + `'`

// publisher is a shard that has a publication.
type publisher struct {
	*shard
	publication string
}

func (p *publisher) Position(ctx context.Context) (*source.Position, error) {
	var v *version
	var synchronous bool
	c, err := p.begin(ctx, func(c *conn) error {
		var sc script
		v = &version{}
		sc.beginTransaction(source.Session{})
		v.read(&sc, c)
		sc.query("SELECT "+synchronousSQL, 1, func(row []string) { synchronous = row[0] == "t" })
		return c.run(ctx, &sc)
	})
	if err != nil {
		return nil, err
	}
	c.release()
	switch {
	case v.position == nil:
		return nil, refusal("the server is a standby").WithHint("Give the source the primary's URL.")
	case synchronous:
		return nil, refusal("the server would take a follower for a synchronous standby").
			WithHint("List the standbys by name in synchronous_standby_names, without *.")
	}
	return v.position, nil
}

func refusal(format string, args ...any) *sqlerr.Error {
	return sqlerr.New(sqlerr.ObjectNotInPrerequisiteState, format, args...)
}

func (p *publisher) Follow(ctx context.Context) (source.Log, error) {
	if _, err := p.Position(ctx); err != nil {
		return nil, err
	}
	config := p.db.servers[0].config
	stream, err := replication.Open(ctx, config, p.publication, "SELECT "+startTimeSQL+", "+epochSQL)
	if err != nil {
		return nil, p.explain(ctx, &linkError{config, err, true})
	}
	start := parsePosition(stream.Facts[0], stream.Snapshot, stream.From, stream.From)
	if start == nil {
		stream.Close()
		return nil, errProtocol
	}
	return &log{stream, p, start}, nil
}

type log struct {
	*replication.Stream
	publisher *publisher
	start     *source.Position
}

func (l *log) Start() *source.Position { return l.start }
func (l *log) Epoch() string           { return l.Facts[len(l.Facts)-1] }

func (l *log) Receive() (source.Entry, error) {
	entry, err := l.Stream.Receive()
	if err != nil {
		return entry, l.publisher.explainLink(&linkError{config: l.publisher.db.servers[0].config, cause: err})
	}
	return entry, nil
}

// parsePosition returns nil unless snapshot is the text of a pg_snapshot.
func parsePosition(server, snapshot string, inserted, flushed uint64) *source.Position {
	var xids []uint64
	for field := range strings.FieldsFuncSeq(snapshot, func(r rune) bool { return r == ':' || r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return nil
		}
		xids = append(xids, xid)
	}
	if len(xids) < 2 || !slices.IsSorted(xids[2:]) {
		return nil
	}
	return &source.Position{Server: server, Next: xids[1], Running: xids[2:], Inserted: inserted, Flushed: flushed}
}

func (s *snapshot) Position() *source.Position { return s.position }

func (s *snapshot) Stamp(t *source.Table) string {
	if f := s.facts(t); f != nil && f.provable && f.signature == t.Signature {
		return f.stamp
	}
	return ""
}

// setup is what following needs of a server, a role and a publication.
type setup struct {
	Epoch, Role, Level        string
	Replicates, Exists, Whole bool
}

// setupSQL takes the publication's name. Amazon RDS grants a role in place of the attribute.
const setupSQL = `
SELECT ` + epochSQL + ` AS epoch, current_user AS role, current_setting('wal_level') AS level,
	(SELECT rolreplication OR rolsuper OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false) FROM pg_roles WHERE rolname = current_user) AS replicates,
	p.oid IS NOT NULL AS exists, pubinsert AND pubupdate AND pubdelete AND pubtruncate AS whole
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

func (p *publisher) Published(ctx context.Context, t *source.Table) (*source.Published, error) {
	if _, err := p.Position(ctx); err != nil {
		return nil, err
	}
	opened, err := p.Open(ctx, []*source.Table{t}, source.Session{})
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	s := opened.(*snapshot)
	if s.version < followVersion {
		return nil, refusal("the server is older than PostgreSQL %d", followVersion/10000)
	}
	var (
		sc      script
		d       description
		setups  []*setup
		members []*member
	)
	collect(&d, &sc, fmt.Sprintf(setupSQL, codec.QuoteLiteral(p.publication)), &setups)
	collect(&d, &sc, fmt.Sprintf(membersSQL, codec.QuoteLiteral(qualifiedName(t)), codec.QuoteLiteral(p.publication)), &members)
	c := <-s.leader
	err = c.attempt(ctx, &sc)
	s.leader <- c
	if err = errors.Join(err, d.err); err == nil && len(setups) != 1 {
		err = errProtocol
	}
	if err != nil {
		return nil, p.explain(ctx, err)
	}
	if err := p.checkSetup(setups[0]); err != nil {
		return nil, err
	}
	if s.Stamp(t) == "" || t.Inherited || t.Kind != source.Ordinary && t.Kind != source.Partitioned {
		return nil, refusal("only logged tables without row security, inheritance or foreign partitions can be followed")
	}
	published, err := p.judge(t, members)
	if err == nil {
		published.Stamp, published.Epoch = s.Stamp(t), setups[0].Epoch
	}
	return published, err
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
