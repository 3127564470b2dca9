package postgres

import (
	"cmp"
	"context"
	"strings"

	"starcast/federation/source"
	"starcast/federation/source/remote"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
)

// fixedSettings undo whatever a role or database may set that would change the
// meaning of our SQL, or end a transaction that waits for a slow client. The
// administrator's statement_timeout stands.
var fixedSettings = []string{
	"SET LOCAL search_path = pg_catalog",
	"SET LOCAL jit = off",
	"SET LOCAL standard_conforming_strings = on",
	"SET LOCAL idle_in_transaction_session_timeout = 0",
	"SET LOCAL array_nulls = on",
	"SET LOCAL transform_null_equals = off",
	"SET LOCAL gin_fuzzy_search_limit = 0",
	"SET LOCAL enable_tidscan = on",
}

// beginTransaction adds the start of a transaction. None of it takes a snapshot.
func (s *script) beginTransaction(session source.Session) {
	s.exec("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
	s.exec(fixedSettings...)
	if session.QueryID != "" {
		s.set("application_name", strings.TrimSpace("starcast "+session.QueryID+" "+session.User))
	}
}

// useSettings adds the client's settings, with our defaults for any left empty.
func (s *script) useSettings(own sqltype.Settings) {
	usual := sqltype.DefaultSettings
	s.set("TimeZone", cmp.Or(own.TimeZone, usual.TimeZone))
	s.set("DateStyle", cmp.Or(own.DateStyle, usual.DateStyle))
	s.set("IntervalStyle", cmp.Or(own.IntervalStyle, usual.IntervalStyle))
	s.set("extra_float_digits", cmp.Or(own.ExtraFloatDigits, usual.ExtraFloatDigits))
	s.set("bytea_output", cmp.Or(own.ByteaOutput, usual.ByteaOutput))
}

func (s *script) set(name, value string) {
	s.exec("SET LOCAL " + name + " = " + codec.QuoteLiteral(value))
}

// attempt runs a script in a transaction that has the savepoint, and returns
// to that if the script fails, so that the transaction goes on.
func (c *conn) attempt(ctx context.Context, s *script) error {
	err := c.run(ctx, s)
	if err != nil && !c.broken && c.finish(statements("ROLLBACK TO attempt")) != nil {
		c.broken = true
	}
	return err
}

// finish runs a short script that must not be cancelled halfway.
func (c *conn) finish(s *script) error {
	ctx, cancel := context.WithTimeoutCause(c.pool.Life, c.pool.config.ConnectTimeout+c.pool.stallTimeout,
		&linkError{config: c.pool.config, cause: remote.ErrUnresponsive})
	defer cancel()
	return c.runOrHangUp(ctx, s)
}

const (
	setSavepoint     = "SAVEPOINT attempt"
	releaseSavepoint = "RELEASE attempt"
)

func qualifiedName(t *source.Table) string {
	return codec.QuoteName(t.Schema) + "." + codec.QuoteName(t.Name)
}

// value returns the SQL for a column in the form that its Type promises. An
// enum's binary form is its label already, but an array's names the enum's OID.
func value(c source.Column) string {
	switch name := codec.QuoteName(c.Name); {
	case c.AsText || c.Type.IsEnum():
		return name + "::text"
	case c.Type.User != nil && c.Type.OID == sqltype.TextArrayOID:
		return name + "::text[]"
	default:
		return name
	}
}

func name(c source.Column) string { return codec.QuoteName(c.Name) }
