package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"starcast/federation/source"
	"starcast/federation/source/postgres/replication"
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
	if serverCode(err) == lockNotAvailable {
		return nil, refusal("no replication slot can be made until a long transaction that has written ends")
	}
	if err != nil {
		return nil, p.explain(ctx, &linkError{config, err, true})
	}
	start := parsePosition(stream.Facts[0], stream.Snapshot, stream.From)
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
func parsePosition(server, snapshot string, inserted uint64) *source.Position {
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
	return &source.Position{Server: server, Next: xids[1], Running: xids[2:], Inserted: inserted}
}

func (s *snapshot) Position() *source.Position { return s.position }

func (s *snapshot) Stamp(t *source.Table) string {
	if f := s.facts(t); f != nil && f.provable && f.signature == t.Signature {
		return f.stamp
	}
	return ""
}
